#include "os/connection.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

namespace gpuready::os {
namespace {

constexpr std::size_t k_length_bytes = 4;

Descriptor open_socket(int family) {
  return Descriptor(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void set_socket_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.number(), level, name, &value, sizeof(value));
}

int whole_milliseconds(Seconds time) {
  return static_cast<int>(time.count() * 1000);
}

// The reason for a failure is left in errno.
Descriptor connect_socket(const addrinfo& address, Seconds timeout) {
  Descriptor socket = open_socket(address.ai_family);
  if (!socket ||
      (connect(socket.number(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS)) {
    return {};
  }
  pollfd waiting{socket.number(), POLLOUT, 0};
  int error = ETIMEDOUT;
  socklen_t size = sizeof(error);
  if (poll(&waiting, 1, whole_milliseconds(timeout)) > 0) {
    getsockopt(socket.number(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  errno = error;
  return error == 0 ? std::move(socket) : Descriptor();
}

template <typename Address>
bool start_listening(const Descriptor& socket, const Address& address) {
  set_socket_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  return bind(socket.number(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 &&
         listen(socket.number(), SOMAXCONN) == 0;
}

}  // namespace

Connection::Connection(Descriptor socket) : m_socket(std::move(socket)) {
  set_socket_option(m_socket, IPPROTO_TCP, TCP_NODELAY, 1);
}

Result<Connection> Connection::connect_to(const std::string& host, int port, Seconds timeout) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found); error != 0) {
    return fail(Error{gai_strerror(error)});
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, freeaddrinfo);
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    if (Descriptor socket = connect_socket(*address, timeout)) {
      return Connection(std::move(socket));
    }
  }
  return system_failure();
}

void Connection::wait_for_any(const std::vector<const Connection*>& connections, Seconds timeout,
                              int listener) {
  std::vector<pollfd> sockets{{listener, POLLIN, 0}};
  for (const Connection* connection : connections) {
    const auto events = static_cast<short>(connection->is_sending() ? POLLIN | POLLOUT : POLLIN);
    sockets.push_back({connection->m_socket.number(), events, 0});
  }
  poll(sockets.data(), sockets.size(), whole_milliseconds(timeout));
}

void Connection::send(std::string_view message) {
  if (is_open()) {
    const std::uint32_t length = htonl(static_cast<std::uint32_t>(message.size()));
    m_outgoing.append(reinterpret_cast<const char*>(&length), k_length_bytes).append(message);
    flush();
  }
}

void Connection::flush() {
  if (is_sending()) {
    const ssize_t count = ::send(m_socket.number(), m_outgoing.data(), m_outgoing.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      m_outgoing.erase(0, count);
    } else if (errno != EAGAIN && errno != EINTR) {
      // The socket stays open, so that the peer's last messages can still be read.
      m_outgoing.clear();
    }
  }
}

std::optional<std::string> Connection::receive(std::size_t limit) {
  flush();
  while (is_open()) {
    if (m_incoming.size() >= k_length_bytes) {
      std::uint32_t length = 0;
      std::memcpy(&length, m_incoming.data(), k_length_bytes);
      length = ntohl(length);
      if (length > limit) {
        close();
        break;
      }
      if (m_incoming.size() >= k_length_bytes + length) {
        std::string message = m_incoming.substr(k_length_bytes, length);
        m_incoming.erase(0, k_length_bytes + length);
        return message;
      }
    }
    std::array<char, 16384> buffer;
    const ssize_t count = recv(m_socket.number(), buffer.data(), buffer.size(), 0);
    if (count > 0) {
      m_incoming.append(buffer.data(), count);
    } else if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      break;
    } else {
      close();
    }
  }
  return std::nullopt;
}

Result<Listener> Listener::open(int port, Scope scope) {
  const std::uint16_t number = htons(static_cast<std::uint16_t>(port));
  Descriptor socket = scope == Scope::network ? open_socket(AF_INET6) : Descriptor();
  bool listening = false;
  if (socket) {
    set_socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    listening = start_listening(socket, sockaddr_in6{.sin6_family = AF_INET6, .sin6_port = number});
  }
  if (!listening) {
    socket = open_socket(AF_INET);
    const in_addr address{htonl(scope == Scope::network ? INADDR_ANY : INADDR_LOOPBACK)};
    listening = start_listening(socket, sockaddr_in{AF_INET, number, address});
  }
  if (!listening) {
    return fail("port {port}: {reason}", port, system_error_text());
  }
  return Listener(std::move(socket));
}

Connection Listener::accept() const {
  return Connection(Descriptor(accept4(m_socket.number(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)));
}

}  // namespace gpuready::os
