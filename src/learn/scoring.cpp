#include "gemmcast/model/scoring.hpp"

#include <algorithm>
#include <cmath>

#include "gemmcast/model/predictor.hpp"
#include "gemmcast/model/screening.hpp"
#include "statistics.hpp"

namespace gemmcast {
namespace {

using namespace learn;

std::optional<bool> is_covered(const Outcome& outcome, Target target, double measured) {
  const Prediction& prediction = outcome.prediction;
  const auto& interval = target == Target::power    ? prediction.power_interval_w
                         : target == Target::energy ? prediction.energy_interval_j
                                                    : prediction.runtime_interval_ms;
  if (!interval) return std::nullopt;
  // Throughput is within its interval exactly when the runtime is.
  return interval->contains(target == Target::throughput ? outcome.row->runtime_ms : measured);
}

}  // namespace

std::vector<Outcome> outcomes_of(const Model& model, const Rows& rows) {
  const std::vector<Prediction> predictions = Predictor(model).predict(rows);
  std::vector<Outcome> outcomes;
  outcomes.reserve(rows.size());
  for (std::size_t index = 0; index < rows.size(); ++index)
    outcomes.push_back({rows[index], predictions[index]});
  return outcomes;
}

std::optional<Score> score(std::span<const Outcome> outcomes, Target target) {
  const bool needs_power = target == Target::power || target == Target::energy;
  std::vector<double> measured_values;
  std::vector<double> errors_pct;
  std::vector<double> hits_pct;
  double squared_error = 0;
  for (const Outcome& outcome : outcomes) {
    const auto measured = measured_value(*outcome.row, target);
    const auto predicted = predicted_value(outcome.prediction, target);
    if (!measured || !predicted || (needs_power && !has_sound_power(*outcome.row))) continue;
    measured_values.push_back(*measured);
    errors_pct.push_back(100 * std::abs(*predicted / *measured - 1));
    squared_error += (*predicted - *measured) * (*predicted - *measured);
    if (const auto hit = is_covered(outcome, target, *measured)) hits_pct.push_back(*hit ? 100 : 0);
  }
  if (errors_pct.empty()) return std::nullopt;

  const double centre = mean(measured_values);
  double squared_spread = 0;
  for (const double value : measured_values) squared_spread += (value - centre) * (value - centre);
  const bool varies =
      squared_spread > 1e-20 * centre * centre * static_cast<double>(errors_pct.size());
  return Score{.target = target,
               .device = std::string(kAllDevices),
               .rows = errors_pct.size(),
               .r2 = varies ? std::optional(1 - squared_error / squared_spread) : std::nullopt,
               .mean_error_pct = mean(errors_pct),
               .median_error_pct = quantile(errors_pct, 0.5),
               .p90_error_pct = quantile(errors_pct, 0.9),
               .coverage_pct = hits_pct.empty() ? std::nullopt : std::optional(mean(hits_pct))};
}

std::vector<Score> score_by_device(std::span<const Outcome> outcomes) {
  std::map<std::string, std::vector<Outcome>> by_device;
  for (const Outcome& outcome : outcomes)
    by_device[outcome.row->query.device->name].push_back(outcome);
  std::vector<Score> scores;
  for (const Target target : kTargets) {
    if (auto overall = score(outcomes, target)) scores.push_back(std::move(*overall));
    for (const auto& [device, own] : by_device) {
      if (auto one = score(own, target)) {
        one->device = device;
        scores.push_back(std::move(*one));
      }
    }
  }
  return scores;
}

std::vector<Outcome> worst_outcomes(std::vector<Outcome> outcomes, std::size_t count) {
  const auto factor = [](const Outcome& outcome) {
    const double ratio = outcome.prediction.runtime_ms / outcome.row->runtime_ms;
    return std::max(ratio, 1 / ratio);
  };
  const auto end = outcomes.begin() + static_cast<std::ptrdiff_t>(std::min(count, outcomes.size()));
  std::partial_sort(
      outcomes.begin(), end, outcomes.end(),
      [&](const Outcome& left, const Outcome& right) { return factor(left) > factor(right); });
  return {outcomes.begin(), end};
}

}  // namespace gemmcast
