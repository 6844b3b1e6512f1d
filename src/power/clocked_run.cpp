#include "clocked_run.hpp"

#include <algorithm>
#include <cmath>

namespace gemmcast::physics {
namespace {

/// From 0 at the lowest voltage to 1 at the top one. Boards allow no more than that.
double voltage_rise(const Architecture& chip, double clock_mhz) {
  const VoltageCurve& curve = chip.voltage;
  const double past_knee =
      std::clamp((clock_mhz / chip.top_clock_mhz - curve.knee) / (1 - curve.knee), 0.0, 1.0);
  return past_knee * (1 - curve.bend * (1 - past_knee));
}

}  // namespace

double ClockedRun::fed_ms(double clock_mhz) const {
  const double longer = std::max(core_ms(clock_mhz), dram_ms);
  const double shorter = std::min(core_ms(clock_mhz), dram_ms);
  // The closer the two are, the more of the shorter shows. The sum rises with each of them.
  return fixed_ms + longer + exposed_share * shorter * shorter / longer;
}

double ClockedRun::runtime_ms(double clock_mhz) const {
  const double device_ms = fed_ms(clock_mhz);
  // The host runs ahead of the device, and the slower sets the pace.
  const double ratio = dispatch_ms / device_ms;
  return device_ms * std::sqrt(std::sqrt(1 + ratio * ratio * ratio * ratio));
}

double ClockedRun::power_w(double clock_mhz) const {
  const Architecture& chip = device->architecture;
  const double rise = voltage_rise(chip, clock_mhz);
  const double voltage = std::lerp(chip.voltage.lowest, chip.voltage.top, rise);
  const double runs_per_ms = 1 / runtime_ms(clock_mhz);
  return device->idle_w * (1 + leakage_share * rise) + dram_energy_mj * runs_per_ms +
         voltage * voltage * (core_energy_mj * runs_per_ms + awake_w_per_mhz * clock_mhz);
}

double ClockedRun::clock_within(double limit_w, double requested_mhz) const {
  double high_mhz = requested_mhz;
  double high_excess_w = power_w(high_mhz) - limit_w;
  if (high_excess_w <= 0) return high_mhz;
  // False position, with the Illinois halving. A stopped clock draws the idle power.
  double low_mhz = 0;
  double low_excess_w = device->idle_w - limit_w;
  double clock_mhz = high_mhz;
  int last_side = 0;
  for (int step = 0; step < 40; ++step) {
    clock_mhz =
        (low_mhz * high_excess_w - high_mhz * low_excess_w) / (high_excess_w - low_excess_w);
    const double excess_w = power_w(clock_mhz) - limit_w;
    if (std::abs(excess_w) < 1e-5 * limit_w) break;
    const int side = excess_w > 0 ? 1 : -1;
    (side > 0 ? high_mhz : low_mhz) = clock_mhz;
    (side > 0 ? high_excess_w : low_excess_w) = excess_w;
    if (side == last_side) (side > 0 ? low_excess_w : high_excess_w) /= 2;
    last_side = side;
  }
  return clock_mhz;
}

}  // namespace gemmcast::physics
