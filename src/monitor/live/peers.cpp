#include "monitor/live/peers.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>

#include "catalog/topics.h"
#include "monitor/live/processes.h"
#include "os/file_writing.h"
#include "os/machine_files.h"
#include "os/user.h"
#include "os/variables.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

constexpr std::int64_t k_kept_folder_seconds = 24 * std::int64_t{3600};
constexpr std::size_t k_largest_state = 16U << 20;

// The part of data/selftest/launchers.toml that tells one job from another.
struct PeerLauncher {
  int order = 0;
  std::string rank;
  std::string size;
  Strings needs;
  Strings identity;
  std::string secret;
  Strings hosts;
  GPUREADY_FIELDS(order, rank, size, needs, identity, secret, hosts)
};

struct PeerLaunchers {
  struct Table {
    std::map<std::string, PeerLauncher> launcher;
    GPUREADY_FIELDS(launcher)
  } selftest;
  GPUREADY_FIELDS(selftest)
};

// The same on every node of one job, and on no other job of this user. Empty if nothing is.
std::string job_identity(const PeerLauncher& launcher) {
  std::string identity;
  for (const std::string& name : launcher.identity) {
    identity += os::variable(name).value_or("");
  }
  identity += os::variable(launcher.secret).value_or("");
  // MPICH sets no variable for this, but its proxies are told where mpiexec listens.
  for (const int ancestor : launcher.rank == "PMI_RANK" ? ancestors_of(getpid()) : std::vector<int>()) {
    identity += text_between(join(arguments_of(ancestor), " "), " --control-port ", " ");
  }
  if (!identity.empty() && launcher.hosts == Strings{"MASTER_ADDR"}) {
    const std::string address = os::variable("MASTER_ADDR").value_or("localhost");
    identity += matches_any({"localhost", "127.*", "::1"}, address)
                    ? os::MachineFiles().text("/proc/sys/kernel/hostname").value_or("")
                    : address;
  }
  return identity;
}

std::string state_path(const PeerGroup& group, int index) {
  return join_path(group.folder, fmt::format("{}-{}.json", group.attempt, index));
}

struct StateFile {
  std::string text;
  double time = 0;
};

// A network file system checks its cached times only when a file is opened.
std::optional<StateFile> read_state_file(const std::string& path) {
  const os::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || fstat(file.number(), &status) != 0) {
    return std::nullopt;
  }
  return StateFile{
      os::read_at(file.number(), 0, std::min<std::size_t>(status.st_size, k_largest_state)),
      static_cast<double>(status.st_mtim.tv_sec) + static_cast<double>(status.st_mtim.tv_nsec) / 1e9};
}

}  // namespace

std::optional<PeerGroup> PeerGroup::of_this_process(const catalog::Catalog& catalog, int attempt) {
  const auto table = catalog::read_topic<PeerLaunchers>(catalog, "selftest").value_or(PeerLaunchers());
  auto launchers = mapped(table.selftest.launcher, [](const auto& entry) { return entry.second; });
  std::sort(launchers.begin(), launchers.end(),
            [](const PeerLauncher& a, const PeerLauncher& b) { return a.order < b.order; });
  for (const PeerLauncher& launcher : launchers) {
    const auto index = parse_integer(os::variable(launcher.rank).value_or(""));
    const auto count = parse_integer(os::variable(launcher.size).value_or(""));
    if (index < 0 || index >= count || count > 1 << 20 ||
        !all(launcher.needs, [](const std::string& name) { return os::variable(name).has_value(); })) {
      continue;
    }
    const std::string identity = job_identity(launcher);
    if (count == 1 || identity.empty()) {
      return std::nullopt;
    }
    return PeerGroup{fmt::format("{}/jobs/{:016x}", os::cache_folder(), std::hash<std::string>()(identity)),
                     attempt, static_cast<int>(*index), static_cast<int>(*count)};
  }
  return std::nullopt;
}

void PeerGroup::write(const NodeState& state) {
  const std::string path = state_path(*this, index);
  std::ignore = os::make_folders(folder);
  if (os::write_file(path, formats::json_line(state), os::FileMode::private_cache) && joined == 0) {
    joined = read_state_file(path).value_or(StateFile()).time;
  }
}

JobState PeerGroup::read_job(NodeState own) const {
  JobState job{{std::move(own)}, count};
  const auto ours = read_state_file(state_path(*this, index));
  for (int other = 0; ours && other < count; ++other) {
    const auto file = other == index ? std::nullopt : read_state_file(state_path(*this, other));
    auto node = formats::parse_json_as<NodeState>(file && file->time >= joined ? file->text : "");
    if (!node) {
      continue;
    }
    if (const double age = ours->time - file->time; age > 3 * interval + 3 && !node->ending) {
      node->silent_seconds = age;
    }
    job.nodes.push_back(std::move(*node));
  }
  return job;
}

void PeerGroup::remove_if_all_ended(const JobState& job) const {
  if (all(job.nodes, [](const NodeState& node) { return node.ending.has_value(); })) {
    os::remove_tree(folder);
  }
}

void PeerGroup::remove_old_folders() const {
  for (const std::string& name : index == 0 ? os::names_in(parent_of(folder)) : Strings()) {
    const std::string old = join_path(parent_of(folder), name);
    if (os::seconds_since_change(old) > k_kept_folder_seconds) {
      os::remove_tree(old);
    }
  }
}

int reporting_node(const JobState& job) {
  std::pair best{INT_MAX, INT_MAX};
  for (const NodeState& node : job.nodes) {
    if (!node.ending && !node.silent_seconds) {
      best = std::min(best, {INT_MAX, node.index});
      for (const RankState& rank : node.ranks) {
        best = std::min(best, {rank.rank, node.index});
      }
    }
  }
  return best.second;
}

}  // namespace gpuready::monitor
