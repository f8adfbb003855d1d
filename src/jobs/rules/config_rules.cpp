// Settings of DeepSpeed, accelerate and the training script that contradict each other or the launch.
#include "jobs/rules/config_file_rules.h"
#include "jobs/rules/launch_rules.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

class SettingsChecker {
public:
  SettingsChecker(const LaunchInput& input, Findings& findings) : m_input(input), m_findings(findings) {}

  void run() {
    check_precision_flags();
    const std::optional<Problem> split_problem = check_model_split();
    add(nullptr, uses_megatron(m_launch) ? split_problem : check_batch_arguments());
    if (m_launch.accelerate_file) {
      check_accelerate_file(*m_launch.accelerate_file, m_input, m_findings);
    }
    check_accelerate_precision();
    for (const Problem& problem : check_arguments(m_input)) {
      add(nullptr, problem);
    }
    if (!m_launch.deepspeed_file) {
      return;
    }
    const SettingsFile& file = *m_launch.deepspeed_file;
    if (file.syntax_error && (file.settings.empty() || needs_plain_json())) {
      check_invalid_json(file);
      return;
    }
    // For a config by itself, it is not known who will read it.
    if (file.syntax_error && m_launch.options.rest.empty()) {
      check_invalid_json(file);
    }
    check_deepspeed_file(file, m_input, m_findings);
    if (!split_problem && !check_batch_sizes(file, std::nullopt)) {
      add(file.find("train_batch_size"), check_batch_sizes(file, data_processes()));
    }
    if (!data_processes() && count_in(file, "train_batch_size")) {
      m_findings.skip(cause::config_conflict, m_launch.location,
                      tr("the number of GPUs that share train_batch_size is not known"));
    }
    if (m_is_trainer) {
      check_trainer_precision(file);
      check_trainer_numbers(file);
    } else {
      check_auto_values(file);
      check_script_settings(file);
    }
  }

private:
  // At the setting that is to change, or else at the launcher's line.
  void add(const Setting* setting, std::optional<Problem> problem) {
    if (!problem) {
      return;
    }
    if (setting != nullptr && !m_launch.location.file.empty()) {
      problem->evidence.push_back(tr("the job starts at {place}", short_place(m_launch.location)));
    }
    problem->basis += m_launch.assumptions;
    m_findings.add({setting != nullptr ? setting->key : m_launch.name,
                    setting != nullptr ? setting->location : m_launch.location, m_launch.is_conditional},
                   std::move(*problem));
  }

  // DeepSpeed itself reads Hjson, which forgives comments and trailing commas.
  bool needs_plain_json() const { return m_is_trainer || m_launch.role == Role::accelerate; }

