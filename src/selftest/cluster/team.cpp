#include "selftest/cluster/team.h"

namespace gpuready::selftest {
namespace {

// Every other message is JSON.
constexpr std::string_view k_heartbeat = "alive";
constexpr std::string_view k_alarm = "alarm";
constexpr std::size_t k_longest_message = 16U << 20;

std::string describe_loss(const SignedConnection& connection, os::Seconds timeout) {
  if (connection.is_open()) {
    return fmt::format("fell silent for {:g} seconds", timeout.count());
  }
  return connection.saw_wrong_signature() ? "was cut off, because a message was changed on its way"
                                          : "broke off: its process died, or the network failed";
}

}  // namespace

Team::Team(std::map<int, SignedConnection> connections, os::Seconds patience) : m_patience(patience) {
  for (auto& entry : connections) {
    m_members[entry.first] = {std::move(entry.second), std::chrono::steady_clock::now()};
  }
}

void Team::send(int rank, std::string_view message) {
  m_members.at(rank).connection.send(message);
}

void Team::listen_to(Member& member) {
  const auto now = std::chrono::steady_clock::now();
  // What follows a message is left unread until that has been taken, so that alarms keep their place.
  while (!member.message && !member.loss) {
    auto message = member.connection.receive(k_longest_message);
    if (message) {
      member.last_heard = now;
    }
    if (message == k_alarm) {
      // Only rank 0 passes it on. An echo could arrive during the next order.
      m_alarmed |= m_members.contains(0);
      raise_alarm();
    } else if (message && message != k_heartbeat) {
      member.message = std::move(message);
    } else if (!message && member.connection.is_open() && now - member.last_heard < m_patience) {
      return;
    } else if (!message) {
      member.loss = describe_loss(member.connection, m_patience);
      member.connection.close();
      raise_alarm();
    }
  }
}

void Team::tend() {
  const auto now = std::chrono::steady_clock::now();
  if (now - m_last_tended < std::chrono::milliseconds(20)) {
    return;
  }
  const bool beats = now - m_last_beat > std::min(os::Seconds(2), m_patience / 10);
  for (auto& [rank, member] : m_members) {
    if (beats) {
      member.connection.send(k_heartbeat);
    }
    listen_to(member);
  }
  m_last_beat = beats ? now : m_last_beat;
  m_last_tended = std::chrono::steady_clock::now();
}

std::optional<std::string> Team::await(int rank) {
  Member& member = m_members.at(rank);
  for (listen_to(member); !member.message && !member.loss && os::interruption() == 0; listen_to(member)) {
    os::Connection::wait_for_any({&member.connection.transport()}, os::Seconds(0.05));
    tend();
  }
  return std::exchange(member.message, std::nullopt);
}

void Team::see_off() {
  // Closing with a heartbeat unread would reset the connection, and could lose the last message.
  const auto start = std::chrono::steady_clock::now();
  for (auto& [rank, member] : m_members) {
    while (member.connection.is_open() && std::chrono::steady_clock::now() - start < os::Seconds(2)) {
      os::Connection::wait_for_any({&member.connection.transport()}, os::Seconds(0.05));
      member.connection.receive(k_longest_message);
    }
  }
}

void Team::raise_alarm() {
  if (!std::exchange(m_alarmed, true)) {
    for (auto& [rank, member] : m_members) {
      member.connection.send(k_alarm);
    }
  }
}

std::optional<std::string> Team::loss(int rank) const {
  return m_members.at(rank).loss;
}

}  // namespace gpuready::selftest
