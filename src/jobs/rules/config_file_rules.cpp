#include "jobs/rules/config_file_rules.h"

#include "jobs/topology.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::jobs {
namespace {

constexpr int k_first_capability_with_bf16 = 80;

void add_at(const Setting& setting, const SettingsFile& file, Problem problem, Findings& findings) {
  problem.basis += setting.value + file.tags;
  findings.add({setting.key, setting.location}, std::move(problem));
}

void check_deepspeed_keys(const SettingsFile& file, const Knowledge& knowledge, Findings& findings) {
  for (const Setting& setting : file.settings) {
    const bool is_nested = contains(setting.key, ".");
    const std::size_t dot = setting.key.rfind('.');
    const std::string name = setting.key.substr(dot + 1);
    const Strings* keys = find_mapped(knowledge.deepspeed_keys, is_nested ? setting.key.substr(0, dot) : "");
    const auto meant = keys != nullptr && !has(*keys, name) ? corrected_name(name, *keys) : std::nullopt;
    if (const auto problem = check_choice(setting.key, setting.value, setting.text(), knowledge)) {
      add_at(setting, file, *problem, findings);
    }
    // fp8 is no slip for fp16.
    if (meant && name.size() > 4) {
      add_at(setting, file,
             {cause::config_conflict,
              is_nested && !is_set_to(&setting, "auto") ? Severity::error : Severity::warning,
              is_nested ? tr("DeepSpeed has no setting {name}, and refuses it.", setting.key)
                        : tr("DeepSpeed has no setting {name}, and ignores it.", setting.key),
              {},
              tr("Write {option}, if that is what you meant.", *meant)},
             findings);
    }
  }
}

bool is_word(const Setting& setting) {
  const std::string text = known(setting.value).value_or("");
  return setting.is_quoted && !text.empty() && is_letter(text.front()) && text != "auto" &&
         !is_placeholder(text);
}

void check_zero(const SettingsFile& file, Findings& findings) {
  const Setting* stage = file.find("zero_optimization.stage");
  if (stage != nullptr && (known_integer(stage->value) > 3 || is_word(*stage))) {
    add_at(*stage, file,
           {cause::config_conflict,
            Severity::error,
            tr("ZeRO has only the stages 0 to 3."),
            {stage->text()},
            tr("Choose 1, 2 or 3.")},
           findings);
  }
  for (const std::string section :
       {"zero_optimization.offload_param", "zero_optimization.offload_optimizer"}) {
    const Setting* device = file.find(section + ".device");
    const auto name = device != nullptr ? known(device->value) : std::nullopt;
    if (!name || name == "none" || name == "auto") {
      continue;
    }
    const auto number = stage != nullptr ? known_integer(stage->value) : std::nullopt;
    if (name != "cpu" && name != "nvme") {
      add_at(*device, file,
             {cause::config_conflict,
              Severity::error,
              tr("DeepSpeed cannot offload to this device."),
              {device->text()},
              tr("Write \"cpu\", \"nvme\" or \"none\".")},
             findings);
    } else if (name == "nvme" && number == 3 && file.find(section + ".nvme_path") == nullptr) {
      add_at(*device, file,
             {cause::config_conflict,
              Severity::warning,
              tr("Offloading to NVMe needs a folder on that disk."),
              {device->text()},
              tr("Add nvme_path to {section}.", section)},
             findings);
    } else if (number && *number < (section.ends_with("param") || name == "nvme" ? 3 : 1)) {
      add_at(*device, file,
             {cause::config_conflict,
              Severity::warning,
              tr("At ZeRO stage {stage}, this offloading has no effect.", *number),
              {device->text(), cite(*stage)},
              tr("Use stage 3, or remove {section}.", section)},
             findings);
    }
  }
}

void check_deepspeed_values(const SettingsFile& file, Findings& findings) {
  for (const char* key :
       {"train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps"}) {
    const Setting* setting = file.find(key);
    const auto number = setting != nullptr ? known_integer(setting->value) : std::nullopt;
    // A program may replace the value before DeepSpeed sees it.
    if (number && (setting->is_quoted || *number == 0)) {
      add_at(*setting, file,
             {cause::config_conflict,
              Severity::warning,
              tr("DeepSpeed needs a number above 0 here, without quotes."),
              {setting->text()},
              tr("Write a value such as {example}.", 4)},
             findings);
    }
  }
  const Setting* amp = file.find("amp.enabled");
  if (is_set_to(amp, "true") &&
      (count_in(file, "zero_optimization.stage") || is_set_to(precision_setting(file, "fp16"), "true") ||
       is_set_to(precision_setting(file, "bf16"), "true"))) {
    add_at(*amp, file,
           {cause::config_conflict,
            Severity::error,
            tr("DeepSpeed refuses amp together with ZeRO, fp16 or bf16."),
            {},
            tr("Remove {section}.", "amp")},
           findings);
  }
}

// Settings of accelerate that another one refuses or switches off.
void check_accelerate_pairs(const SettingsFile& file, Findings& findings) {
  const auto add_pair = [&](const Setting& setting, const Setting& other, std::string summary) {
    add_at(setting, file,
           {cause::config_conflict,
            Severity::warning,
            std::move(summary),
            {cite(other)},
            tr("Change one of the two.")},
           findings);
  };
  const Setting* type = file.find("distributed_type");
  const Setting* loading = file.find("fsdp_config.fsdp_cpu_ram_efficient_loading");
  const Setting* syncing = file.find("fsdp_config.fsdp_sync_module_states");
  if (is_set_to(loading, "true") && is_set_to(syncing, "false")) {
    add_pair(*syncing, *loading,
             tr("accelerate refuses {setting} beside this way of loading.", syncing->text()));
  }
  const Setting* stage = file.find("deepspeed_config.zero_stage");
  const Setting* offload = file.find("deepspeed_config.offload_param_device");
  const auto number = stage != nullptr ? known_integer(stage->value) : std::nullopt;
  if (number && *number < 3 && (is_set_to(offload, "cpu") || is_set_to(offload, "nvme"))) {
    add_pair(*offload, *stage, tr("At ZeRO stage {stage}, this offloading has no effect.", *number));
  }
  for (const auto& [prefix, needed] :
       {std::pair("deepspeed_config.", "DEEPSPEED"), std::pair("fsdp_config.", "FSDP")}) {
    const std::string_view start = prefix;
    const Setting* setting =
        first(file.settings, [&](const Setting& each) { return each.key.starts_with(start); });
    if (setting != nullptr && type != nullptr && known(type->value) && !is_set_to(type, needed)) {
      add_pair(*setting, *type,
               tr("accelerate uses this section only if distributed_type is {name}.", needed));
    }
  }
  if (const Setting* cpu = file.find("use_cpu"); is_set_to(cpu, "true") && is_set_to(type, "MULTI_GPU")) {
    add_pair(*cpu, *type, tr("The config chooses both the CPU and several GPUs."));
  }
}

}  // namespace

