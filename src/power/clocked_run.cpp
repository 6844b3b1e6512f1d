#include "clocked_run.hpp"

namespace gemmcast::power {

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
  return draw.power_w(chip.voltage, chip.top_clock_mhz, clock_mhz, runtime_ms(clock_mhz));
}

double ClockedRun::clock_within(double limit_w, double requested_mhz) const {
  return power::clock_within(limit_w, {0, draw.rest_w}, {requested_mhz, power_w(requested_mhz)},
                             [this](double clock_mhz) { return power_w(clock_mhz); });
}

}  // namespace gemmcast::power
