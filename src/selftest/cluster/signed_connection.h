#pragma once

#include <cstdint>

#include "os/connection.h"

namespace gpuready::selftest {

// Each message starts with HMAC(session key, SENDER " " COUNT " " message). So someone who relays the traffic
// cannot add, change, replay or reflect a message. The traffic is not encrypted.
class SignedConnection {
public:
  enum class Side { leader, follower };

  SignedConnection() = default;
  SignedConnection(os::Connection connection, std::string session_key, Side side);

  const os::Connection& transport() const { return m_connection; }
  bool is_open() const { return m_connection.is_open(); }
  void close() { m_connection.close(); }

  void send(std::string_view message);
  // A message that is longer than `limit`, or has a wrong signature, closes the connection.
  std::optional<std::string> receive(std::size_t limit);
  bool saw_wrong_signature() const { return m_saw_wrong_signature; }

private:
  std::string sign(Side sender, std::uint64_t count, std::string_view message) const;

  os::Connection m_connection;
  std::string m_session_key;
  Side m_side = Side::leader;
  std::uint64_t m_sent = 0;
  std::uint64_t m_received = 0;
  bool m_saw_wrong_signature = false;
};

}  // namespace gpuready::selftest
