#pragma once

// Sends requests through a server's replicas, event by event.

#include "data/traffic.hpp"
#include "replica.hpp"

namespace gemmcast::simulator {

/// Which requests are sent, and when.
struct Feed {
  const Traffic* traffic = nullptr;
  /// From `first` on, `width` of every `period`, as a load balancer deals them out.
  std::size_t first = 0, width = 1, period = 1;
  /// The run ends when so many have finished.
  std::size_t count = 1;
  /// More are sent meanwhile, and the traffic begins again at its end.
  bool is_endless = false;
  /// For each of the traffic's seconds. 0 sends all at once, which only a closed loop can do
  /// endlessly.
  double ms_per_s = 0;
  /// In a closed loop, each sends a request when its last one ends.
  std::optional<std::size_t> clients{};
  /// The front end's, before a scheduler sees a request: for itself, and for each prompt token.
  double request_ms = 0, token_ms = 0;
};

struct Observer {
  std::function<void(const Sequence& sequence, double end_ms)> on_finish{};
  /// At each event. The cache is the last pool's.
  std::function<void(const ServingMoment& moment)> on_step{};
};

/// A request goes through the pools in turn, and each has a tally. Gives the run's time.
double simulate_ms(std::span<const Pool> pools, const Feed& feed, const Observer& observer,
                   std::span<Tally> tallies);

}  // namespace gemmcast::simulator
