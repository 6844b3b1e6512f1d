#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace gemmcast::measure {

class Clock {
 public:
  virtual ~Clock() = default;
  /// Since any fixed moment.
  virtual double now_s() = 0;
};

class SteadyClock final : public Clock {
 public:
  double now_s() override {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - m_start).count();
  }

 private:
  std::chrono::steady_clock::time_point m_start = std::chrono::steady_clock::now();
};

/// Energy since some moment in the past.
struct EnergyCounter {
  double joules = 0;
  /// Where it starts again from 0. Empty for one that never does.
  std::optional<double> range_j{};

  bool operator==(const EnergyCounter&) const = default;
};

/// What a sensor cannot give is empty.
struct SensorReading {
  /// May be an average over the last second.
  std::optional<double> polled_power_w{};
  std::optional<double> clock_mhz{};
  std::optional<double> temperature_c{};
  std::optional<double> power_limit_w{};
  /// Such as `power-cap`; no entries when nothing holds the clock down.
  std::optional<std::vector<std::string>> throttle_reasons{};
};

/// Reads a device's sensors. It never changes a clock or a limit.
class EnergyMeter {
 public:
  virtual ~EnergyMeter() = default;
  /// The device's energy is their sum. Empty where it has none.
  virtual std::vector<EnergyCounter> counters() = 0;
  virtual SensorReading poll() = 0;
  /// Why there is no power or energy to read. Empty when there is.
  [[nodiscard]] virtual std::string absence() const = 0;
};

}  // namespace gemmcast::measure
