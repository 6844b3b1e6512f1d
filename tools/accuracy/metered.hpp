#pragma once

// The public runs that have watts, or that were held to a limit or a clock.

#include "runs.hpp"

namespace gemmcast::accuracy {

/// Those of `power/`, as they are. The eager ones with no limit also teach the host's time.
PublicRuns power_lab_runs(const Bench& bench);

struct Metered {
  std::string source{};
  /// Its figures are its slowdown against the highest of its sweep, and its watts.
  MeasuredRun run{};
  /// Empty for a run by itself.
  std::string sweep{};
  double limit_w = 0;
  bool is_highest = true, is_clocked = false, is_at_usual_limit = false;
};

/// All of them: `power_labs`, Zeus's epochs, and those of `serving` that have watts.
std::vector<Metered> metered_runs(const Bench& bench, const PublicRuns& power_labs,
                                  const PublicRuns& serving);

}  // namespace gemmcast::accuracy
