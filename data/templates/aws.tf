# {resource} on AWS: {gpus}. Cost: {cost}, and the disk.
# Quota to request first: {cpus} vCPUs of {quota} in the region.
{?note}# {note}
{?spot}# AWS may stop a spot machine with two minutes' notice, and starts it again when it has room. Its disk stays.
{?spot}# Delete it only with Terraform, which cancels the spot request. Otherwise AWS starts a new one, at your cost.
#
# Terraform refuses to replace or delete this machine. Keep your work in the home folder, which is on its disk:
# local SSDs (/opt/dlami/nvme) are empty after every stop.
# To pay for the disk only, stop the machine: `terraform output stop` prints the command.
# To delete the machine and all its data:
#   1. terraform apply -var keep_disk=false
#   2. Set prevent_destroy to false in this file.
#   3. terraform destroy
# Without step 1, the disk stays and is charged for until you delete it.

terraform {
  required_version = ">= 1.3"

  required_providers {
{?spot}    # Some older versions leave the spot request open when they delete the machine.
    aws = {
      source  = "hashicorp/aws"
      version = ">= 5.100"
    }
  }
}

variable "region" {
  default = "{region}"
}

# Not every zone has every GPU. With null, AWS chooses.
variable "zone" {
  type    = string
{!zone}  default = null
{?zone}  default = "{zone}"
}

# Whether the disk stays when the machine is deleted, whoever deletes it.
variable "keep_disk" {
  type    = bool
  default = true
}

provider "aws" {
  region = var.region
}

data "aws_ssm_parameter" "image" {
  name = "{image}"
}

# In the default VPC. Nothing may come in: Session Manager connects outwards.
resource "aws_security_group" "gpu" {
  name_prefix = "{name}-"

  egress {
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = ["0.0.0.0/0"]
  }

  # A group cannot be deleted while the machine uses it.
  lifecycle {
    create_before_destroy = true
  }
}

# It may use Session Manager and nothing else. Add the buckets that the job needs.
resource "aws_iam_role" "gpu" {
  name_prefix = "{name}-"

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "sessions" {
  role       = aws_iam_role.gpu.name
  policy_arn = "arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore"
}

resource "aws_iam_instance_profile" "gpu" {
  name_prefix = "{name}-"
  role        = aws_iam_role.gpu.name
}

resource "aws_instance" "gpu" {
  ami                    = nonsensitive(data.aws_ssm_parameter.image.value)
  instance_type          = "{machine}"
  availability_zone      = var.zone
  iam_instance_profile   = aws_iam_instance_profile.gpu.name
  vpc_security_group_ids = [aws_security_group.gpu.id]
  tags                   = { Name = "{name}" }
{?spot}
{?spot}  instance_market_options {
{?spot}    market_type = "spot"
{?spot}
{?spot}    spot_options {
{?spot}      spot_instance_type             = "persistent"
{?spot}      instance_interruption_behavior = "stop"
{?spot}    }
{?spot}  }

  root_block_device {
    volume_size           = {disk_gb}
    volume_type           = "{disk}"
    encrypted             = true
    delete_on_termination = !var.keep_disk
    tags                  = { Name = "{name}" }
  }

  metadata_options {
    http_tokens = "required"
  }
{?startup}
{?startup}  # This GPU needs the proprietary driver, which the script installs at the first boot.
{?startup}  user_data = <<-SCRIPT
{?startup}    {startup}
{?startup}  SCRIPT

  lifecycle {
    prevent_destroy = true

    # These matter only at the first boot. A newer image would replace the machine, and a newer script restart it.
    ignore_changes = [ami, user_data]

    # Without these checks, the provider would accept the file and change nothing.
    postcondition {
      condition     = startswith(self.availability_zone, var.region)
      error_message = "The machine is in ${self.availability_zone}, and cannot move to another region."
    }
{!spot}
{!spot}    postcondition {
{!spot}      condition     = self.instance_lifecycle != "spot"
{!spot}      error_message = "This is a spot machine, and cannot become a regular one. Emit the file with --spot."
{!spot}    }
  }
}

output "connect" {
  value = "aws ssm start-session --region ${var.region} --target ${aws_instance.gpu.id}"
}

output "stop" {
  value = "aws ec2 stop-instances --region ${var.region} --instance-ids ${aws_instance.gpu.id}"
}

output "start" {
  value = "aws ec2 start-instances --region ${var.region} --instance-ids ${aws_instance.gpu.id}"
}

output "disk" {
  value = aws_instance.gpu.root_block_device[0].volume_id
}
