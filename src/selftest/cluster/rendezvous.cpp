#include "selftest/cluster/rendezvous.h"

#include <cstdio>
#include <list>
#include <random>
#include <thread>

#include "os/file_writing.h"
#include "os/this_process.h"
#include "os/user.h"
#include "selftest/cluster/hmac.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view k_greeting = "gpuready-3";
constexpr std::string_view k_other_key = "other-key";
constexpr std::size_t k_max_handshake_bytes = 256;
constexpr os::Seconds k_handshake_timeout{5};

std::string new_challenge() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

// Rank 0 writes its host name here. With a shared home folder, the others find it even if the launcher does
// not name it.
std::string host_file_path(const LaunchInfo& launch) {
  return join_path(os::cache_folder(), "job-" + hmac_sha256(launch.identity, "signpost").substr(0, 16));
}

std::string launch_tag(const LaunchInfo& launch, int port) {
  return hmac_sha256(launch.identity, fmt::format("job {}", port)).substr(0, 16);
}

std::string session_key(const SharedKey& key, std::string_view tag, std::int64_t rank,
                        std::string_view leader_challenge, std::string_view follower_challenge) {
  return hmac_sha256(key.secret, fmt::format("{} {} {} {}", tag, rank, leader_challenge, follower_challenge));
}

// `word` comes from an unauthenticated peer, so it is never printed.
KeySource key_source_named(std::string_view word) {
  for (const KeySource source : {KeySource::variable, KeySource::launcher, KeySource::file}) {
    if (word == name_of(source)) {
      return source;
    }
  }
  return KeySource::none;
}

class RendezvousServer {
public:
  RendezvousServer(const Rendezvous& rendezvous, os::Listener listener, int port)
      : m_rendezvous(rendezvous),
        m_listener(std::move(listener)),
        m_tag(launch_tag(rendezvous.launch, port)) {}

  RendezvousResult admit() {
    const auto start = Clock::now();
    while (!is_complete() && Clock::now() - start < m_rendezvous.timeout && os::interruption() == 0) {
      os::Connection::wait_for_any(mapped(m_clients, [](const Client& client) { return &client.connection; }),
                                   os::Seconds(0.1), m_listener.number());
      accept_clients();
      m_clients.remove_if([&](Client& client) { return try_handshake(client); });
    }
    return std::move(m_joined);
  }

private:
  struct Client {
    os::Connection connection;
    std::string challenge;
    Clock::time_point arrival;
  };

  bool is_complete() const {
    const auto answered = m_rendezvous.key.source == KeySource::none ? std::ssize(m_joined.key_mismatches)
                                                                     : std::ssize(m_joined.members);
    return answered + 1 >= m_rendezvous.launch.size;
  }

  void accept_clients() {
    constexpr int k_max_per_poll = 64;
    for (int i = 0; i < k_max_per_poll; ++i) {
      os::Connection connection = m_listener.accept();
      if (!connection.is_open()) {
        return;
      }
      Client& client = m_clients.emplace_back(Client{std::move(connection), new_challenge(), Clock::now()});
      client.connection.send(
          fmt::format("{} {} {} {}", k_greeting, m_tag, name_of(m_rendezvous.key.source), client.challenge));
    }
  }

  // Returns false while the client's reply has yet to arrive.
  bool try_handshake(Client& client) {
    const auto reply = client.connection.receive(k_max_handshake_bytes);
    if (!reply) {
      return !client.connection.is_open() || Clock::now() - client.arrival > k_handshake_timeout;
    }
    const auto parts = words(*reply);
    const auto number = parts.size() == 4 ? parse_integer(parts[0]) : std::nullopt;
    if (number < 1 || number >= m_rendezvous.launch.size) {
      ++m_joined.refused;
      return true;
    }
    const int rank = static_cast<int>(*number);
    const std::string session = session_key(m_rendezvous.key, m_tag, rank, client.challenge, parts[2]);
    if (m_rendezvous.key.source == KeySource::none ||
        !is_same_signature(parts[3], hmac_sha256(session, "join"))) {
      client.connection.send(k_other_key);
      note_key_mismatch(rank, key_source_named(parts[1]));
      return true;
    }
    // A rank that timed out may connect again. A second live process with the same rank is refused.
    SignedConnection& member = m_joined.members[rank];
    member.receive(k_max_handshake_bytes);
    if (member.is_open()) {
      ++m_joined.refused;
    } else {
      client.connection.send(hmac_sha256(session, "admit"));
      member = SignedConnection(std::move(client.connection), session, SignedConnection::Side::leader);
    }
    return true;
  }

  void note_key_mismatch(int rank, KeySource source) {
    if (m_joined.members.contains(rank)) {
      ++m_joined.refused;
      return;
    }
    const std::string reason = describe_key_mismatch(m_rendezvous.key.source, rank, source);
    if (m_joined.key_mismatches.empty()) {
      m_rendezvous.on_key_mismatch(reason);
    }
    m_joined.key_mismatches[rank] = reason;
  }

  const Rendezvous& m_rendezvous;
  os::Listener m_listener;
  std::string m_tag;
  std::list<Client> m_clients;
  RendezvousResult m_joined;
};

std::string receive_handshake_message(os::Connection& connection) {
  for (const auto start = Clock::now();
       connection.is_open() && Clock::now() - start < k_handshake_timeout && os::interruption() == 0;) {
    if (auto message = connection.receive(k_max_handshake_bytes)) {
      return *message;
    }
    os::Connection::wait_for_any({&connection}, os::Seconds(connection.is_open() ? 0.1 : 0));
  }
  return "";
}

