#pragma once

#include <vector>

#include "gemmcast/measure/protocol.hpp"

namespace gemmcast::measure {

/// Turns the readings of one window into power, clock and temperature.
class MeteringWindow {
 public:
  void add(double time_s, const SensorReading& reading);
  /// Power is empty unless at least two readings span the window. Only the counters of the first
  /// and the last are used.
  [[nodiscard]] Conditions conditions() const;

 private:
  [[nodiscard]] std::optional<double> counted_power_w() const;

  std::vector<std::pair<double, SensorReading>> m_readings;
};

}  // namespace gemmcast::measure
