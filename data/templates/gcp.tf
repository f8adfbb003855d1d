# {resource} on GCP: {gpus}. Cost: {cost}, and the disk.
# Quota to request first: {quota_count} of {quota} in the region, and of GPUS_ALL_REGIONS.
{?note}# {note}
{?spot}# Google may stop a spot machine with 30 seconds' notice. Its disk stays, so save checkpoints often.
{?spot}# It does not start again by itself: `terraform output start` prints the command.
#
# Terraform refuses to replace or delete this machine. Keep your work in the home folder, which is on its disk:
# local SSDs are empty after every stop.
# To pay for the disk only, stop the machine: `terraform output stop` prints the command.
# To delete the machine and all its data:
#   1. terraform apply -var keep_disk=false
#   2. Set prevent_destroy to false in this file.
#   3. terraform destroy
# Without step 1, the disk stays and is charged for until you delete it.

terraform {
  required_providers {
    google = {
      source  = "hashicorp/google"
      version = ">= 7.0"
    }
  }
}

variable "project" {
{!project}  type = string
{?project}  default = "{project}"
}

variable "zone" {
  default = "{zone}"
}

variable "image" {
  default = "{image}"
}

# Whether the disk stays when the machine is deleted, whoever deletes it.
variable "keep_disk" {
  type    = bool
  default = true
}

provider "google" {
  project = var.project
  region  = regex("^(.*)-[a-z]$", var.zone)[0]
  zone    = var.zone
}

# Its own network, because the default one lets everybody reach SSH.
resource "google_compute_network" "gpu" {
  name                    = "{name}"
  auto_create_subnetworks = false
}

resource "google_compute_subnetwork" "gpu" {
  name          = "{name}"
  network       = google_compute_network.gpu.id
  ip_cidr_range = "10.10.0.0/24"
}

# Only Identity-Aware Proxy connects from this range.
resource "google_compute_firewall" "ssh" {
  name          = "{name}-ssh"
  network       = google_compute_network.gpu.id
  source_ranges = ["35.235.240.0/20"]

  allow {
    protocol = "tcp"
    ports    = ["22"]
  }
}

# It has no role. Grant it the buckets that the job needs.
resource "google_service_account" "gpu" {
  account_id = "{name}"
}

resource "google_compute_instance" "gpu" {
  name         = "{name}"
  machine_type = "{machine}"
  project      = var.project
  zone         = var.zone
{?accelerator}
{?accelerator}  guest_accelerator {
{?accelerator}    type  = "{accelerator}"
{?accelerator}    count = {quota_count}
{?accelerator}  }

  # A machine with a GPU cannot be moved while it runs.
  scheduling {
{!spot}    on_host_maintenance = "TERMINATE"
{?spot}    on_host_maintenance         = "TERMINATE"
{?spot}    provisioning_model          = "SPOT"
{?spot}    preemptible                 = true
{?spot}    automatic_restart           = false
{?spot}    instance_termination_action = "STOP"
  }

  boot_disk {
    auto_delete = !var.keep_disk

    initialize_params {
      image = var.image
      size  = {disk_gb}
      type  = "{disk}"
    }
  }

  network_interface {
    subnetwork = google_compute_subnetwork.gpu.id
    nic_type   = "GVNIC"

    # An address for downloads. The firewall lets nothing in through it.
    access_config {}
  }

  service_account {
    email  = google_service_account.gpu.email
    scopes = ["cloud-platform"]
  }

  metadata = {
{!startup}    enable-oslogin        = "TRUE"
{!startup}    install-nvidia-driver = "True"
{?startup}    enable-oslogin = "TRUE"
  }
{?startup}
{?startup}  # This GPU needs the proprietary driver, which the script installs at the first boot.
{?startup}  metadata_startup_script = <<-SCRIPT
{?startup}    {startup}
{?startup}  SCRIPT

  lifecycle {
    prevent_destroy = true

    ignore_changes = [
      # These matter only at the first boot, and newer ones would replace the machine.
      boot_disk[0].initialize_params[0].image,
      metadata_startup_script,
      # Google adds these: local SSDs come with A2 Ultra, A3 and A4 machines. Removing them would replace it too.
      scratch_disk,
      scheduling[0].local_ssd_recovery_timeout,
      key_revocation_action_type,
      # What you add in the console stays. To set one of these in this file, take it off the list.
      attached_disk,
      resource_policies,
      scheduling[0].max_run_duration,
      scheduling[0].termination_time,
      scheduling[0].on_instance_stop_action,
    ]
  }
}

locals {
  machine = "${google_compute_instance.gpu.name} --project ${var.project} --zone ${var.zone}"
}

output "connect" {
  value = "gcloud compute ssh ${local.machine} --tunnel-through-iap"
}

# Google stops a machine that has local SSDs only if it is told what to do with them.
output "stop" {
  value = "gcloud compute instances stop ${local.machine}${length(google_compute_instance.gpu.scratch_disk) > 0 ? " --discard-local-ssd=true" : ""}"
}

output "start" {
  value = "gcloud compute instances start ${local.machine}"
}

output "disk" {
  value = google_compute_instance.gpu.boot_disk[0].source
}
