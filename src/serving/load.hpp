#pragma once

// From a plan's load to the requests that are simulated.

#include "simulator/simulator.hpp"

namespace gemmcast {

/// Independent runs, whose requests are pooled.
struct Load {
  enum class Kind : std::uint8_t {
    /// From an empty server to the last answer.
    finite,
    closed_loop,
    steady_rate,
    /// A queue that never empties.
    saturating,
  };

  Kind kind = Kind::finite;
  std::shared_ptr<const Traffic> traffic{};
  std::vector<simulator::Feed> feeds{};
  /// The first of each run, which are not counted.
  std::size_t warm_up_requests = 0;
};

/// For `replicas` that are simulated together, each of which runs about `batch` requests at most.
Load load_of(const Serving& serving, std::size_t replicas, double batch);
Load saturating_load_of(const Serving& serving, std::size_t replicas, double batch);

/// Of the plan's requests, but for their rate.
Traffic::Facts lengths_of(const Serving& serving);

/// With its lengths, and its own rate where the plan has no load.
Serving with_traffic(Serving serving, std::shared_ptr<const Traffic> traffic);

inline constexpr auto kTrafficKinds =
    std::to_array<std::string_view>({"chat", "code", "documents"});
/// Null for another name.
std::shared_ptr<const Traffic> traffic_of_kind(std::string_view name);

}  // namespace gemmcast
