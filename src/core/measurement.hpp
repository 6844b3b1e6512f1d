#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "gemmcast/query.hpp"

namespace gemmcast {

/// The columns of the paper's own log that its method reads. Only the paper preset uses them.
struct PaperColumns {
  std::array<double, 3> requested_block{};
  std::optional<double> power_after_w{};
};

/// One timed run.
struct Measurement {
  Query query{};
  double runtime_ms = 0;
  std::optional<double> power_w{};
  /// Another job shared the device.
  bool contended = false;
  std::string source{};
  std::optional<PaperColumns> paper{};
  std::shared_ptr<const std::string> file{};
  std::int64_t line = 0;

  // Faults of its method, from the column `x_flags`.
  /// Power is a one-second average, polled during a loop that was shorter for a short kernel.
  bool has_lagging_power = false;
  /// Timed between events around a cache flush, which adds microseconds that a profiler does not
  /// see.
  bool has_flushed_events = false;
  /// The time holds the milliseconds of a process's first launch.
  bool has_first_launch = false;
  /// Replayed from a CUDA graph, so that little of the time can be its lab's own.
  bool is_graph_replay = false;

  /// `file:line`, for messages.
  [[nodiscard]] std::string location() const {
    return (file ? *file : "row") + ":" + std::to_string(line);
  }
};

}  // namespace gemmcast
