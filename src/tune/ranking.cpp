#include "ranking.hpp"

#include <algorithm>
#include <cmath>

#include "gemmcast/error.hpp"

namespace gemmcast::tune {

double cost_of(const Prediction& prediction, Objective objective) {
  if (objective == Objective::time) return prediction.runtime_ms;
  if (!prediction.energy_j)
    throw InputError(
        "energy cannot be ranked, as the model knows no power for this device: measure it in "
        "--regime sustained, and calibrate");
  return *prediction.energy_j * (objective == Objective::edp ? prediction.runtime_ms : 1);
}

std::vector<Ranked> rank(Predictor& predictor, const Query& query,
                         std::span<const Candidate> candidates, Objective objective) {
  std::vector<Query> queries;
  queries.reserve(candidates.size());
  for (const Candidate& candidate : candidates) queries.push_back(with_candidate(query, candidate));
  const std::vector<Prediction> predictions = predictor.predict(queries);

  std::vector<std::pair<double, std::size_t>> order;
  const auto sort_by = [&](Objective by) {
    order.clear();
    for (std::size_t index = 0; index < predictions.size(); ++index)
      order.emplace_back(cost_of(predictions[index], by), index);
    std::sort(order.begin(), order.end());
  };
  sort_by(Objective::time);
  std::vector<bool> is_pareto(predictions.size());
  double least_energy_j = HUGE_VAL;
  for (const auto& [runtime_ms, index] : order) {
    // Where energy is unknown, the quickest stands alone.
    const double energy_j = predictions[index].energy_j.value_or(0);
    is_pareto[index] = energy_j < least_energy_j;
    least_energy_j = std::min(least_energy_j, energy_j);
  }
  if (objective != Objective::time) sort_by(objective);

  std::vector<Ranked> ranking;
  ranking.reserve(order.size());
  for (const auto& [cost, index] : order)
    ranking.push_back({index, predictions[index], is_pareto[index]});
  return ranking;
}

}  // namespace gemmcast::tune
