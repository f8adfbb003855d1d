#include "selftest/cluster/shared_key.h"

#include <unistd.h>

#include "os/key_file.h"
#include "os/user.h"
#include "os/variables.h"
#include "selftest/cluster/hmac.h"
#include "util/paths.h"

namespace gpuready::selftest {
namespace {

// Not in an XDG folder, because clusters often put those on each node's local disk.
constexpr std::string_view k_key_file_name = ".gpuready-job-key";

std::string describe_key_source(int rank, KeySource source) {
  switch (source) {
    case KeySource::variable:
      return tr("rank {rank} takes its key from GPUREADY_JOB_KEY", rank);
    case KeySource::launcher:
      return tr("rank {rank} takes its key from the launcher", rank);
    case KeySource::file:
      return tr("rank {rank} takes its key from its home folder", rank);
    case KeySource::none:
      break;
  }
  return tr("rank {rank} has no key", rank);
}

Result<SharedKey> find_secret(const LaunchInfo& launch) {
  if (const auto chosen = os::variable("GPUREADY_JOB_KEY")) {
    return SharedKey{KeySource::variable, *chosen};
  }
  if (launch.secret) {
    return SharedKey{KeySource::launcher, *launch.secret};
  }
  auto key = os::read_or_create_key(join_path(os::home_folder(), k_key_file_name));
  if (!key && launch.has_one_host) {
    // Containers often have no home folder that can be written.
    key = os::read_or_create_key(
        join_path(os::variable("TMPDIR").value_or("/tmp"), fmt::format("{}-{}", k_key_file_name, geteuid())));
  }
  return key.map([](const std::string& secret) { return SharedKey{KeySource::file, secret}; });
}

}  // namespace

Result<SharedKey> find_shared_key(const LaunchInfo& launch) {
  // Many launches may share one secret. Mix in the identity, so that they reject each other's ranks.
  const SharedKey key = TRY(find_secret(launch));
  return SharedKey{key.source, hmac_sha256(key.secret, launch.identity)};
}

std::string describe_key_mismatch(KeySource leader, int rank, KeySource follower) {
  if (leader == KeySource::file && follower == KeySource::file) {
    return tr(
        "ranks 0 and {rank} have different keys in ~/{file}, as when the nodes do not share a home folder",
        rank, k_key_file_name);
  }
  if (leader == KeySource::variable && follower == KeySource::variable) {
    return tr("ranks 0 and {rank} have different values in GPUREADY_JOB_KEY", rank);
  }
  return tr("the keys differ: {reasons}",
            join({describe_key_source(0, leader), describe_key_source(rank, follower)}, "; "));
}

std::string key_advice() {
  return tr(
      "Give all ranks one key. Run the next line once, before the launcher, and add `-x GPUREADY_JOB_KEY` to "
      "Open MPI's mpirun. If you start each node by hand, copy the value to the other nodes.");
}

}  // namespace gpuready::selftest
