#pragma once

#include <map>

#include "selftest/cluster/signed_connection.h"

namespace gpuready::selftest {

// The connections of one rank: rank 0's to all the others, or another's to rank 0. Both ends send a heartbeat
// while they work, so a long test is never taken for a dead node, nor a frozen node waited for without end.
class Team {
public:
  Team(std::map<int, SignedConnection> connections, os::Seconds patience);

  void send(int rank, std::string_view message);
  // The next message from `rank`. Nothing if it is lost, or the user interrupts.
  std::optional<std::string> await(int rank);
  // Keeps the connections alive. Call it often while busy.
  void tend();
  // Waits, for a moment at most, until the others have hung up.
  void see_off();

  // Tells every rank, through rank 0, that what they are doing together has failed. So does a rank's loss.
  void raise_alarm();
  bool is_alarmed() const { return m_alarmed; }
  void clear_alarm() { m_alarmed = false; }

  // Why a rank can no longer be heard, if so.
  std::optional<std::string> loss(int rank) const;

private:
  struct Member {
    SignedConnection connection;
    std::chrono::steady_clock::time_point last_heard;
    std::optional<std::string> message;
    std::optional<std::string> loss;
  };

  void listen_to(Member& member);

  std::map<int, Member> m_members;
  os::Seconds m_patience;
  std::chrono::steady_clock::time_point m_last_tended;
  std::chrono::steady_clock::time_point m_last_beat;
  bool m_alarmed = false;
};

}  // namespace gpuready::selftest
