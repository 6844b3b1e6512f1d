#include "advice.hpp"

#include <cmath>

namespace gemmcast::power {

std::vector<double> round_settings(double lowest, double highest, double step,
                                   std::vector<double> given) {
  // A device file may claim any figure, so the count is bounded.
  for (int count = 1; count <= 64; ++count) {
    const double value = (std::ceil(highest / step) - count) * step;
    if (value >= lowest) given.push_back(value);
  }
  given.push_back(highest);
  std::ranges::sort(given, std::greater());
  given.erase(std::unique(given.begin(), given.end()), given.end());
  return given;
}

double limit_step_w(const Device& device) {
  const double own_w = device.tdp_w;
  return own_w > 800 ? 50 : own_w > 240 ? 25 : own_w > 100 ? 10 : own_w > 30 ? 5 : 1;
}

std::vector<double> accepted_limits_w(const Device& device, double asked_w) {
  return round_settings(device.min_power_limit_w, device.max_power_limit_w, limit_step_w(device),
                        {device.min_power_limit_w, device.tdp_w, asked_w});
}

double foretold_change(const Outcome& asked, const Outcome& other, double host_w) {
  const auto is_at_limit = [](const Outcome& one) { return one.gpu_power_w > 0.96 * one.limit_w; };
  return std::abs(std::log(is_at_limit(asked) && is_at_limit(other)
                               ? other.gpu_time / asked.gpu_time
                               : (other.gpu_power_w + host_w) / (asked.gpu_power_w + host_w)));
}

std::vector<Tradeoff> tradeoffs_of(const Outcome& asked, std::span<const Outcome> others,
                                   const Terms& terms) {
  // Two runs of one job differ by about this much.
  constexpr double kNoise = 0.01;
  const double most_time_ratio = 1 + terms.most_slowdown_pct.value_or(kUsualSlowdownPct) / 100;
  const double host_w = terms.host_w.value_or(0);
  std::vector<Tradeoff> all;
  std::optional<std::size_t> least, best;
  for (const Outcome& one : others) {
    const double gpu_time_ratio = one.gpu_time / asked.gpu_time;
    const double power_ratio = (one.gpu_power_w + host_w) / (asked.gpu_power_w + host_w);
    const bool is_asked = one.setting == asked.setting;
    const double error =
        is_asked ? 0 : kNoise + terms.saving_error * foretold_change(asked, one, host_w);
    const Tradeoff& tradeoff = all.emplace_back(
        Tradeoff{std::max(gpu_time_ratio, one.latency / asked.latency),
                 gpu_time_ratio * power_ratio, gpu_time_ratio * power_ratio * std::exp(error)});
    if (!is_asked && !(one.meets_goal && tradeoff.most_energy_ratio < 1)) continue;
    const auto keep_if_less = [&](std::optional<std::size_t>& kept) {
      // On a flat optimum, the quicker setting stays.
      if (!kept || tradeoff.energy_ratio < (1 - kNoise) * all[*kept].energy_ratio)
        kept = all.size() - 1;
    };
    keep_if_less(least);
    if (tradeoff.time_ratio <= most_time_ratio + 1e-9) keep_if_less(best);
  }
  if (least) all[*least].is_least_energy = true;
  if (best) all[*best].is_best = true;
  return all;
}

}  // namespace gemmcast::power
