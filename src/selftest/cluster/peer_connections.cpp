#include "selftest/cluster/peer_connections.h"

namespace gpuready::selftest {
namespace {

// Every other message is JSON.
constexpr std::string_view k_heartbeat = "alive";
constexpr std::string_view k_abort = "alarm";
constexpr std::size_t k_max_message_bytes = 16U << 20;

std::string describe_loss(const SignedConnection& connection, os::Seconds timeout) {
  if (connection.is_open()) {
    return tr("it fell silent for {seconds:g} seconds", timeout.count());
  }
  return connection.saw_wrong_signature()
             ? tr("it was disconnected, because a message was changed on its way")
             : tr("the connection broke off, because the process died or the network failed");
}

}  // namespace

PeerConnections::PeerConnections(std::map<int, SignedConnection> connections, os::Seconds timeout)
    : m_timeout(timeout) {
  for (auto& entry : connections) {
    m_peers[entry.first] = {std::move(entry.second), std::chrono::steady_clock::now()};
  }
}

void PeerConnections::read_from(Peer& peer) {
  const auto now = std::chrono::steady_clock::now();
  // Stop reading at a message until it has been taken, so that a later abort is not seen before it.
  while (!peer.message && !peer.loss_reason) {
    auto message = peer.connection.receive(k_max_message_bytes);
    if (message) {
      peer.last_message_time = now;
    }
    if (message == k_abort) {
      // Only rank 0 forwards an abort. An echo from another rank could arrive during the next request.
      m_abort_requested |= m_peers.contains(0);
      request_abort();
    } else if (message && message != k_heartbeat) {
      peer.message = std::move(message);
    } else if (!message && peer.connection.is_open() && now - peer.last_message_time < m_timeout) {
      return;
    } else if (!message) {
      peer.loss_reason = describe_loss(peer.connection, m_timeout);
      peer.connection.close();
      request_abort();
    }
  }
}

void PeerConnections::poll() {
  const auto now = std::chrono::steady_clock::now();
  if (now - m_last_poll < std::chrono::milliseconds(20)) {
    return;
  }
  const bool heartbeat_due = now - m_last_heartbeat > std::min(os::Seconds(2), m_timeout / 10);
  for (auto& [rank, peer] : m_peers) {
    if (heartbeat_due) {
      peer.connection.send(k_heartbeat);
    }
    read_from(peer);
  }
  if (heartbeat_due) {
    m_last_heartbeat = now;
  }
  m_last_poll = std::chrono::steady_clock::now();
}

std::optional<std::string> PeerConnections::receive(int rank) {
  Peer& peer = m_peers.at(rank);
  for (read_from(peer); !peer.message && !peer.loss_reason && os::interruption() == 0; read_from(peer)) {
    os::Connection::wait_for_any({&peer.connection.transport()}, os::Seconds(0.05));
    poll();
  }
  return std::exchange(peer.message, std::nullopt);
}

void PeerConnections::wait_for_close() {
  // Closing with a heartbeat unread would reset the connection, and could lose the last message.
  const auto start = std::chrono::steady_clock::now();
  for (auto& [rank, peer] : m_peers) {
    while (peer.connection.is_open() && std::chrono::steady_clock::now() - start < os::Seconds(2)) {
      os::Connection::wait_for_any({&peer.connection.transport()}, os::Seconds(0.05));
      peer.connection.receive(k_max_message_bytes);
    }
  }
}

void PeerConnections::request_abort() {
  if (!std::exchange(m_abort_requested, true)) {
    for (auto& [rank, peer] : m_peers) {
      peer.connection.send(k_abort);
    }
  }
}

std::optional<std::string> PeerConnections::loss_reason(int rank) const {
  return m_peers.contains(rank) ? m_peers.at(rank).loss_reason : std::nullopt;
}

}  // namespace gpuready::selftest
