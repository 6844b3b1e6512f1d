#include "connections.hpp"

#include <poll.h>

#include <chrono>
#include <utility>

namespace gemmcast::http {
namespace {

using Clock = std::chrono::steady_clock;

/// It reads one request, and writes one reply, each in a limited time.
class Connection final : public httplib::Stream {
 public:
  explicit Connection(socket_t socket) : m_socket(socket) {}

  [[nodiscard]] bool is_readable() const override { return is_ready(POLLIN); }
  [[nodiscard]] bool is_writable() const override { return true; }

  ssize_t read(char* bytes, std::size_t size) override {
    if (m_bytes_left == 0 || !is_readable()) return -1;
    const ssize_t count = recv(m_socket, bytes, std::min(size, m_bytes_left), 0);
    if (count > 0) m_bytes_left -= static_cast<std::size_t>(count);
    return count;
  }

  ssize_t write(const char* bytes, std::size_t size) override {
    if (!std::exchange(m_is_replying, true)) m_deadline = Clock::now() + kPatience;
    return is_ready(POLLOUT) ? send(m_socket, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT) : -1;
  }

  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  [[nodiscard]] socket_t socket() const override { return m_socket; }

  void allow_body() { m_bytes_left = BoundedServer::kMostBodyBytes; }

 private:
  static constexpr std::chrono::seconds kPatience{5};

  [[nodiscard]] bool is_ready(std::int16_t event) const {
    const auto left =
        std::chrono::duration_cast<std::chrono::milliseconds>(m_deadline - Clock::now());
    pollfd wanted{m_socket, event, 0};
    return left.count() > 0 && poll(&wanted, 1, static_cast<int>(left.count())) == 1;
  }

  socket_t m_socket;
  Clock::time_point m_deadline = Clock::now() + kPatience;
  std::size_t m_bytes_left = 1U << 16U;
  bool m_is_replying = false;
};

}  // namespace

BoundedServer::BoundedServer() {
  // A thread that waits for a slow client costs next to nothing.
  constexpr std::size_t kThreads = 128;
  new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  set_payload_max_length(kMostBodyBytes);
}

void BoundedServer::lengthen_queue() { ::listen(svr_sock_, SOMAXCONN); }

bool BoundedServer::process_and_close_socket(socket_t socket) {
  Connection connection(socket);
  bool is_closed = false;
  const bool is_served = process_request(connection, true, is_closed,
                                         [&](httplib::Request&) { connection.allow_body(); });
  shutdown(socket, SHUT_RDWR);
  close(socket);
  return is_served;
}

}  // namespace gemmcast::http