struct JoinFailure {
  // Later kinds are more informative, and replace earlier ones in the error message.
  enum class Kind { unreachable, refused, other_key };

  Kind kind = Kind::unreachable;
  std::string reason;
};

tl::expected<SignedConnection, JoinFailure> try_to_join(const Rendezvous& rendezvous, const std::string& host,
                                                        int port) {
  using Kind = JoinFailure::Kind;
  const auto failure = [](Kind kind, std::string reason) {
    return tl::unexpected(JoinFailure{kind, std::move(reason)});
  };
  auto connection = os::Connection::connect_to(host, port, os::Seconds(2));
  if (!connection) {
    return failure(Kind::unreachable, connection.error().message);
  }
  const std::string greeting = receive_handshake_message(*connection);
  const auto parts = words(greeting);
  if (parts.size() != 4 || parts[0] != k_greeting) {
    return greeting.starts_with("gpuready-")
               ? failure(Kind::refused, tr("another release of gpuready listens there"))
               : failure(Kind::unreachable, tr("something else listens there"));
  }
  const std::string tag = launch_tag(rendezvous.launch, port);
  if (parts[1] != tag) {
    return failure(Kind::refused, tr("that rank 0 belongs to another job, or listens on another port"));
  }
  const int rank = rendezvous.launch.rank;
  const std::string challenge = new_challenge();
  const std::string session = session_key(rendezvous.key, tag, rank, parts[3], challenge);
  connection->send(fmt::format("{} {} {} {}", rank, name_of(rendezvous.key.source), challenge,
                               hmac_sha256(session, "join")));
  const std::string answer = receive_handshake_message(*connection);
  if (answer == k_other_key || rendezvous.key.source == KeySource::none) {
    return failure(Kind::other_key,
                   describe_key_mismatch(key_source_named(parts[2]), rank, rendezvous.key.source));
  }
  if (!is_same_signature(answer, hmac_sha256(session, "admit"))) {
    return failure(Kind::refused,
                   tr("that rank 0 has this rank already, or did not prove that it has the key"));
  }
  return SignedConnection(std::move(*connection), session, SignedConnection::Side::follower);
}

}  // namespace

Result<RendezvousResult> admit_ranks(const Rendezvous& rendezvous, const std::string& host) {
  const LaunchInfo& launch = rendezvous.launch;
  os::raise_open_file_limit();
  const bool local = !launch.rendezvous_hosts.empty() &&
                     matches_any({"127.*", "localhost"}, launch.rendezvous_hosts.front());
  Strings problems;
  for (const int port : launch.ports) {
    auto listener =
        os::Listener::open(port, local ? os::Listener::Scope::loopback : os::Listener::Scope::network);
    if (!listener) {
      problems.push_back(listener.error().message);
      continue;
    }
    const std::string host_file = host_file_path(launch);
    const bool posted = !local && os::make_folders(os::cache_folder()) &&
                        os::write_file(host_file, host, os::FileMode::private_cache);
    RendezvousResult joined = RendezvousServer(rendezvous, std::move(*listener), port).admit();
    if (posted) {
      std::remove(host_file.c_str());
    }
    joined.host = local ? "127.0.0.1" : host;
    joined.port = port;
    return joined;
  }
  return fail("rank 0 cannot listen for the others ({reasons}); name another port with --rendezvous",
              join(problems, "; "));
}

Result<SignedConnection> join_rank_zero(const Rendezvous& rendezvous) {
  const LaunchInfo& launch = rendezvous.launch;
  const auto start = Clock::now();
  const auto has_time = [&] { return Clock::now() - start < rendezvous.timeout && os::interruption() == 0; };
  std::map<std::string, JoinFailure> answers;
  std::optional<std::string> key_mismatch;
  for (os::Seconds pause{0.02}; has_time(); pause = std::min(2 * pause, os::Seconds(0.5))) {
    Strings hosts = launch.rendezvous_hosts;
    if (const auto posted = os::read_text(host_file_path(launch))) {
      add_once(hosts, *posted);
    }
    for (const int port : launch.ports) {
      for (std::size_t i = 0; i < hosts.size() && has_time(); ++i) {
        auto connection = try_to_join(rendezvous, hosts[i], port);
        if (connection) {
          return std::move(*connection);
        }
        const JoinFailure& failure = connection.error();
        if (JoinFailure& answer = answers[fmt::format("{}:{}", hosts[i], port)];
            answer.kind <= failure.kind) {
          answer = failure;
        }
        if (failure.kind == JoinFailure::Kind::other_key && !key_mismatch) {
          key_mismatch = failure.reason;
          rendezvous.on_key_mismatch(failure.reason);
        }
      }
    }
    if (key_mismatch && rendezvous.key.source == KeySource::none) {
      break;
    }
    std::this_thread::sleep_for(pause);
  }
  if (key_mismatch) {
    return fail("it was not admitted: {reason}", *key_mismatch);
  }
  if (answers.empty()) {
    return fail(
        "it cannot reach rank 0, because the launcher does not say where that is. Name the host with "
        "--rendezvous");
  }
  const Strings tried = mapped(
      answers, [](const auto& entry) { return fmt::format("{} ({})", entry.first, entry.second.reason); });
  return fail("it cannot reach rank 0 at {addresses}. If rank 0 runs elsewhere, say where with --rendezvous",
              format_list(tried));
}

}  // namespace gpuready::selftest