bool is_set_to(const Setting* setting, std::string_view value) {
  return setting != nullptr && known(setting->value) == value;
}

const Setting* precision_setting(const SettingsFile& file, const std::string& precision) {
  const Setting* setting = file.find(precision + ".enabled");
  return setting == nullptr && precision == "bf16" ? file.find("bfloat16.enabled") : setting;
}

Count count_in(const SettingsFile& file, std::string_view key) {
  const Setting* setting = file.find(key);
  return setting != nullptr ? count_of(setting->value + file.tags) : std::nullopt;
}

std::optional<Problem> check_batch_sizes(const SettingsFile& file, const Count& processes) {
  const Count total = count_in(file, "train_batch_size");
  const Count micro = count_in(file, "train_micro_batch_size_per_gpu");
  const Count steps = count_in(file, "gradient_accumulation_steps");
  const Count product =
      micro.value_or(Number{1}) * Count(steps.value_or(Number{1})) * processes.value_or(Number{1});
  const bool is_determined = micro && steps && processes;
  if (!total || !product ||
      (is_determined ? total->value == product->value : total->value % product->value == 0)) {
    return std::nullopt;
  }
  Strings factors;
  Strings evidence;
  for (const char* key :
       {"train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps"}) {
    if (const Count count = count_in(file, key)) {
      factors.push_back(std::to_string(count->value));
      evidence.push_back(cite(*file.find(key)));
    }
  }
  factors.erase(factors.begin());
  if (processes) {
    factors.push_back(std::to_string(processes->value));
    evidence.push_back(tr_plural("the model is trained on {count} GPU",
                                 "the model is trained on {count} GPUs", processes->value));
  }
  const std::string formula = join(factors, " x ");
  return Problem{
      cause::config_conflict,
      Severity::error,
      is_determined
          ? tr("DeepSpeed will stop: train_batch_size is {total}, and must be {formula}.", total->value,
               formula)
          : tr("DeepSpeed will stop: train_batch_size is {total}, which is no multiple of {formula}.",
               total->value, formula),
      evidence,
      tr("Make it the micro batch size, times the accumulation steps, times the GPUs. If the other two are "
         "given, you can remove it."),
      total->tags + product->tags};
}

