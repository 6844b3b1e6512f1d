#pragma once

// A whole job has one clock, as a board's controller is far slower than a kernel.

#include <functional>

#include "gemmcast/job.hpp"

namespace gemmcast::power {

/// Of boards under whole jobs, whatever the software. The values here are where a fit starts.
struct Constants {
  /// What a board draws with its memory at full speed and its cores at their least, over `idle_w`.
  double hbm_rest_share = 1, gddr_rest_share = 1.4;
  /// Of one SM, in each cycle: while its clock runs, and further while it holds a kernel's blocks.
  double awake_nj_per_cycle = 0.075, busy_nj_per_cycle = 0.375;
  /// Of a GEMM's energy for each operation, what is not counted in those.
  double math_share = 0.7;
  /// With the way from the memory to an SM.
  double hbm_pj_per_byte = 70, gddr_pj_per_byte = 105;
  /// As in VoltageCurve.
  double voltage_knee = 0.65, lowest_voltage = 0.76;
  /// The share of the top clock at which the caches just carry the memory's bandwidth.
  double stream_knee = 0.55;
  /// Of the power above rest: a lab's, over a typical lab's.
  double power_gain = 1;
  /// Where 90% of log(measured / predicted) lie.
  Interval log_error{-0.3, 0.3};
};

/// A GPU, with what was asked of it.
struct Board {
  const Device* device = nullptr;
  std::optional<double> limit_w{}, clock_mhz{};
  /// Of the energy above rest: what a user's metered kernels say, over what the built-in ones do.
  double kernel_gain = 1;
};

/// Times over those at the board's own limit and clock: of work that the cores bound, and that
/// memory does.
struct Slowdown {
  double core = 1, stream = 1;

  bool operator==(const Slowdown&) const = default;
  [[nodiscard]] double of(double core_ms, double stream_ms) const {
    return core * core_ms + stream * stream_ms;
  }
};

/// What one GPU does in a span of a job.
struct Activity {
  double span_ms = 0;
  /// The kernels' time, weighed by the share of the SMs that each fills.
  double filled_ms = 0;
  double bytes = 0;
  /// By a GEMM's starting constants.
  double math_mj = 0;
  /// Of all the time, the share that such spans take. In the rest it waits for work.
  double duty = 1;

  [[nodiscard]] Activity scaled(double work) const {
    return {span_ms, work * filled_ms, work * bytes, work * math_mj, duty};
  }
};

struct OperatingPoint {
  Slowdown slowdown{};
  GpuPower power{};
};

/// Finds the clock at which the job's mean power meets the limit.
OperatingPoint operating_point(const Board& board, const Constants& constants,
                               const std::function<Activity(const Slowdown&)>& activity_at);

}  // namespace gemmcast::power
