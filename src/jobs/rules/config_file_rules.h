#pragma once

// What is wrong in a DeepSpeed or accelerate config, whatever launches it. The findings are located in the
// file.

#include "jobs/rules/findings.h"

namespace gpuready::jobs {

void check_deepspeed_file(const SettingsFile& file, const RuleInput& input, Findings& findings);
void check_accelerate_file(const SettingsFile& file, const RuleInput& input, Findings& findings);

// `processes` hold different data. Without their number, only what fails for every number is found.
std::optional<Problem> check_batch_sizes(const SettingsFile& file, const Count& processes);
std::optional<Problem> check_bf16_support(const RuleInput& input, const std::string& evidence);

bool is_set_to(const Setting* setting, std::string_view value);
// DeepSpeed's switch for "fp16" or "bf16".
const Setting* precision_setting(const SettingsFile& file, const std::string& precision);
Count count_in(const SettingsFile& file, std::string_view key);

}  // namespace gpuready::jobs
