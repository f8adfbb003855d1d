#include "selftest/cluster/meeting.h"

#include <cstdio>
#include <list>
#include <random>
#include <thread>

#include "os/file_writing.h"
#include "os/host.h"
#include "selftest/cluster/digest.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view k_greeting = "gpuready-2";
constexpr std::string_view k_other_key = "other-key";
constexpr std::size_t k_longest_greeting = 256;
constexpr os::Seconds k_greeting_patience{5};

std::string new_challenge() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

// Where home is shared, rank 0 leaves its host's name here, for launchers that do not tell it.
std::string signpost_path(const Launch& launch) {
  return join_path(os::cache_folder(), "job-" + signature(launch.identity, "signpost").substr(0, 16));
}

std::string job_tag(const Launch& launch, int port) {
  return signature(launch.identity, fmt::format("job {}", port)).substr(0, 16);
}

std::string session_key(const JobKey& key, std::string_view tag, std::int64_t rank,
                        std::string_view leader_challenge, std::string_view follower_challenge) {
  return signature(key.secret, fmt::format("{} {} {} {}", tag, rank, leader_challenge, follower_challenge));
}

// The word comes from a peer that has proved nothing, so it is never printed.
KeySource key_source_named(std::string_view word) {
  for (const KeySource source : {KeySource::variable, KeySource::launcher, KeySource::file}) {
    if (word == name_of(source)) {
      return source;
    }
  }
  return KeySource::none;
}

class Doorkeeper {
public:
  Doorkeeper(const Meeting& meeting, os::Listener listener, int port)
      : m_meeting(meeting), m_listener(std::move(listener)), m_tag(job_tag(meeting.launch, port)) {}

  Admissions admit() {
    const auto start = Clock::now();
    while (!is_complete() && Clock::now() - start < m_meeting.timeout && os::interruption() == 0) {
      os::Connection::wait_for_any(mapped(m_callers, [](const Caller& caller) { return &caller.connection; }),
                                   os::Seconds(0.1), m_listener.number());
      greet_newcomers();
      m_callers.remove_if([&](Caller& caller) { return is_dealt_with(caller); });
    }
    return std::move(m_admissions);
  }

private:
  struct Caller {
    os::Connection connection;
    std::string challenge;
    Clock::time_point arrival;
  };

  bool is_complete() const {
    const auto heard = m_meeting.key.source == KeySource::none ? std::ssize(m_admissions.key_mismatches)
                                                               : std::ssize(m_admissions.members);
    return heard + 1 >= m_meeting.launch.size;
  }

  void greet_newcomers() {
    constexpr int k_most_at_once = 64;
    for (int i = 0; i < k_most_at_once; ++i) {
      os::Connection connection = m_listener.accept();
      if (!connection.is_open()) {
        return;
      }
      Caller& caller = m_callers.emplace_back(Caller{std::move(connection), new_challenge(), Clock::now()});
      caller.connection.send(
          fmt::format("{} {} {} {}", k_greeting, m_tag, name_of(m_meeting.key.source), caller.challenge));
    }
  }

  bool is_dealt_with(Caller& caller) {
    const auto reply = caller.connection.receive(k_longest_greeting);
    if (!reply) {
      return !caller.connection.is_open() || Clock::now() - caller.arrival > k_greeting_patience;
    }
    const auto parts = words(*reply);
    const auto number = parts.size() == 4 ? parse_integer(parts[0]) : std::nullopt;
    if (number < 1 || number >= m_meeting.launch.size) {
      ++m_admissions.refused;
      return true;
    }
    const int rank = static_cast<int>(*number);
    const std::string session = session_key(m_meeting.key, m_tag, rank, caller.challenge, parts[2]);
    if (m_meeting.key.source == KeySource::none || parts[3] != signature(session, "join")) {
      caller.connection.send(k_other_key);
      note_key_mismatch(rank, key_source_named(parts[1]));
      return true;
    }
    // A rank that gave up on a slow greeting calls again; a second process with its number is refused.
    SignedConnection& place = m_admissions.members[rank];
    place.receive(k_longest_greeting);
    if (place.is_open()) {
      ++m_admissions.refused;
    } else {
      caller.connection.send(signature(session, "admit"));
      place = SignedConnection(std::move(caller.connection), session, SignedConnection::Side::leader);
    }
    return true;
  }

  void note_key_mismatch(int rank, KeySource source) {
    if (m_admissions.members.contains(rank)) {
      ++m_admissions.refused;
      return;
    }
    const std::string reason = describe_key_mismatch(m_meeting.key.source, rank, source);
    if (m_admissions.key_mismatches.empty()) {
      m_meeting.on_key_mismatch(reason);
    }
    m_admissions.key_mismatches[rank] = reason;
  }

  const Meeting& m_meeting;
  os::Listener m_listener;
  std::string m_tag;
  std::list<Caller> m_callers;
  Admissions m_admissions;
};

