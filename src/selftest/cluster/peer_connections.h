#pragma once

#include <map>

#include "selftest/cluster/signed_connection.h"

namespace gpuready::selftest {

// The connections of one rank: from rank 0 to all others, or from another rank to rank 0. Both ends send
// heartbeats while they work, so that a long test can be told apart from a frozen node.
class PeerConnections {
public:
  PeerConnections(std::map<int, SignedConnection> connections, os::Seconds timeout);

  void send(int rank, std::string_view message) { m_peers.at(rank).connection.send(message); }
  // Waits for the next message from `rank`. Nothing if the rank is lost, or the user interrupts.
  std::optional<std::string> receive(int rank);
  // Sends heartbeats and reads what has arrived. Call it often while busy.
  void poll();
  // Waits up to two seconds for the peers to close their connections.
  void wait_for_close();

  // Tells every rank, through rank 0, to abort the current request. Losing a rank does so too.
  void request_abort();
  bool is_abort_requested() const { return m_abort_requested; }
  void clear_abort() { m_abort_requested = false; }

  // Why the connection to `rank` was lost. Nothing if it is alive, or if `rank` is this one.
  std::optional<std::string> loss_reason(int rank) const;

private:
  struct Peer {
    SignedConnection connection;
    std::chrono::steady_clock::time_point last_message_time;
    std::optional<std::string> message;
    std::optional<std::string> loss_reason;
  };

  void read_from(Peer& peer);

  std::map<int, Peer> m_peers;
  os::Seconds m_timeout;
  std::chrono::steady_clock::time_point m_last_poll;
  std::chrono::steady_clock::time_point m_last_heartbeat;
  bool m_abort_requested = false;
};

}  // namespace gpuready::selftest
