#include "catalog/redactor.h"

#include "support.h"

namespace gpuready {
namespace {

std::string redacted_text(std::string_view text) {
  return catalog::Redactor(built_in_catalog(), {}).text(text);
}

}  // namespace

TEST_CASE("a secret is withheld in every way that programs print one") {
  for (const std::string form : {"train.py --password @ --lr 1",
                                 "train.py --api-key=@",
                                 "'--password=two words @'",
                                 "--proxy me:@@proxy:8080",
                                 "Uid=me;Pwd=@;",
                                 "--mlflow-token @",
                                 "HF_TOKEN_2=@",
                                 "train.py --hf_token '@ and more'",
                                 "['train.py', '--wandb-key', '@']",
                                 "OPENAI_API_KEY: @",
                                 "export WANDB_API_KEY=@; python",
                                 "gcc -DAPI_KEY=@",
                                 "{'token': '@', 'steps': 3}",
                                 R"({"accessToken":"@"})",
                                 R"({\"client_secret\": \"@\"})",
                                 "Namespace(hub_token='@', lr=1)",
                                 "os.environ['HF_TOKEN'] = \"@\"",
                                 "aws_secret_access_key = @",
                                 "  wandb_api_key ......... @",
                                 "--password 'it'\\''s @'",
                                 "wandb login @",
                                 "sh -c 'wandb login --relogin @'",
                                 "docker login -u ada -p @ nvcr.io",
                                 "curl -u ada:@ https://host",
                                 "curl -H 'Authorization: Basic @'",
                                 "headers={'Authorization': 'Bearer @'}",
                                 "machine api.wandb.ai login user password @",
                                 "Server=db;Password=@;Port=1",
                                 "https://ada:@@host/x",
                                 "https://ada:a/@@host/x",
                                 "fetching https://ada:@...",
                                 "git+https://@@github.com/lab/x",
                                 "https://bucket.s3.amazonaws.com/x?X-Amz-Signature=@",
                                 "https://hooks.slack.com/services/T0/B0/@",
                                 "-----BEGIN OPENSSH PRIVATE KEY-----\n@\n-----END OPENSSH PRIVATE KEY-----",
                                 "@\n-----END RSA PRIVATE KEY-----"}) {
    std::string text = form;
    text.replace(text.find('@'), 1, "hunter2");
    CHECK_MESSAGE(!contains(redacted_text(text), "hunter2"), text);
  }
}

TEST_CASE("a generated key is withheld by its prefix, or by the words before it") {
  const std::string key = "a1B2c3D4e5F6g7H8i9J0k1L2";
  for (const std::string form :
       {"cannot use hf_@.", "['hf_@']", "\\nghp_@", "sk-ant-api03-@-x_y", "eyJ@.eyJx.y",
        "Incorrect API key provided: @.", "using the token '@'", "login --relogin @"}) {
    CHECK_MESSAGE(!contains(redacted_text(replace_all(form, "@", key)), key), form);
  }
  CHECK(redacted_text("glpat-a1B2c3-D4e5F6_g7H8i9 failed") == "(withheld) failed");
}

TEST_CASE("the ordinary tokens and keys of a training log stay") {
  for (const std::string text :
       {"max_new_tokens=128 eos_token='</s>' pad_token_id=0 --tokenizer-type GPT2 --json-key text",
        "next_token = torch.argmax(logits)", "hf_hub_download(repo_id, token=token)", "hub_token=None",
        "hub_token=<HUB_TOKEN>", "KeyError: 'model.layers.0.self_attn.q_proj.weight'",
        "Missing key(s) in state_dict: \"lm_head.weight\"", "num_key_value_heads: 8, ms_per_token: 23.1",
        "HF_HUB_ENABLE_HF_TRANSFER=1 hf_hub_enable_hf_transfer /data/hf_DeepSeek-R1-Distill-Qwen-7B",
        "commit 0123456789abcdef0123456789abcdef01234567", "task-specific-learning-rate-schedule",
        "PATH=/opt/auth:/usr/bin NCCL_IB_PKEY=7", "git+ssh://git@github.com/lab/x@v1",
        "tcp://[::1]:29500/a@b", "https://host:8443/x@y", "forward pass: 3 ms",
        "/work/hf_Llama3InstructFinetuned/x", "c10::warn@CXXABI_1.3 12:00@node7",
        "undefined symbol: _ZN3c105token8validateERKSs"}) {
    CHECK(redacted_text(text) == text);
  }
  CHECK(redacted_text("--password hunter2 --lr 1") == "--password (withheld) --lr 1");
}

TEST_CASE("a secret that is known from one place is withheld from the others") {
  const catalog::Redactor redactor(built_in_catalog(),
                                   {{"WANDB_API_KEY", "0123abcd"}, {"PASSWORD", "nvidia"}});
  const report::Report shared = redactor.report(
      {{{"", {{"Command", "train --password hunter2"}}, {"got 0123abcd and hunter2 on nvidia"}}},
       {{.subject = "hunter2", .summary = "hunter2", .fix = {{"hunter2", "ping hunter2"}}}}});
  CHECK(shared.sections[0].drawing == Strings{"got (withheld) and (withheld) on nvidia"});
  CHECK(catalog::Redactor(built_in_catalog(), {{"PASSWORD", "correcthorse"}}).text("a correcthorse") ==
        "a (withheld)");
  const report::Finding& finding = shared.findings[0];
  CHECK_FALSE(
      contains(finding.subject + finding.summary + finding.fix[0].text + *finding.fix[0].command, "hunter2"));
}

}  // namespace gpuready
