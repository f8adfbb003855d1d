// Arguments of the training script that contradict each other, or accelerate's settings.
#include <charconv>

#include "jobs/rules/launch_rules.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

bool is_given(const Options& arguments, const Strings& patterns) {
  return any(arguments.given, [&](const Option& option) {
    return matches_any(patterns, option.name) && flag_value(&option) != false;
  });
}

std::optional<Problem> apply_rule(const ArgumentRule& rule, const Options& arguments) {
  const Option* one = arguments.find(rule.argument);
  const Option* other = arguments.find(rule.other);
  if (one == nullptr || other == nullptr || !known(one->value) || !known(other->value) ||
      is_given(arguments, rule.unless) || (!rule.only_with.empty() && !is_given(arguments, rule.only_with))) {
    return std::nullopt;
  }
  // Forks and subclasses lift some of these limits.
  Problem problem{cause::config_conflict,       Severity::warning,        "", {},
                  tr("Change one of the two."), one->value + other->value};
  const Count whole = count_of(one);
  const Count part = count_of(other);
  const auto value = real_number(one->value);
  if (rule.relation == Relation::multiple_of && whole && part && whole->value % part->value != 0) {
    problem.summary = tr("{argument} must be a multiple of {other}.", one->text(), other->text());
  } else if (rule.relation == Relation::at_least && value && value < real_number(other->value)) {
    problem.summary = tr("{argument} must not be less than {other}.", one->text(), other->text());
  } else if (rule.relation == Relation::excludes && flag_value(one) != false && flag_value(other) != false) {
    problem.summary =
        tr("The script is given both {option} and {other}, and can use only one.", one->typed, other->typed);
    problem.fix = tr("Remove one of them.");
  } else {
    return std::nullopt;
  }
  return problem;
}

std::optional<Problem> check_best_model(const Options& arguments) {
  const Option* saving = arguments.find("save_strategy");
  const Option* evaluating =
      arguments.find(arguments.has("eval_strategy") ? "eval_strategy" : "evaluation_strategy");
  const auto saves = saving != nullptr ? known(saving->value) : "steps";
  const auto evaluates = evaluating != nullptr ? known(evaluating->value) : "no";
  const bool uses_default = saving == nullptr || evaluating == nullptr;
  if (flag_value(arguments.find("load_best_model_at_end")) != true || !saves || !evaluates ||
      saves == evaluates || saves == "best" || (uses_default && !arguments.rest.empty())) {
    return std::nullopt;
  }
  return Problem{
      cause::config_conflict,
      uses_default ? Severity::warning : Severity::error,
      tr("With --load_best_model_at_end, the Trainer must save and evaluate by the same strategy."),
      {saving != nullptr ? saving->text() : "", evaluating != nullptr ? evaluating->text() : ""},
      tr("Give both strategies the same value.")};
}

// DeepSpeed and FSDP each split the model, and may be chosen in three places.
std::optional<Problem> check_sharding(const Launch& launch) {
  const auto has_value = [&](const char* name) {
    const Option* option = launch.arguments.find(name);
    return option != nullptr && !known(option->value).value_or("").empty() && flag_value(option) != false;
  };
  const Given type = accelerate_value(launch, "", "distributed_type").value_or(Given());
  const bool has_own_type = launch.options.has("multi_gpu") || launch.options.has("use_fsdp") ||
                            launch.options.has("use_deepspeed");
  const std::string chosen = has_own_type ? "" : known(type.value).value_or("");
  Problem problem{cause::config_conflict,
                  Severity::warning,
                  tr("The job is set to use both FSDP and DeepSpeed, and can use only one."),
                  {type.evidence},
                  tr("Remove one of them."),
                  type.value};
  if ((has_value("fsdp") || chosen == "FSDP" || launch.options.has("use_fsdp")) &&
      (has_value("deepspeed") || chosen == "DEEPSPEED" || launch.options.has("use_deepspeed"))) {
    return problem;
  }
  if (launch.options.has("multi_gpu") && has(Strings{"FSDP", "DEEPSPEED"}, known(type.value))) {
    problem.summary =
        tr("With --multi_gpu, accelerate ignores the config's choice of {name}.", *known(type.value));
    return problem;
  }
  const auto checkpoints =
      accelerate_value(launch, "fsdp_activation_checkpointing", "fsdp_config.fsdp_activation_checkpointing");
  if (chosen == "FSDP" && checkpoints && known(checkpoints->value) == "true" &&
      flag_value(launch.arguments.find("gradient_checkpointing")) == true) {
    problem.summary =
        tr("The Trainer refuses --gradient_checkpointing together with FSDP's activation checkpointing.");
    problem.evidence = {checkpoints->evidence};
    return problem;
  }
  for (const auto& [key, name] : {std::pair("gradient_accumulation_steps", "gradient_accumulation_steps"),
                                  std::pair("gradient_clipping", "max_grad_norm")}) {
    const auto setting = accelerate_value(launch, key, std::string("deepspeed_config.") + key);
    const Option* argument = launch.arguments.find(name);
    if (chosen == "DEEPSPEED" && setting && argument != nullptr && real_number(setting->value) &&
        real_number(argument->value) && real_number(setting->value) != real_number(argument->value)) {
      return Problem{cause::config_conflict,
                     Severity::warning,
                     tr("The script is given {argument}, and accelerate gives DeepSpeed another value.",
                        argument->text()),
                     {setting->evidence},
                     tr("Give both the same value."),
                     setting->value + argument->value};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<double> real_number(const Value& value) {
  const std::string text = known(value).value_or("");
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::optional<bool> flag_value(const Option* flag) {
  const auto text = flag != nullptr ? known(flag->value) : std::nullopt;
  if (text && has(Strings{"", "true", "t", "yes", "y", "1"}, lower(*text))) {
    return true;
  }
  return text && has(Strings{"false", "f", "no", "n", "0"}, lower(*text)) ? std::optional(false)
                                                                          : std::nullopt;
}

// Only the Trainer takes a file after --deepspeed beside these arguments.
bool uses_trainer(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Options& arguments = launch.arguments;
  if (launch.code_mentions(input.knowledge.trainer.class_names)) {
    return true;
  }
  const Option* file = arguments.find("deepspeed");
  return file != nullptr && is_empty(file->value) == false &&
         !launch.code_mentions({"deepspeed.initialize"}) &&
         (arguments.has("per_device_train_batch_size") || arguments.has("output_dir"));
}

bool uses_megatron(const Launch& launch) {
  const Options& arguments = launch.arguments;
  return arguments.has("micro_batch_size") &&
         (arguments.has("tensor_model_parallel_size") ||
          (arguments.has("num_attention_heads") && arguments.has("global_batch_size")));
}

std::vector<Problem> check_arguments(const LaunchInput& input) {
  const Options& arguments = input.launch.arguments;
  const bool is_trainer =
      uses_trainer(input) || (arguments.has("per_device_train_batch_size") && arguments.has("save_strategy"));
  std::vector<Problem> problems;
  const auto add = [&](std::optional<Problem> problem) {
    if (problem) {
      problems.push_back(std::move(*problem));
    }
  };
  for (const ArgumentRule& rule : input.knowledge.arguments.rules) {
    if (rule.framework == Framework::trainer ? is_trainer : uses_megatron(input.launch)) {
      add(apply_rule(rule, arguments));
    }
  }
  if (is_trainer) {
    add(check_best_model(arguments));
    for (const Option& option : arguments.given) {
      add(check_choice(option.name, option.value, option.text(), input.knowledge));
    }
  }
  add(check_sharding(input.launch));
  return problems;
}

}  // namespace gpuready::jobs
