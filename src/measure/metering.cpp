#include "metering.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "statistics.hpp"

namespace gemmcast::measure {
namespace {

constexpr double kLeastPollGapS = 0.05;
// Three of NVML's steps. A counter that has not moved by then is stuck.
constexpr double kLongestStepS = 0.3;

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace

bool Conditions::sensors_disagree() const {
  constexpr double kMostDisagreement = 0.05;
  return counted_power_w && polled_power_w &&
         std::abs(*counted_power_w / *polled_power_w - 1) > kMostDisagreement;
}

Conditions conditions_of(const std::vector<SensorReading>& readings) {
  const auto known = [&](std::optional<double> SensorReading::*member) {
    std::vector<double> values;
    for (const SensorReading& reading : readings) {
      if (reading.*member) values.push_back(*(reading.*member));
    }
    return values;
  };
  Conditions conditions;
  if (const auto powers_w = known(&SensorReading::polled_power_w); powers_w.size() > 1)
    conditions.polled_power_w = mean(powers_w);
  if (const auto clocks = known(&SensorReading::clock_mhz); !clocks.empty())
    conditions.clock_mhz = median(clocks);
  if (const auto temperatures = known(&SensorReading::temperature_c); !temperatures.empty())
    conditions.temperature_c = *std::max_element(temperatures.begin(), temperatures.end());
  if (const auto limits = known(&SensorReading::power_limit_w); !limits.empty())
    conditions.power_limit_w = limits.back();

  std::set<std::string> reasons;
  for (const SensorReading& reading : readings) {
    if (!reading.throttle_reasons) continue;
    reasons.insert(reading.throttle_reasons->begin(), reading.throttle_reasons->end());
    conditions.throttle_reasons.emplace(reasons.begin(), reasons.end());
  }
  return conditions;
}

void MeteringWindow::seek(Step& step, const std::function<bool()>& is_device_busy) {
  do {
    std::vector<EnergyCounter> counters = m_meter.counters();
    step.time_s = m_clock.now_s();
    const bool has_stepped = step.sought_since_s && counters != step.counters;
    step.sought_since_s = step.sought_since_s.value_or(step.time_s);
    step.is_found =
        has_stepped || counters.empty() || step.time_s - *step.sought_since_s > kLongestStepS;
    step.counters = std::move(counters);
  } while (!step.is_found && is_device_busy());
}

void MeteringWindow::watch(const std::function<bool()>& is_device_busy) {
  if (!m_start.is_found) {
    seek(m_start, is_device_busy);
  } else if (m_clock.now_s() - m_start.time_s >= m_least_duration_s) {
    seek(m_end, is_device_busy);
  }
  const double now_s = m_clock.now_s();
  if (m_last_poll_s && now_s - *m_last_poll_s < kLeastPollGapS) return;
  m_last_poll_s = now_s;
  m_readings.push_back(m_meter.poll());
}

std::optional<double> MeteringWindow::counted_power_w() const {
  if (m_start.counters.size() != m_end.counters.size()) return std::nullopt;
  double energy_j = 0;
  for (std::size_t index = 0; index < m_end.counters.size(); ++index) {
    const EnergyCounter& counter = m_end.counters[index];
    const double gained_j = counter.joules - m_start.counters[index].joules;
    // One that falls without a range to wrap at was reset, and says nothing of this window.
    if (gained_j < 0 && !counter.range_j) return std::nullopt;
    energy_j += gained_j < 0 ? gained_j + *counter.range_j : gained_j;
  }
  return energy_j > 0 ? std::optional(energy_j / (m_end.time_s - m_start.time_s)) : std::nullopt;
}

Conditions MeteringWindow::conditions() const {
  Conditions conditions = conditions_of(m_readings);
  conditions.counted_power_w = counted_power_w();
  // Polling lags by a second, which the settling has covered; nothing covers a counter's fault.
  conditions.power_w = conditions.counted_power_w && !conditions.sensors_disagree()
                           ? conditions.counted_power_w
                           : conditions.polled_power_w;
  return conditions;
}

}  // namespace gemmcast::measure
