#pragma once

#include <functional>
#include <vector>

#include "protocol.hpp"

namespace gemmcast::measure {

/// The clock, temperature and limits that some readings show. Power needs at least two.
Conditions conditions_of(const std::vector<SensorReading>& readings);

/// Meters a device that is kept at work.
///
/// NVML's energy counter steps about every 100 ms, so at an arbitrary moment it is up to a step
/// behind. The window therefore opens and closes just as the counter steps.
class MeteringWindow {
 public:
  MeteringWindow(EnergyMeter& meter, Clock& clock, double least_duration_s)
      : m_meter(meter), m_clock(clock), m_least_duration_s(least_duration_s) {}

  /// Call it once in each batch of launches, until the window is closed. It waits for a step only
  /// while `is_device_busy`, as an idle device would lower the power.
  void watch(const std::function<bool()>& is_device_busy);
  [[nodiscard]] bool is_closed() const { return m_end.is_found; }
  [[nodiscard]] Conditions conditions() const;

 private:
  /// The first reading of the counters that differs from the one before it.
  struct Step {
    std::optional<double> sought_since_s;
    bool is_found = false;
    double time_s = 0;
    std::vector<EnergyCounter> counters;
  };

  void seek(Step& step, const std::function<bool()>& is_device_busy);
  [[nodiscard]] std::optional<double> counted_power_w() const;

  EnergyMeter& m_meter;
  Clock& m_clock;
  double m_least_duration_s;
  Step m_start;
  Step m_end;
  std::optional<double> m_last_poll_s;
  std::vector<SensorReading> m_readings;
};

}  // namespace gemmcast::measure
