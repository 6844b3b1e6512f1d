#include "power_settings.hpp"

#include "gemmcast/error.hpp"
#include "power/advice.hpp"
#include "store/built_in.hpp"

namespace gemmcast::tune {

std::vector<double> usual_settings(const Query& query, Knob knob) {
  const Device& device = *query.device;
  if (knob == Knob::power_limit)
    return power::round_settings(std::max(0.4 * device.tdp_w, device.min_power_limit_w),
                                 device.tdp_w, power::limit_step_w(device),
                                 {query.limit_w(), device.max_power_limit_w});
  return power::round_settings(std::max(0.4 * device.boost_mhz, 100.0), device.boost_mhz, 75,
                               {query.clock_mhz()});
}

std::vector<Setting> sweep_settings(Predictor& predictor, const Query& query, Knob knob,
                                    std::span<const double> values,
                                    std::optional<double> most_slowdown_pct) {
  if (query.device->is_cpu())
    throw InputError(query.device->name +
                     " is a CPU, whose power limit and clock are not modelled");
  const bool is_limit = knob == Knob::power_limit;
  const auto outcome_of = [&](const Setting& one) {
    if (!one.prediction.power_w) throw InputError("this model gives no energy");
    return power::Outcome{
        .setting = is_limit ? one.query.limit_w() : one.query.clock_mhz(),
        .limit_w = one.query.limit_w(),
        .gpu_time = one.prediction.runtime_ms,
        .gpu_power_w = *one.prediction.power_w,
        .meets_goal = !is_limit || query.device->accepts_limit(one.query.limit_w())};
  };
  std::vector<Setting> settings;
  std::vector<power::Outcome> outcomes;
  for (const double value : values) {
    Setting& setting = settings.emplace_back(Setting{query});
    (is_limit ? setting.query.power_limit_w : setting.query.sm_clock_mhz) = value;
    setting.prediction = predictor.predict(setting.query);
    outcomes.push_back(outcome_of(setting));
  }
  const std::vector<Tradeoff> tradeoffs =
      power::tradeoffs_of(outcome_of({query, predictor.predict(query)}), outcomes,
                          {built_in_saving_error(), most_slowdown_pct});
  for (std::size_t at = 0; at < settings.size(); ++at) settings[at].tradeoff = tradeoffs[at];
  return settings;
}

}  // namespace gemmcast::tune
