#include "scoring.hpp"

#include <algorithm>
#include <cmath>

#include "gemmcast/predictor.hpp"
#include "screening.hpp"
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

std::vector<Trial> trials_of(std::span<const Outcome> outcomes, Target target) {
  const bool needs_power = target == Target::power || target == Target::energy;
  std::vector<Trial> trials;
  for (const Outcome& outcome : outcomes) {
    const auto measured = measured_value(*outcome.row, target);
    const auto predicted = predicted_value(outcome.prediction, target);
    if (measured && predicted && (!needs_power || has_sound_power(*outcome.row)))
      trials.push_back({outcome.row->query.device->name, *measured, *predicted,
                        is_covered(outcome, target, *measured)});
  }
  return trials;
}

Score score_of(std::string_view target, std::string_view device, const std::vector<Trial>& trials) {
  const auto count = static_cast<double>(trials.size());
  std::vector<double> errors_pct, hits_pct;
  double centre = 0, squared_error = 0, squared_spread = 0;
  for (const Trial& trial : trials) centre += trial.measured / count;
  for (const auto& [name, measured, predicted, is_hit] : trials) {
    errors_pct.push_back(100 * std::abs(predicted / measured - 1));
    squared_error += (predicted - measured) * (predicted - measured);
    squared_spread += (measured - centre) * (measured - centre);
    if (is_hit) hits_pct.push_back(*is_hit ? 100 : 0);
  }
  const bool varies = squared_spread > 1e-20 * centre * centre * count;
  return {.target = std::string(target),
          .device = std::string(device),
          .rows = trials.size(),
          .r2 = varies ? std::optional(1 - squared_error / squared_spread) : std::nullopt,
          .mean_error_pct = mean(errors_pct),
          .median_error_pct = quantile(errors_pct, 0.5),
          .p90_error_pct = quantile(errors_pct, 0.9),
          .coverage_pct = hits_pct.empty() ? std::nullopt : std::optional(mean(hits_pct))};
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

void add_scores(std::string_view target, const std::vector<Trial>& trials,
                std::vector<Score>& scores) {
  if (trials.empty()) return;
  scores.push_back(score_of(target, kAllDevices, trials));
  std::map<std::string_view, std::vector<Trial>> by_device;
  for (const Trial& trial : trials) by_device[trial.device].push_back(trial);
  for (const auto& [device, own] : by_device) scores.push_back(score_of(target, device, own));
}

std::optional<Score> score(std::span<const Outcome> outcomes, Target target) {
  const std::vector<Trial> trials = trials_of(outcomes, target);
  if (trials.empty()) return std::nullopt;
  return score_of(to_string(target), kAllDevices, trials);
}

std::vector<Score> score_by_device(std::span<const Outcome> outcomes) {
  std::vector<Score> scores;
  for (const Target target : kTargets)
    add_scores(to_string(target), trials_of(outcomes, target), scores);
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