std::string await_greeting(os::Connection& connection) {
  for (const auto start = Clock::now();
       connection.is_open() && Clock::now() - start < k_greeting_patience && os::interruption() == 0;) {
    if (auto message = connection.receive(k_longest_greeting)) {
      return *message;
    }
    os::Connection::wait_for_any({&connection}, os::Seconds(connection.is_open() ? 0.1 : 0));
  }
  return "";
}

struct JoinFailure {
  // In rising order of what they tell: a refusal says more than the closed port that follows it.
  enum class Kind { unreachable, refused, other_key };

  Kind kind = Kind::unreachable;
  std::string reason;
};

tl::expected<SignedConnection, JoinFailure> try_to_join(const Meeting& meeting, const std::string& host,
                                                        int port) {
  using Kind = JoinFailure::Kind;
  const auto failure = [](Kind kind, std::string reason) {
    return tl::unexpected(JoinFailure{kind, std::move(reason)});
  };
  auto connection = os::Connection::to(host, port, os::Seconds(2));
  if (!connection) {
    return failure(Kind::unreachable, connection.error().message);
  }
  const std::string greeting = await_greeting(*connection);
  const auto parts = words(greeting);
  if (parts.size() != 4 || parts[0] != k_greeting) {
    return greeting.starts_with("gpuready-")
               ? failure(Kind::refused, "another release of gpuready listens there")
               : failure(Kind::unreachable, "something else listens there");
  }
  const std::string tag = job_tag(meeting.launch, port);
  if (parts[1] != tag) {
    return failure(Kind::refused, "that rank 0 belongs to another job, or listens on another port");
  }
  const int rank = meeting.launch.rank;
  const std::string challenge = new_challenge();
  const std::string session = session_key(meeting.key, tag, rank, parts[3], challenge);
  connection->send(
      fmt::format("{} {} {} {}", rank, name_of(meeting.key.source), challenge, signature(session, "join")));
  const std::string answer = await_greeting(*connection);
  if (answer == k_other_key || meeting.key.source == KeySource::none) {
    return failure(Kind::other_key,
                   describe_key_mismatch(key_source_named(parts[2]), rank, meeting.key.source));
  }
  if (answer != signature(session, "admit")) {
    return failure(Kind::refused, "that rank 0 has this rank already, or did not prove that it has the key");
  }
  return SignedConnection(std::move(*connection), session, SignedConnection::Side::follower);
}

}  // namespace

Result<Admissions> admit_ranks(const Meeting& meeting, const std::string& host) {
  const Launch& launch = meeting.launch;
  os::allow_many_connections();
  const bool local = launch.meets_on_loopback();
  Strings problems;
  for (const int port : launch.ports) {
    auto listener =
        os::Listener::open(port, local ? os::Listener::Reach::loopback : os::Listener::Reach::network);
    if (!listener) {
      problems.push_back(listener.error().message);
      continue;
    }
    const std::string signpost = signpost_path(launch);
    const bool posted = !local && os::make_folders(os::cache_folder()) &&
                        os::write_file(signpost, host, os::FileMode::private_cache);
    Admissions admissions = Doorkeeper(meeting, std::move(*listener), port).admit();
    if (posted) {
      std::remove(signpost.c_str());
    }
    admissions.place = fmt::format("port {} of {}", port, local ? "loopback" : host);
    return admissions;
  }
  return fail("rank 0 cannot listen for the others ({}); name another port with --rendezvous",
              join(problems, "; "));
}

Result<SignedConnection> join_rank_zero(const Meeting& meeting) {
  const Launch& launch = meeting.launch;
  const auto start = Clock::now();
  const auto has_time = [&] { return Clock::now() - start < meeting.timeout && os::interruption() == 0; };
  std::map<std::string, JoinFailure> answers;
  std::optional<std::string> key_mismatch;
  for (os::Seconds pause{0.02}; has_time(); pause = std::min(2 * pause, os::Seconds(0.5))) {
    Strings hosts = launch.meeting_hosts;
    if (const auto posted = os::read_text(signpost_path(launch))) {
      add_once(hosts, *posted);
    }
    for (const int port : launch.ports) {
      for (std::size_t i = 0; i < hosts.size() && has_time(); ++i) {
        auto connection = try_to_join(meeting, hosts[i], port);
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
          meeting.on_key_mismatch(failure.reason);
        }
      }
    }
    if (key_mismatch && meeting.key.source == KeySource::none) {
      break;
    }
    std::this_thread::sleep_for(pause);
  }
  if (key_mismatch) {
    return fail("was not admitted: {}", *key_mismatch);
  }
  const Strings tried = mapped(
      answers, [](const auto& entry) { return fmt::format("{} ({})", entry.first, entry.second.reason); });
  return fail("cannot reach rank 0: {}. If it runs elsewhere, say where with --rendezvous",
              tried.empty() ? "the launcher does not say where it is" : "tried " + format_list(tried));
}

}  // namespace gpuready::selftest
