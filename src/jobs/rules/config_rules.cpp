// Settings of DeepSpeed, accelerate and the training script that contradict each other or the launch.
#include <charconv>

#include "jobs/rules/launch_rules.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

constexpr int k_first_capability_with_bf16 = 80;

std::optional<double> real_number(const Value& value) {
  const std::string text = known(value).value_or("");
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

bool is_set_to(const Setting* setting, std::string_view value) {
  return setting != nullptr && known(setting->value) == value;
}

// A flag of the training script. Nothing if it is not given, or its value is unknown.
std::optional<bool> flag_value(const Option* flag) {
  const auto text = flag != nullptr ? known(flag->value) : std::nullopt;
  if (text && has(Strings{"", "true", "t", "yes", "y", "1"}, lower(*text))) {
    return true;
  }
  return text && has(Strings{"false", "f", "no", "n", "0"}, lower(*text)) ? std::optional(false)
                                                                          : std::nullopt;
}

const Setting* precision_setting(const SettingsFile& file, const std::string& precision) {
  const Setting* setting = file.find(precision + ".enabled");
  return setting == nullptr && precision == "bf16" ? file.find("bfloat16.enabled") : setting;
}

Count count_in(const SettingsFile& file, std::string_view key) {
  const Setting* setting = file.find(key);
  return setting != nullptr ? count_of(setting->value + file.tags) : std::nullopt;
}

void add_at(const Setting& setting, const SettingsFile& file, Problem problem, Findings& findings) {
  problem.basis += setting.value + file.tags;
  findings.add({setting.key, setting.location}, std::move(problem));
}

// `processes` hold different data. Without their number, only what fails for every number is found.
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

void check_deepspeed_keys(const SettingsFile& file, const Knowledge& knowledge, Findings& findings) {
  for (const Setting& setting : file.settings) {
    const bool is_nested = contains(setting.key, ".");
    const auto [section, name] = is_nested ? split_once(setting.key, ".")
                                           : std::pair<std::string_view, std::string_view>("", setting.key);
    const Strings* keys = find_mapped(knowledge.deepspeed_keys, std::string(section));
    const auto meant = keys != nullptr && !has(*keys, name) && !contains(name, ".")
                           ? intended_name(name, *keys)
                           : std::nullopt;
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

void check_zero(const SettingsFile& file, Findings& findings) {
  const Setting* stage = file.find("zero_optimization.stage");
  if (stage != nullptr && known_integer(stage->value) > 3) {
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
    } else if (number && *number < (section.ends_with("param") ? 3 : 1)) {
      add_at(*device, file,
             {cause::config_conflict,
              Severity::note,
              tr("At ZeRO stage {stage}, this offloading has no effect.", *number),
              {device->text(), cite(*stage)},
              tr("Use stage 3, or remove {section}.", section)},
             findings);
    }
  }
}

class SettingsChecker {
public:
  SettingsChecker(const LaunchInput& input, Findings& findings) : m_input(input), m_findings(findings) {}

  void run() {
    check_precision_flags();
    check_model_split();
    if (m_launch.accelerate_file) {
      check_accelerate_file(*m_launch.accelerate_file, m_input, m_findings);
    }
    check_accelerate_precision();
    if (is_trainer()) {
      check_trainer_arguments();
    }
    if (!m_launch.deepspeed_file) {
      return;
    }
    const SettingsFile& file = *m_launch.deepspeed_file;
    if (file.syntax_error) {
      check_invalid_json(file);
      return;
    }
    check_deepspeed_file(file, m_input, m_findings);
    if (!check_batch_sizes(file, std::nullopt)) {
      add(file.find("train_batch_size"), check_batch_sizes(file, data_processes()));
    }
    if (!data_processes() && count_in(file, "train_batch_size")) {
      m_findings.skip(cause::config_conflict, m_launch.location,
                      tr("the number of GPUs that share train_batch_size is not known"));
    }
    if (is_trainer()) {
      check_trainer_precision(file);
      check_trainer_numbers(file);
    } else {
      check_auto_values(file);
    }
  }

private:
  // At the setting that is to change, or else at the launcher's line.
  void add(const Setting* setting, std::optional<Problem> problem) {
    if (!problem) {
      return;
    }
    if (setting != nullptr && !m_launch.location.file.empty()) {
      problem->evidence.push_back(tr("the job starts at {place}", m_launch.location.text()));
    }
    m_findings.add({setting != nullptr ? setting->key : m_launch.name,
                    setting != nullptr ? setting->location : m_launch.location, m_launch.is_conditional},
                   std::move(*problem));
  }

  // Only the Trainer of transformers takes a file after --deepspeed beside these arguments.
  bool is_trainer() const {
    if (m_launch.code_mentions(m_input.knowledge.trainer.class_names)) {
      return true;
    }
    const Option* file = m_arguments.find("deepspeed");
    return file != nullptr && is_empty(file->value) == false &&
           !m_launch.code_mentions({"deepspeed.initialize"}) &&
           (m_arguments.has("per_device_train_batch_size") || m_arguments.has("output_dir"));
  }

  // DeepSpeed itself reads Hjson, which forgives comments and trailing commas.
  void check_invalid_json(const SettingsFile& file) {
    const bool is_strict = is_trainer() || m_launch.role == Role::accelerate;
    if (contains(lower(file.location.file), "template") || (!is_strict && !m_launch.options.rest.empty())) {
      m_findings.skip(cause::config_conflict, file.location, tr("the file is not plain JSON"));
      return;
    }
    m_findings.add({std::string(file_name(file.location.file)), file.location, m_launch.is_conditional},
                   {cause::config_conflict,
                    is_strict ? Severity::error : Severity::warning,
                    tr("The file is not valid JSON, so transformers and accelerate cannot read it."),
                    {*file.syntax_error},
                    tr("Remove comments, and any comma before a closing bracket."),
                    file.tags});
  }

  // 1 if there is no argument. Nothing if its value is unknown.
  Count split_size() const {
    Count size = Number{1};
    for (const std::string& name : m_input.knowledge.arguments.model_split) {
      size = m_arguments.has(name) ? size * count_of(m_arguments.find(name)) : size;
    }
    return size;
  }

  // The number of copies of the model.
  Count data_processes() const {
    const ArgumentNames& names = m_input.knowledge.arguments;
    const auto is_split = [&](const std::string& name) {
      return matches_any(names.other_splits, name) && !has(names.model_split, name);
    };
    const bool has_other_split =
        any(m_arguments.given,
            [&](const Option& option) { return is_split(option.name) && !equals(count_of(&option), 1); }) ||
        m_launch.code_mentions({"PipelineModule", "mpu=", "neox", "NeoX"}) ||
        (m_launch.deepspeed_file &&
         any(m_launch.deepspeed_file->settings, [&](const Setting& each) { return is_split(each.key); }));
    const Count world = m_input.world_size();
    const Count size = split_size();
    if (!world || !size || has_other_split || !m_arguments.is_complete || world->value % size->value != 0) {
      return std::nullopt;
    }
    return Number{world->value / size->value, world->tags + size->tags};
  }

  void check_precision_flags() {
    const Option* fp16 = m_arguments.find("fp16");
    const Option* bf16 = m_arguments.find("bf16");
    if (flag_value(fp16) == true && flag_value(bf16) == true) {
      const bool is_certain = is_trainer() || m_arguments.has("micro_batch_size");
      add(nullptr, Problem{cause::config_conflict,
                           is_certain ? Severity::error : Severity::warning,
                           tr("The script is given both --fp16 and --bf16, and can use only one."),
                           {},
                           tr("Remove one of them."),
                           fp16->value + bf16->value});
    } else if (flag_value(bf16) == true) {
      add(nullptr, check_bf16_support(m_input, bf16->text()));
    }
  }

  void check_model_split() {
    const Count world = m_input.world_size();
    const Count size = split_size();
    if (!world || !size) {
      return;
    }
    Strings evidence{m_input.topology.processes.evidence, m_input.topology.nodes.evidence};
    for (const std::string& name : m_input.knowledge.arguments.model_split) {
      evidence.push_back(m_arguments.has(name) ? m_arguments.find(name)->text() : "");
    }
    // Other programs use these names too, and may start processes by themselves.
    if (!m_arguments.has("micro_batch_size") || !m_arguments.has("tensor_model_parallel_size")) {
      return;
    }
    if (world->value % size->value != 0) {
      // A script without directives is often an example, whose number of nodes is left to the reader.
      add(nullptr,
          Problem{cause::config_conflict,
                  m_input.job.allocation.nodes || m_input.job.allocation.is_live ? Severity::error
                                                                                 : Severity::warning,
                  tr("One copy of the model takes {size} GPUs, and the job's {gpus} are no multiple of that.",
                     size->value, world->value),
                  evidence, tr("Change the parallel sizes, or the number of GPUs."),
                  world->tags + size->tags});
      return;
    }
    const Count total = count_of(m_arguments.find("global_batch_size"));
    const Count micro = count_of(m_arguments.find("micro_batch_size"));
    const Count copies{{world->value / size->value, world->tags + size->tags}};
    const bool has_other_split = m_arguments.has("ds_sequence_parallel_size") || !m_arguments.is_complete;
    if (const Count step = micro * copies;
        total && step && total->value % step->value != 0 && !has_other_split) {
      add(nullptr,
          Problem{cause::config_conflict, Severity::error,
                  tr("The global batch size {total} is no multiple of the micro batch size {micro} times the "
                     "{copies} copies of the model.",
                     total->value, micro->value, copies->value),
                  evidence, tr("Use a multiple of {size}.", step->value), total->tags + step->tags});
    }
  }

  void check_accelerate_precision() {
    const auto chosen = accelerate_value(m_launch, "mixed_precision", "mixed_precision");
    const std::string name = chosen ? known(chosen->value).value_or("") : "";
    if (name != "fp16" && name != "bf16") {
      return;
    }
    const std::string other = name == "fp16" ? "bf16" : "fp16";
    const Setting* setting =
        m_launch.deepspeed_file ? precision_setting(*m_launch.deepspeed_file, other) : nullptr;
    const Setting* file = m_launch.accelerate_file
                              ? m_launch.accelerate_file->find("deepspeed_config.deepspeed_config_file")
                              : nullptr;
    if (file != nullptr && !m_launch.options.has("mixed_precision") && m_launch.options.is_complete) {
      // For a config by itself, the command line may still replace it.
      add(nullptr, Problem{cause::config_conflict,
                           m_launch.options.rest.empty() ? Severity::warning : Severity::error,
                           tr("accelerate refuses {name} beside deepspeed_config_file.", "mixed_precision"),
                           {chosen->evidence, cite(*file)},
                           tr("Remove it, and set it in DeepSpeed's file."),
                           chosen->value});
    } else if (is_set_to(setting, "true") && !m_arguments.has("deepspeed")) {
      add(setting, Problem{cause::config_conflict,
                           Severity::error,
                           tr("accelerate is told to use {precision}, and DeepSpeed's file enables {other}.",
                              name, other),
                           {chosen->evidence},
                           tr("Choose the same precision in both."),
                           chosen->value + m_launch.deepspeed_file->tags});
    } else if (flag_value(m_arguments.find(other)) == true) {
      add(nullptr, Problem{cause::config_conflict,
                           Severity::warning,
                           tr("accelerate is told to use {precision}, and the script is given --{other}.",
                              name, other),
                           {chosen->evidence},
                           tr("Choose the same precision in both."),
                           chosen->value});
    }
  }

  void check_trainer_arguments() {
    const auto text_of = [&](const char* name) {
      return m_arguments.has(name) ? known(m_arguments.find(name)->value) : std::nullopt;
    };
    const auto saving = text_of("save_strategy");
    const auto evaluating =
        text_of(m_arguments.has("eval_strategy") ? "eval_strategy" : "evaluation_strategy");
    if (flag_value(m_arguments.find("load_best_model_at_end")) == true && saving && evaluating &&
        saving != evaluating && saving != "best") {
      add(nullptr,
          Problem{
              cause::config_conflict,
              Severity::error,
              tr("With --load_best_model_at_end, the Trainer must save and evaluate by the same strategy."),
              {m_arguments.find("save_strategy")->text()},
              tr("Give both strategies the same value.")});
    }
    if (!text_of("fsdp").value_or("").empty() && !text_of("deepspeed").value_or("").empty()) {
      add(nullptr, Problem{cause::config_conflict,
                           Severity::warning,
                           tr("The Trainer is given both --fsdp and --deepspeed, and can use only one."),
                           {},
                           tr("Remove one of them.")});
    }
  }

  Problem trainer_mismatch(const Setting& setting, const std::string& argument, const Value& basis) const {
    return {
        cause::config_conflict,
        Severity::error,
        tr("DeepSpeed's file has {setting}, and the Trainer is given {argument}. The Trainer refuses that.",
           setting.text(), argument),
        {},
        tr("Set {key} to \"auto\".", setting.key),
        basis + setting.value + m_launch.deepspeed_file->tags,
        {{fix::trainer, {}}}};
  }

  void check_trainer_precision(const SettingsFile& file) {
    if (is_set_to(precision_setting(file, "fp16"), "true") &&
        is_set_to(precision_setting(file, "bf16"), "true")) {
      return;
    }
    for (const std::string name : {"fp16", "bf16"}) {
      const Setting* setting = precision_setting(file, name);
      const Option* flag = m_arguments.find(name);
      const Option* other = m_arguments.find(name == "fp16" ? "bf16" : "fp16");
      const bool is_enabled = is_set_to(setting, "true");
      if ((!is_enabled && !is_set_to(setting, "false")) || m_arguments.has(name + "_full_eval")) {
        continue;
      }
      if (flag_value(flag) == !is_enabled) {
        add(setting, trainer_mismatch(*setting, flag->text(), flag->value));
        return;
      }
      if (is_enabled && flag == nullptr && flag_value(other) == true) {
        add(setting, trainer_mismatch(*setting, other->text(), other->value));
        return;
      }
      if (is_enabled && flag == nullptr && has_all_arguments()) {
        Problem problem = trainer_mismatch(*setting, "", "");
        problem.severity = Severity::warning;
        problem.summary =
            tr("DeepSpeed's file enables {precision}, and the Trainer refuses that without --{precision}.",
               name);
        add(setting, problem);
        return;
      }
    }
  }

  // False if the script may also read its arguments from a file.
  bool has_all_arguments() const {
    return m_arguments.is_complete && m_arguments.rest.empty() && !m_launch.is_cut_short &&
           m_arguments.has("deepspeed") && !any(m_arguments.given, [](const Option& option) {
             return matches_any({"*.yaml", "*.yml"}, option.value);
           });
  }

  void check_trainer_numbers(const SettingsFile& file) {
    bool has_mismatch = false;
    for (const auto& [key, name] : m_input.knowledge.trainer.matched_arguments) {
      const Setting* setting = file.find(key);
      const Option* argument = m_arguments.find(name);
      if (setting == nullptr || argument == nullptr || m_arguments.has("auto_find_batch_size")) {
        continue;
      }
      const auto expected = real_number(argument->value);
      const auto actual = real_number(setting->value);
      if (expected && actual && expected != actual && !(name == "warmup_steps" && *expected < 1)) {
        has_mismatch = true;
        add(setting, trainer_mismatch(*setting, argument->text(), argument->value));
      }
    }
    const Count total = count_in(file, "train_batch_size");
    const Option* micro = m_arguments.find("per_device_train_batch_size");
    const Option* steps = m_arguments.find("gradient_accumulation_steps");
    const Count expected = count_of(micro) * count_of(steps) * data_processes();
    if (!has_mismatch && total && expected && total->value != expected->value &&
        !check_batch_sizes(file, data_processes())) {
      const Setting& setting = *file.find("train_batch_size");
      Problem problem = trainer_mismatch(setting, micro->text() + " " + steps->text(), expected->tags);
      problem.evidence = {tr("on this job's GPUs, the arguments give a batch of {size}", expected->value)};
      add(&setting, problem);
    }
  }

  // DeepSpeed itself does not know "auto".
  void check_auto_values(const SettingsFile& file) {
    const Setting* setting = first(file.settings, [](const Setting& each) {
      return each.value == "auto" && each.key.starts_with("train_");
    });
    if (setting != nullptr && m_launch.code_mentions({"deepspeed.initialize"}) &&
        !m_launch.code_mentions({"batch_size", "accelerate", "transformers"})) {
      add(setting, Problem{cause::config_conflict,
                           Severity::warning,
                           tr("Only transformers and accelerate replace \"auto\", and this script uses "
                              "DeepSpeed directly."),
                           {},
                           tr("Write a number in its place."),
                           file.tags});
    }
  }

  const LaunchInput& m_input;
  Findings& m_findings;
  const Launch& m_launch = m_input.launch;
  const Options& m_arguments = m_launch.arguments;
};

}  // namespace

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
  const Setting* deepspeed_file = file.find("deepspeed_config.deepspeed_config_file");
  for (const Setting& setting : file.settings) {
    const std::string value = known(setting.value).value_or("");
    const auto [section, name] = split_once(setting.key, ".");
    Problem problem{cause::config_conflict};
    if (name.empty() && !has(knowledge.keys, setting.key)) {
      const auto meant = intended_name(setting.key, knowledge.keys);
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
    } else {
      continue;
    }
    add_at(setting, file, std::move(problem), findings);
  }
}

void check_settings(const LaunchInput& input, Findings& findings) {
  SettingsChecker(input, findings).run();
}

}  // namespace gpuready::jobs
