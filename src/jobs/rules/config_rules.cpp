// Settings of DeepSpeed, accelerate and the training script that contradict each other or the launch.
#include <charconv>

#include "jobs/rules/config_file_rules.h"
#include "jobs/rules/launch_rules.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

std::optional<double> real_number(const Value& value) {
  const std::string text = known(value).value_or("");
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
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

void check_settings(const LaunchInput& input, Findings& findings) {
  SettingsChecker(input, findings).run();
}

}  // namespace gpuready::jobs
