#include "selftest/cluster/launch.h"

#include "os/files.h"
#include "os/terminal.h"
#include "os/variables.h"
#include "selftest/cluster/hmac.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

constexpr std::int64_t k_max_ranks = 1 << 20;

void expand_host(const std::string& head, std::string_view tail, Strings& hosts) {
  const auto [plain, rest] = split_once(tail, "[");
  if (rest.empty()) {
    hosts.push_back(fmt::format("{}{}", head, plain));
    return;
  }
  for (const std::string_view range : split(split_once(rest, "]").first, ',')) {
    const std::string_view from = split_once(range, "-").first;
    const auto low = parse_integer(from);
    const auto high = parse_integer(split_once(range, "-").second).value_or(low.value_or(0));
    for (auto number = low.value_or(high); low && number <= high && std::ssize(hosts) < k_max_ranks;
         ++number) {
      expand_host(fmt::format("{}{}{:0>{}}", head, plain, number, from.size()), split_once(rest, "]").second,
                  hosts);
    }
  }
}

Strings hosts_in_file(const std::string& path) {
  Strings hosts;
  const std::string text = os::read_text(path).value_or("");
  for (const std::string_view line : lines(text)) {
    // A host is repeated for each of its slots.
    if (const auto fields = words(line);
        !fields.empty() && (hosts.empty() || hosts.back() != fields.front())) {
      hosts.emplace_back(fields.front());
    }
  }
  return hosts;
}

void find_hosts(const LauncherVariables& launcher, LaunchInfo& launch) {
  for (const std::string& name : launcher.hosts) {
    const std::string value = os::variable(name).value_or("");
    if (contains(value, "://")) {
      // Open MPI lists all addresses of one host: "id;tcp://10.0.0.1,172.17.0.1:port".
      for (const std::string_view host : split(text_between(value, "://", ":"), ',')) {
        add_once(launch.rendezvous_hosts, host);
      }
      continue;
    }
    const Strings hosts = value.starts_with('/') ? hosts_in_file(value) : expand_host_list(value);
    if (!hosts.empty()) {
      add_once(launch.rendezvous_hosts, hosts.front());
    }
    if (hosts.size() > 1 && launch.all_hosts.empty()) {
      launch.all_hosts = hosts;
    }
  }
  if (parse_integer(os::variable(launcher.local_size).value_or("")) == launch.size ||
      os::variable(launcher.host_count) == "1") {
    launch.has_one_host = true;
    launch.rendezvous_hosts = {"127.0.0.1"};
  }
}

// Without a random source, Open MPI makes a guessable "secret": a small number padded with zeros.
std::optional<std::string> random_secret(const LauncherVariables& launcher) {
  constexpr std::size_t k_shortest = 32;
  const std::string value = os::variable(launcher.secret).value_or("");
  return value.size() >= k_shortest && !contains(value, "00000000") ? std::optional(value) : std::nullopt;
}

// Launches that share a host get different ports, all below Linux's ephemeral range.
std::vector<int> ports_for(const std::string& identity) {
  const std::string digits = hmac_sha256(identity, "ports");
  std::vector<int> ports(3);
  for (std::size_t i = 0; i < ports.size(); ++i) {
    ports[i] = 20000 + static_cast<int>(*parse_integer(digits.substr(6 * i, 6), 16) % 9000);
  }
  return ports;
}

Result<void> apply_rendezvous(const std::string& text, LaunchInfo& launch) {
  // An IPv6 address needs brackets to be given a port.
  const bool bracketed = text.starts_with('[');
  const bool has_port = bracketed ? contains(text, "]:") : std::count(text.begin(), text.end(), ':') == 1;
  std::string host = text;
  if (bracketed) {
    host = split_once(text, "]").first.substr(1);
  } else if (has_port) {
    host = split_once(text, ":").first;
  }
  const auto port = parse_integer(text.substr(text.rfind(':') + 1));
  if (host.empty() || (has_port && (port < 1 || port > 65535))) {
    return fail("--rendezvous {value}: expected HOST or HOST:PORT, with a port from 1 to 65535", text);
  }
  launch.rendezvous_hosts = {host};
  if (has_port) {
    launch.ports = {static_cast<int>(*port)};
  }
  return {};
}

}  // namespace

Strings expand_host_list(std::string_view list) {
  Strings hosts;
  std::size_t start = 0;
  bool in_brackets = false;
  for (std::size_t i = 0; i <= list.size(); ++i) {
    if (i < list.size() && (list[i] == '[' || list[i] == ']')) {
      in_brackets = list[i] == '[';
    } else if (i == list.size() || (list[i] == ',' && !in_brackets)) {
      if (i > start) {
        expand_host("", list.substr(start, i - start), hosts);
      }
      start = i + 1;
    }
  }
  return hosts;
}

Result<LaunchInfo> find_launch(const Knowledge& data, const std::optional<std::string>& rendezvous) {
  const auto is_set = [](const std::string& name) { return os::variable(name).has_value(); };
  LaunchInfo launch;
  const LauncherVariables* found = nullptr;
  for (const auto& [name, launcher] : data.launcher) {
    if (is_set(launcher.rank) && is_set(launcher.size) && all(launcher.needs, is_set) &&
        !(any(launcher.unless, is_set) && os::has_controlling_terminal()) &&
        (found == nullptr || launcher.order < found->order)) {
      found = &launcher;
      launch.launcher = name;
    }
  }
  if (found == nullptr && rendezvous) {
    return fail("--rendezvous needs a launcher such as srun, mpirun or torchrun, or RANK and WORLD_SIZE set");
  }
  if (found == nullptr) {
    return launch;
  }
  const auto rank = parse_integer(*os::variable(found->rank));
  const auto size = parse_integer(*os::variable(found->size));
  if (rank < 0 || size <= rank || size > k_max_ranks) {
    return fail(
        "{rank_variable}={rank} and {size_variable}={size} are not a valid rank and size; --alone tests this "
        "node by itself",
        found->rank, *os::variable(found->rank), found->size, *os::variable(found->size));
  }
  launch.rank = static_cast<int>(*rank);
  launch.size = static_cast<int>(*size);
  launch.identity = std::to_string(launch.size);
  for (const std::string& name : found->identity) {
    launch.identity += "\n" + os::variable(name).value_or("");
  }
  launch.secret = random_secret(*found);
  launch.ports = ports_for(launch.identity);
  find_hosts(*found, launch);
  if (rendezvous) {
    TRY(apply_rendezvous(*rendezvous, launch));
  }
  return launch;
}

}  // namespace gpuready::selftest