  void check_invalid_json(const SettingsFile& file) {
    const bool is_strict = needs_plain_json();
    if (contains(lower(file.location.file), "template") || (!is_strict && !m_launch.options.rest.empty())) {
      m_findings.skip(cause::config_conflict, file.location, tr("the file is not plain JSON"));
      return;
    }
    m_findings.add({std::string(file_name(file.location.file)), file.location, m_launch.is_conditional},
                   {cause::config_conflict,
                    is_strict ? Severity::error : Severity::warning,
                    tr("The file is not valid JSON, so transformers and accelerate cannot read it."),
                    {*file.syntax_error},
                    tr("Correct this line, or the end of the one before it."),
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
            [&](const Option& option) {
              return is_split(option.name) && !equals(count_of(&option), 1) &&
                     !(uses_megatron(m_launch) && option.value.empty());
            }) ||
        m_launch.code_mentions({"PipelineModule", "mpu=", "neox", "NeoX"}) ||
        (m_launch.deepspeed_file &&
         any(m_launch.deepspeed_file->settings, [&](const Setting& each) { return is_split(each.key); }));
    const Count world = m_input.world_size();
    const Count size = split_size();
    if (!world || !size || has_other_split || world->value % size->value != 0) {
      return std::nullopt;
    }
    return Number{world->value / size->value, world->tags + size->tags + argument_doubt()};
  }

  Value argument_doubt() const {
    return m_arguments.is_complete ? "" : marked(Mark::assumed, k_assumed_arguments);
  }

  void check_precision_flags() {
    const Option* fp16 = m_arguments.find("fp16");
    const Option* bf16 = m_arguments.find("bf16");
    if (flag_value(fp16) == true && flag_value(bf16) == true) {
      const bool is_certain = m_is_trainer || m_arguments.has("micro_batch_size") ||
                              m_arguments.has("per_device_train_batch_size");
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

  std::optional<Problem> check_model_split() const {
    // Other programs use these names too, and may start processes by themselves.
    if (!uses_megatron(m_launch)) {
      return std::nullopt;
    }
    const Count world = m_input.world_size();
    const Count size = split_size();
    Strings evidence{m_input.topology.processes.evidence, m_input.topology.nodes.evidence};
    for (const std::string& name : m_input.knowledge.arguments.model_split) {
      evidence.push_back(m_arguments.has(name) ? m_arguments.find(name)->text() : "");
    }
    if (world && size && world->value % size->value != 0) {
      // A script without directives is often an example, whose number of nodes is left to the reader.
      const bool has_nodes = m_input.job.allocation.nodes || m_input.job.allocation.is_live;
      return Problem{
          cause::config_conflict,
          has_nodes ? Severity::error : Severity::warning,
          tr("One copy of the model takes {size} GPUs, and the job's {gpus} are no multiple of that.",
             size->value, world->value),
          evidence,
          tr("Change the parallel sizes, or the number of GPUs."),
          world->tags + size->tags};
    }
    const Count total = count_of(m_arguments.find("global_batch_size"));
    const Count micro = count_of(m_arguments.find("micro_batch_size"));
    const bool has_copies =
        world && size && !exceeds(count_of(m_arguments.find("ds_sequence_parallel_size")), 1);
    const Number copies =
        has_copies ? Number{world->value / size->value, world->tags + size->tags + argument_doubt()}
                   : Number{1};
    const Count step = micro * Count(copies);
    if (!total || !step || total->value % step->value == 0) {
      return std::nullopt;
    }
    return Problem{
        cause::config_conflict,
        Severity::error,
        has_copies
            ? tr("The global batch size {total} is no multiple of the micro batch size {micro} times the "
                 "{copies} copies of the model.",
                 total->value, micro->value, copies.value)
            : tr("The global batch size {total} is no multiple of the micro batch size {micro}.",
                 total->value, micro->value),
        evidence,
        tr("Use a multiple of {size}.", step->value),
        total->tags + step->tags};
  }

  // Only a warning, since some scripts round the batch down.
  std::optional<Problem> check_batch_arguments() const {
    for (const auto& [total_name, micro_name] : m_input.knowledge.arguments.batch_sizes) {
      const Option* total = m_arguments.find(total_name);
      const Option* micro = m_arguments.find(micro_name);
      const Count size = count_of(total);
      const Count step = count_of(micro) * data_processes();
      if (size && step && size->value % step->value != 0) {
        return Problem{cause::config_conflict,
                       Severity::warning,
                       tr("{argument} is no multiple of {other} times the {processes} processes.",
                          total->text(), micro->text(), data_processes()->value),
                       {},
                       tr("Use a multiple of {size}.", step->value),
                       size->tags + step->tags};
      }
    }
    return std::nullopt;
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
    } else if (name == "bf16" && !m_arguments.has("bf16")) {
      add(nullptr, check_bf16_support(m_input, chosen->evidence));
    }
  }

  Problem trainer_mismatch(const Setting& setting, const std::string& argument, const Value& basis) const {
    return {cause::config_conflict,
            Severity::error,
            tr("The Trainer will stop, because {argument} contradicts {setting} in DeepSpeed's file.",
               argument, setting.text()),
            {},
            tr("Set {key} to \"auto\".", setting.key.substr(0, setting.key.find_last_not_of(".01") + 1)),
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
            tr("The Trainer will stop, because DeepSpeed's file enables {precision} and --{precision} is not "
               "given.",
               name);
        add(setting, problem);
        return;
      }
    }
  }

  // False if the script may also read its arguments from a file.
  bool has_all_arguments() const {
    return m_arguments.rest.empty() && !m_launch.is_cut_short && m_arguments.has("deepspeed") &&
           !any(m_arguments.given, [](const Option& option) {
             return matches_any({"*.yaml", "*.yml"}, option.value);
           });
  }

  void check_trainer_numbers(const SettingsFile& file) {
    if (!file.settings.empty() && file.find("train_batch_size") == nullptr &&
        file.find("train_micro_batch_size_per_gpu") == nullptr) {
      add(nullptr, Problem{cause::config_conflict,
                           Severity::warning,
                           tr("DeepSpeed's file gives no batch size, and DeepSpeed needs one."),
                           {},
                           tr("Set {key} to \"auto\".", "train_micro_batch_size_per_gpu"),
                           file.tags});
    }
    bool has_mismatch = false;
    for (const auto& [key, name] : m_input.knowledge.trainer.matched_arguments) {
      const Setting* setting = file.find(key);
      const Option* argument = m_arguments.find(name);
      if (setting == nullptr || m_arguments.has("auto_find_batch_size")) {
        continue;
      }
      if (argument == nullptr) {
        check_trainer_default(*setting, name, file);
        continue;
      }
      const auto expected = real_number(argument->value);
      const auto actual = real_number(setting->value);
      if (expected && actual && expected != actual && !(name.ends_with("_steps") && *expected < 1)) {
        has_mismatch = true;
        add(setting, trainer_mismatch(*setting, argument->text(), argument->value));
      }
    }
    const Count total = count_in(file, "train_batch_size");
    const Option* micro = m_arguments.find("per_device_train_batch_size");
    const Option* steps = m_arguments.find("gradient_accumulation_steps");
    const Count accumulated = steps == nullptr && has_all_arguments()
                                  ? Number{1, marked(Mark::assumed, k_assumed_arguments)}
                                  : count_of(steps);
    const Count expected = count_of(micro) * accumulated * data_processes();
    if (!has_mismatch && total && expected && total->value != expected->value &&
        !check_batch_sizes(file, data_processes())) {
      const Setting& setting = *file.find("train_batch_size");
      Problem problem = trainer_mismatch(
          setting, micro->text() + (steps != nullptr ? " " + steps->text() : ""), expected->tags);
      problem.evidence = {tr("on this job's GPUs, the arguments give a batch of {size}", expected->value)};
      add(&setting, problem);
    }
  }

  // Only a warning, since a script may have its own default.
  void check_trainer_default(const Setting& setting, const std::string& argument, const SettingsFile& file) {
    const std::string fallback = mapped_or(m_input.knowledge.trainer.defaults, argument);
    const auto actual = real_number(setting.value);
    if (fallback.empty() || !actual || actual == real_number(fallback) || !has_all_arguments() ||
        m_launch.code_mentions({argument}) || check_batch_sizes(file, data_processes())) {
      return;
    }
    Problem problem = trainer_mismatch(setting, "", "");
    problem.severity = Severity::warning;
    problem.summary =
        tr("The Trainer will stop, because --{argument} is {value} by default, which contradicts {setting} "
           "in DeepSpeed's file.",
           argument, fallback, setting.text());
    add(&setting, problem);
  }

  // Without the Trainer, nothing compares the two. The script and DeepSpeed each follow their own value.
  void check_script_settings(const SettingsFile& file) {
    const auto differ = [&](const Setting* setting, const Option* argument) {
      add(setting,
          Problem{cause::config_conflict,
                  Severity::warning,
                  tr("The script is given {argument}, which contradicts {setting} in DeepSpeed's file.",
                     argument->text(), setting->text()),
                  {},
                  tr("Give both the same value."),
                  argument->value + setting->value + file.tags});
    };
    for (const std::string name : {"fp16", "bf16"}) {
      const Option* flag = m_arguments.find(name);
      const Setting* own = precision_setting(file, name);
      const Setting* other = precision_setting(file, name == "fp16" ? "bf16" : "fp16");
      if (flag_value(flag) == true && !is_set_to(own, "true") &&
          (is_set_to(other, "true") || is_set_to(own, "false"))) {
        differ(is_set_to(other, "true") ? other : own, flag);
      }
    }
    const bool is_megatron = uses_megatron(m_launch);
    // A script that cannot be read may be a Trainer's.
    if (!is_megatron && m_launch.code) {
      return;
    }
    const Knowledge& knowledge = m_input.knowledge;
    for (const auto& [key, name] :
         is_megatron ? knowledge.arguments.megatron_settings : knowledge.trainer.matched_arguments) {
      const Setting* setting = file.find(key);
      const Option* argument = m_arguments.find(name);
      if (setting != nullptr && argument != nullptr && real_number(setting->value) &&
          real_number(argument->value) && real_number(setting->value) != real_number(argument->value)) {
        differ(setting, argument);
      }
    }
    const Count stage = count_in(file, "zero_optimization.stage");
    const Option* stages = m_arguments.find("pipeline_model_parallel_size");
    if (exceeds(stage, 1) && exceeds(count_of(stages), 1)) {
      add(file.find("zero_optimization.stage"),
          Problem{cause::config_conflict,
                  Severity::error,
                  tr("DeepSpeed refuses ZeRO stage {stage} with pipeline parallelism.", stage->value),
                  {stages->text()},
                  tr("Use stage 1, or a pipeline of size 1."),
                  stage->tags + stages->value});
    }
  }

  // DeepSpeed itself does not know "auto".
  void check_auto_values(const SettingsFile& file) {
    const Setting* setting = first(file.settings, [](const Setting& each) {
      return each.value == "auto" && each.key.starts_with("train_");
    });
    if (setting != nullptr && (m_launch.code_mentions({"deepspeed.initialize"}) || uses_megatron(m_launch)) &&
        m_launch.role != Role::accelerate &&
        !m_launch.code_mentions({setting->key, "accelerate", "HfTrainerDeepSpeedConfig"})) {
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
  const bool m_is_trainer = uses_trainer(m_input);
};

}  // namespace

void check_settings(const LaunchInput& input, Findings& findings) {
  SettingsChecker(input, findings).run();
}

}  // namespace gpuready::jobs
