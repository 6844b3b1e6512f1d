#pragma once

#include "draw.hpp"

namespace gemmcast::power {

/// One run of a kernel, as far as its time and power depend on the core clock.
struct ClockedRun {
  const Device* device = nullptr;
  double fixed_ms = 0;
  double core_cycles = 0;
  double dram_ms = 0;
  double exposed_share = 0;
  double dispatch_ms = 0;
  Draw draw{};

  [[nodiscard]] double core_ms(double clock_mhz) const { return core_cycles / (clock_mhz * 1e3); }
  /// If the host kept the device fed.
  [[nodiscard]] double fed_ms(double clock_mhz) const;
  [[nodiscard]] double runtime_ms(double clock_mhz) const;
  [[nodiscard]] double power_w(double clock_mhz) const;
  /// The highest clock, up to the one requested, at which the power is within the limit.
  [[nodiscard]] double clock_within(double limit_w, double requested_mhz) const;
};

}  // namespace gemmcast::power