std::optional<Problem> check_bf16_support(const RuleInput& input, const std::string& evidence) {
  if (!input.target_applies() ||
      input.target.capability.value_or(k_first_capability_with_bf16) >= k_first_capability_with_bf16) {
    return std::nullopt;
  }
  return Problem{cause::config_conflict,
                 Severity::warning,
                 tr("These GPUs have no bf16 arithmetic, so the job will be refused or be very slow."),
                 {evidence, input.target.name},
                 tr("Use fp16 in its place.")};
}

void check_deepspeed_file(const SettingsFile& file, const RuleInput& input, Findings& findings) {
  const Setting* fp16 = precision_setting(file, "fp16");
  const Setting* bf16 = precision_setting(file, "bf16");
  if (is_set_to(fp16, "true") && is_set_to(bf16, "true")) {
    add_at(*bf16, file,
           {cause::config_conflict,
            Severity::error,
            tr("fp16 and bf16 are both enabled, and DeepSpeed refuses that."),
            {cite(*fp16), cite(*bf16)},
            tr("Disable one of them. On an A100 or a newer GPU, keep bf16."),
            fp16->value},
           findings);
  } else if (const auto unsupported =
                 is_set_to(bf16, "true") ? check_bf16_support(input, bf16->text()) : std::nullopt) {
    add_at(*bf16, file, *unsupported, findings);
  }
  if (const auto problem = check_batch_sizes(file, std::nullopt)) {
    add_at(*file.find("train_batch_size"), file, *problem, findings);
  }
  check_deepspeed_keys(file, input.knowledge, findings);
  check_deepspeed_values(file, findings);
  check_zero(file, findings);
}

void check_accelerate_file(const SettingsFile& file, const RuleInput& input, Findings& findings) {
  const AccelerateKnowledge& knowledge = input.knowledge.accelerate;
  if (file.syntax_error) {
    findings.add({std::string(file_name(file.location.file)), file.location},
                 {cause::config_conflict,
                  Severity::error,
                  tr("accelerate cannot read this file."),
                  {*file.syntax_error},
                  tr("Correct the file, or write it again with `accelerate config`."),
                  file.tags});
    return;
  }
  if (is_set_to(file.find("compute_environment"), "AMAZON_SAGEMAKER")) {
    return;
  }
  check_accelerate_pairs(file, findings);
  const Setting* deepspeed_file = file.find("deepspeed_config.deepspeed_config_file");
  for (const Setting& setting : file.settings) {
    const std::string value = known(setting.value).value_or("");
    const auto [section, name] = split_once(setting.key, ".");
    Problem problem{cause::config_conflict};
    if (name.empty() && !has(knowledge.keys, setting.key)) {
      const auto meant = corrected_name(setting.key, knowledge.keys);
      problem.severity = meant ? Severity::error : Severity::warning;
      problem.summary =
          tr("accelerate refuses a file with a setting that it does not know, such as {name}.", setting.key);
      problem.fix = meant ? tr("Write {option}, if that is what you meant.", *meant)
                          : tr("Remove it, or correct its indentation.");
    } else if (!value.empty() && !is_placeholder(lower(value)) &&
               ((setting.key == "distributed_type" && !matches_any(knowledge.distributed_types, value)) ||
                (setting.key == "mixed_precision" &&
                 !has(Strings{"no", "fp16", "bf16", "fp8"}, lower(value))))) {
      problem.summary = tr("accelerate refuses the value of {setting}.", setting.text());
      problem.fix = tr("Correct the file, or write it again with `accelerate config`.");
    } else if (deepspeed_file != nullptr && deepspeed_file->value != "none" &&
               section == "deepspeed_config" && has(knowledge.replaced_by_file, name)) {
      problem.summary = tr("accelerate refuses {name} beside deepspeed_config_file.", name);
      problem.fix = tr("Remove it and the other settings of DeepSpeed, and set them in DeepSpeed's file.");
      deepspeed_file = nullptr;
    } else if (auto wrong = check_choice(setting.key, setting.value, setting.text(), input.knowledge)) {
      problem = std::move(*wrong);
    } else {
      continue;
    }
    add_at(setting, file, std::move(problem), findings);
  }
}

}  // namespace gpuready::jobs
