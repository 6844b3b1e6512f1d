#include "power_settings.hpp"

#include <algorithm>
#include <cmath>

#include "gemmcast/error.hpp"

namespace gemmcast::tune {

std::vector<double> usual_settings(const Query& query, Knob knob) {
  const Device& device = *query.device;
  const bool is_limit = knob == Knob::power_limit;
  const double top = is_limit ? device.tdp_w : device.boost_mhz;
  const double least = std::max(0.4 * top, is_limit ? device.min_power_limit_w : 100);
  const double step = !is_limit   ? 75
                      : top > 800 ? 50
                      : top > 240 ? 25
                      : top > 100 ? 10
                      : top > 30  ? 5
                                  : 1;
  std::vector<double> values{top, is_limit ? query.limit_w() : query.clock_mhz()};
  if (is_limit) values.push_back(device.max_power_limit_w);
  // A device file may claim any figure, so the count is bounded.
  for (int count = 1; count <= 64; ++count) {
    const double value = (std::ceil(top / step) - count) * step;
    if (value >= least) values.push_back(value);
  }
  std::sort(values.rbegin(), values.rend());
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

std::vector<Setting> sweep_settings(Predictor& predictor, const Query& query, Knob knob,
                                    std::span<const double> values, double most_slowdown) {
  if (query.device->is_cpu())
    throw InputError(query.device->name +
                     " is a CPU, whose power limit and clock are not modelled");
  const Prediction given = predictor.predict(query);
  std::vector<Setting> settings;
  std::optional<std::size_t> best;
  for (const double value : values) {
    Setting& setting = settings.emplace_back(Setting{query});
    (knob == Knob::power_limit ? setting.query.power_limit_w : setting.query.sm_clock_mhz) = value;
    setting.prediction = predictor.predict(setting.query);
    if (!given.energy_j || !setting.prediction.energy_j)
      throw InputError("this model gives no energy");
    setting.time_ratio = setting.prediction.runtime_ms / given.runtime_ms;
    setting.energy_ratio = *setting.prediction.energy_j / *given.energy_j;
    // A setting that saves nothing is not worth making.
    if (setting.time_ratio <= 1 + most_slowdown + 1e-9 &&
        (!best || setting.energy_ratio < settings[*best].energy_ratio - 1e-4))
      best = settings.size() - 1;
  }
  if (best) settings[*best].is_best = true;
  return settings;
}

}  // namespace gemmcast::tune
