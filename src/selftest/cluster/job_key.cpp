#include "selftest/cluster/job_key.h"

#include <unistd.h>

#include "os/host.h"
#include "os/key_file.h"
#include "selftest/cluster/digest.h"
#include "util/paths.h"

namespace gpuready::selftest {
namespace {

// Not under an XDG folder: clusters often point those at each node's own disk.
constexpr std::string_view k_key_file_name = ".gpuready-job-key";

std::string_view describe_key_source(KeySource source) {
  switch (source) {
    case KeySource::variable:
      return "takes its key from GPUREADY_JOB_KEY";
    case KeySource::launcher:
      return "takes its key from the launcher";
    case KeySource::file:
      return "takes its key from its home folder";
    case KeySource::none:
      break;
  }
  return "has no key";
}

Result<JobKey> find_job_secret(const Launch& launch) {
  if (const auto chosen = os::variable("GPUREADY_JOB_KEY")) {
    return JobKey{KeySource::variable, *chosen};
  }
  if (launch.secret) {
    return JobKey{KeySource::launcher, *launch.secret};
  }
  auto key = os::read_or_create_key(join_path(os::home_folder(), k_key_file_name));
  if (!key && launch.has_one_host) {
    // Containers often have no home folder that can be written.
    key = os::read_or_create_key(
        join_path(os::variable("TMPDIR").value_or("/tmp"), fmt::format("{}-{}", k_key_file_name, geteuid())));
  }
  return key.map([](const std::string& secret) { return JobKey{KeySource::file, secret}; });
}

}  // namespace

Result<JobKey> find_job_key(const Launch& launch) {
  // One secret may serve many jobs, which must not admit each other's ranks.
  return find_job_secret(launch).map([&](const JobKey& key) {
    return JobKey{key.source, signature(key.secret, launch.identity)};
  });
}

std::string describe_key_mismatch(KeySource leader, int rank, KeySource follower) {
  if (leader == KeySource::file && follower == KeySource::file) {
    return fmt::format(
        "ranks 0 and {} have different keys in ~/{}, as when the nodes do not share a home folder", rank,
        k_key_file_name);
  }
  if (leader == KeySource::variable && follower == KeySource::variable) {
    return fmt::format("ranks 0 and {} have different values in GPUREADY_JOB_KEY", rank);
  }
  return fmt::format("the keys differ: rank 0 {}, and rank {} {}", describe_key_source(leader), rank,
                     describe_key_source(follower));
}

}  // namespace gpuready::selftest
