#pragma once

#include <httplib.h>

namespace gemmcast::http {

/// A server in which no connection can hold a thread for long, or fill the memory. The library's
/// own limits are for one read, and for a header once it is whole.
class BoundedServer final : public httplib::Server {
 public:
  static constexpr std::size_t kMostBodyBytes = 1U << 20U;

  BoundedServer();

  /// After binding. The library's queue of five would make a burst of clients wait for seconds.
  void lengthen_queue();

 private:
  bool process_and_close_socket(socket_t socket) override;
};

}  // namespace gemmcast::http
