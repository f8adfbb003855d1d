#pragma once

#include "selftest/cluster/launch.h"
#include "util/fields.h"

namespace gpuready::selftest {

GPUREADY_ENUM(KeySource, none, variable, launcher, file)

// The secret that only the ranks of this launch have. It is never sent or printed.
struct SharedKey {
  KeySource source = KeySource::none;
  std::string secret;
};

// From GPUREADY_JOB_KEY, else the launcher's secret, else a private file in the home folder. The error says
// why that file cannot be used.
Result<SharedKey> find_shared_key(const LaunchInfo& launch);

// Why two ranks with these sources have different keys.
std::string describe_key_mismatch(KeySource leader, int rank, KeySource follower);

// Tells the user how to run k_new_key_command.
std::string key_advice();
// The command generates the key, because a key that gpuready printed would stay in logs that others can read.
// untranslated: shell
inline constexpr std::string_view k_new_key_command =
    "export GPUREADY_JOB_KEY=$(od -An -N16 -tx8 /dev/urandom | tr -d ' ')";

}  // namespace gpuready::selftest
