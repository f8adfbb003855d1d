#include "selftest/cluster/signed_connection.h"

#include "selftest/cluster/hmac.h"

namespace gpuready::selftest {

SignedConnection::SignedConnection(os::Connection connection, std::string session_key, Side side)
    : m_connection(std::move(connection)), m_session_key(std::move(session_key)), m_side(side) {}

std::string SignedConnection::sign(Side sender, std::uint64_t count, std::string_view message) const {
  return hmac_sha256(m_session_key,
                     fmt::format("{} {} {}", sender == Side::leader ? "leader" : "follower", count, message));
}

void SignedConnection::send(std::string_view message) {
  if (is_open()) {
    m_connection.send(sign(m_side, m_sent++, message).append(message));
  }
}

std::optional<std::string> SignedConnection::receive(std::size_t limit) {
  constexpr std::size_t k_signature_length = 64;
  const auto signed_message = m_connection.receive(limit + k_signature_length);
  if (!signed_message) {
    return std::nullopt;
  }
  std::string message = signed_message->substr(std::min(k_signature_length, signed_message->size()));
  const Side sender = m_side == Side::leader ? Side::follower : Side::leader;
  if (!is_same_signature(signed_message->substr(0, k_signature_length),
                         sign(sender, m_received++, message))) {
    m_saw_wrong_signature = true;
    close();
    return std::nullopt;
  }
  return message;
}

}  // namespace gpuready::selftest
