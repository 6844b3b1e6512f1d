#pragma once

// A board's watts at a clock, and its clock at a limit: the same for a kernel and for a whole job.

#include <algorithm>
#include <cmath>

#include "gemmcast/device.hpp"

namespace gemmcast::power {

struct Draw {
  /// At the lowest voltage, and the share that the top one adds to it.
  double rest_w = 0, leakage_share = 0;
  /// Both at a voltage of 1.
  double awake_w_per_mhz = 0, core_energy_mj = 0;
  double dram_energy_mj = 0;

  /// The mean, where those energies are spent in each span.
  [[nodiscard]] double power_w(const VoltageCurve& curve, double top_mhz, double clock_mhz,
                               double span_ms) const {
    // Boards allow no more than the top voltage.
    const double past_knee =
        std::clamp((clock_mhz / top_mhz - curve.knee) / (1 - curve.knee), 0.0, 1.0);
    const double rise = past_knee * (1 - curve.bend * (1 - past_knee));
    const double voltage = std::lerp(curve.lowest, curve.top, rise);
    const double spans_per_ms = 1 / span_ms;
    return rest_w * (1 + leakage_share * rise) + dram_energy_mj * spans_per_ms +
           voltage * voltage * (core_energy_mj * spans_per_ms + awake_w_per_mhz * clock_mhz);
  }
};

struct ClockedPower {
  double clock_mhz = 0, power_w = 0;
};

/// The highest clock between the two at which the power is within the limit; or else the lowest.
double clock_within(double limit_w, ClockedPower low, ClockedPower high, const auto& power_w_at) {
  if (high.power_w <= limit_w) return high.clock_mhz;
  if (low.power_w >= limit_w) return low.clock_mhz;
  // False position, with the Illinois halving.
  double low_excess_w = low.power_w - limit_w, high_excess_w = high.power_w - limit_w;
  double clock_mhz = high.clock_mhz;
  int last_side = 0;
  for (int step = 0; step < 40; ++step) {
    clock_mhz = (low.clock_mhz * high_excess_w - high.clock_mhz * low_excess_w) /
                (high_excess_w - low_excess_w);
    const double excess_w = power_w_at(clock_mhz) - limit_w;
    if (std::abs(excess_w) < 1e-5 * limit_w) break;
    const int side = excess_w > 0 ? 1 : -1;
    (side > 0 ? high : low).clock_mhz = clock_mhz;
    (side > 0 ? high_excess_w : low_excess_w) = excess_w;
    if (side == last_side) (side > 0 ? low_excess_w : high_excess_w) /= 2;
    last_side = side;
  }
  return clock_mhz;
}

}  // namespace gemmcast::power
