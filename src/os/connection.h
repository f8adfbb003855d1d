#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/process.h"

namespace gpuready::os {

// A TCP connection that carries whole messages, each prefixed with its length in four bytes. Only the
// functions with a timeout block.
class Connection {
public:
  Connection() = default;
  explicit Connection(Descriptor socket);
  static Result<Connection> connect_to(const std::string& host, int port, Seconds timeout);
  // Returns when one of them, or `listener`, is ready, or after `timeout`.
  static void wait_for_any(const std::vector<const Connection*>& connections, Seconds timeout,
                           int listener = -1);

  bool is_open() const { return static_cast<bool>(m_socket); }
  bool is_sending() const { return is_open() && !m_outgoing.empty(); }
  void close() { m_socket.close(); }

  void send(std::string_view message);
  // Also sends what is still waiting. A message longer than `limit` closes the connection.
  std::optional<std::string> receive(std::size_t limit);

private:
  void flush();

  Descriptor m_socket;
  std::string m_incoming;
  std::string m_outgoing;
};

class Listener {
public:
  enum class Scope { loopback, network };

  static Result<Listener> open(int port, Scope scope);

  // The result is not open if no client is waiting.
  Connection accept() const;
  int number() const { return m_socket.number(); }

private:
  explicit Listener(Descriptor socket) : m_socket(std::move(socket)) {}

  Descriptor m_socket;
};

}  // namespace gpuready::os
