#include "metering.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "statistics.hpp"

namespace gemmcast::measure {
namespace {

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace

bool Conditions::sensors_disagree() const {
  constexpr double kMostDisagreement = 0.05;
  return counted_power_w && polled_power_w &&
         std::abs(*counted_power_w / *polled_power_w - 1) > kMostDisagreement;
}

void MeteringWindow::add(double time_s, const SensorReading& reading) {
  m_readings.emplace_back(time_s, reading);
}

std::optional<double> MeteringWindow::counted_power_w() const {
  if (m_readings.size() < 2) return std::nullopt;
  const auto& [start_s, first] = m_readings.front();
  const auto& [end_s, last] = m_readings.back();
  if (first.counters.size() != last.counters.size()) return std::nullopt;
  double energy_j = 0;
  for (std::size_t index = 0; index < last.counters.size(); ++index) {
    const EnergyCounter& counter = last.counters[index];
    const double gained_j = counter.joules - first.counters[index].joules;
    // One that falls without a range to wrap at was reset, and says nothing of this window.
    if (gained_j < 0 && !counter.range_j) return std::nullopt;
    energy_j += gained_j < 0 ? gained_j + *counter.range_j : gained_j;
  }
  return energy_j > 0 && end_s > start_s ? std::optional(energy_j / (end_s - start_s))
                                         : std::nullopt;
}

Conditions MeteringWindow::conditions() const {
  const auto known = [&](std::optional<double> SensorReading::*member) {
    std::vector<double> values;
    for (const auto& [time_s, reading] : m_readings) {
      if (reading.*member) values.push_back(*(reading.*member));
    }
    return values;
  };
  Conditions conditions;
  if (const auto powers_w = known(&SensorReading::polled_power_w); powers_w.size() > 1)
    conditions.polled_power_w = mean(powers_w);
  conditions.counted_power_w = counted_power_w();
  // Polling lags by a second, which the settling has covered; nothing covers a counter's fault.
  conditions.power_w = conditions.counted_power_w && !conditions.sensors_disagree()
                           ? conditions.counted_power_w
                           : conditions.polled_power_w;
  if (const auto clocks = known(&SensorReading::clock_mhz); !clocks.empty())
    conditions.clock_mhz = median(clocks);
  if (const auto temperatures = known(&SensorReading::temperature_c); !temperatures.empty())
    conditions.temperature_c = *std::max_element(temperatures.begin(), temperatures.end());
  if (const auto limits = known(&SensorReading::power_limit_w); !limits.empty())
    conditions.power_limit_w = limits.back();

  std::set<std::string> reasons;
  for (const auto& [time_s, reading] : m_readings) {
    if (!reading.throttle_reasons) continue;
    reasons.insert(reading.throttle_reasons->begin(), reading.throttle_reasons->end());
    conditions.throttle_reasons.emplace(reasons.begin(), reasons.end());
  }
  return conditions;
}

}  // namespace gemmcast::measure
