#pragma once

#include "load.hpp"
#include "simulator/histogram.hpp"

namespace gemmcast {

/// What came of all the runs of a load.
struct Replay {
  simulator::Histogram ttft{}, tpot{};
  /// Those that were counted, and those of them that were within the targets.
  double requests = 0, met_requests = 0;
  /// For each replica of the last pool. 0 under a steady rate, where it is that rate.
  double requests_per_s = 0;
  /// Of the runs together.
  double time_ms = 0;
  /// By pool.
  std::vector<simulator::Tally> tallies{};
};

/// `front_end` has the overheads of the server's front end, or is null where it has none.
Replay replay(std::span<const simulator::Pool> pools, const Load& load, const Overheads* front_end,
              const Targets& targets = {});

/// Of the load's first run, in spans of equal length.
std::vector<ServingMoment> timeline_of(std::span<const simulator::Pool> pools, const Load& load,
                                       const Overheads* front_end);

}  // namespace gemmcast
