#include "error_ranges.hpp"

#include <algorithm>
#include <cmath>

#include "forest/random.hpp"
#include "gemmcast/predictor.hpp"
#include "scopes.hpp"
#include "screening.hpp"
#include "statistics.hpp"
#include "trust.hpp"

namespace gemmcast::learn {
namespace {

std::uint64_t weights_group(const Query& query) {
  const Sizes sizes = family_of(query).sizes(query);
  return forest::Random(sizes.fixed[0], sizes.fixed[1]).next();
}

std::uint64_t shape_group(const Query& query) {
  return forest::Random(weights_group(query), family_of(query).sizes(query).varying).next();
}

/// The widest grouping that leaves a context enough groups: weight shapes, shapes, or single rows.
std::vector<std::uint64_t> groups_of(const Rows& rows) {
  std::vector<std::uint64_t> groups(rows.size());
  for (const auto& context : group_by_context(rows)) {
    std::set<std::uint64_t> weights;
    std::set<std::uint64_t> shapes;
    for (const std::size_t index : context) {
      weights.insert(weights_group(rows[index]->query));
      shapes.insert(shape_group(rows[index]->query));
    }
    const bool is_fine_sweep = weights.size() >= 4 && shapes.size() >= 10 * weights.size();
    for (const std::size_t index : context) {
      const Query& query = rows[index]->query;
      groups[index] = weights.size() >= 16 || is_fine_sweep ? weights_group(query)
                      : shapes.size() >= 5                  ? shape_group(query)
                                                            : index;
    }
  }
  return groups;
}

}  // namespace

std::vector<std::size_t> shape_folds(const Rows& rows, std::size_t folds, std::uint64_t seed) {
  const std::vector<std::uint64_t> groups = groups_of(rows);
  const std::set<std::uint64_t> distinct(groups.begin(), groups.end());
  std::vector<std::uint64_t> order(distinct.begin(), distinct.end());
  forest::Random(seed, order.size()).shuffle(order);
  std::map<std::uint64_t, std::size_t> fold_of_group;
  for (std::size_t at = 0; at < order.size(); ++at) fold_of_group[order[at]] = at % folds;
  std::vector<std::size_t> fold_of_row;
  fold_of_row.reserve(rows.size());
  for (const std::uint64_t group : groups) fold_of_row.push_back(fold_of_group[group]);
  return fold_of_row;
}

std::optional<Interval> range_of_errors(std::vector<double>& log_errors) {
  if (log_errors.size() < kLeastErrors) return std::nullopt;
  // The conformal allowance for a finite sample.
  const double tail = std::max(0.0, 0.05 - 0.9 / static_cast<double>(log_errors.size() - 1));
  return Interval{std::min(quantile(log_errors, tail), -1e-3),
                  std::max(quantile(log_errors, 1 - tail), 1e-3)};
}

void HeldOutErrors::add(const Model& trial, const Rows& held_out, Basis basis) {
  const std::vector<Prediction> predictions = Predictor(trial).predict(held_out);
  for (const auto& context : group_by_context(held_out)) {
    // Ranges for unmeasured cases pool many devices, and each should count about alike.
    const std::size_t stride = basis == Basis::calibrated ? 1 : 1 + context.size() / 500;
    forest::Random random(0, context.size());
    for (const Target target : {Target::runtime, Target::power, Target::energy}) {
      // A typical lab's answer is judged on labs that were left out whole.
      if (target == Target::runtime && held_out[context.front()]->query.lab != 0) continue;
      std::map<Bound, std::vector<std::string>> keys_by_bound;
      for (const std::size_t index : context) {
        const Measurement& row = *held_out[index];
        const Prediction& prediction = predictions[index];
        const auto measured = measured_value(row, target);
        const Basis given = target == Target::runtime ? prediction.basis : prediction.power_basis;
        if (!measured || !predicted_value(prediction, target) || given != basis ||
            random.below(stride) != 0)
          continue;
        auto& keys = keys_by_bound[prediction.bound.value()];
        if (keys.empty())
          keys = error_range_keys(trial, target, basis, row.query, prediction.bound.value());
        for (const std::string& key : keys) {
          Sample& sample = m_samples[key];
          sample.log_errors.push_back(
              std::log(*measured / predicted_value(prediction, target).value()));
          sample.groups.insert(basis != Basis::calibrated
                                   ? forest::Random::stream_of(row.query.device->name)
                               : row.query.kernel.has_tile() ? query_fingerprint(row.query)
                                                             : weights_group(row.query));
          sample.basis = basis;
          sample.is_one_series = key.find("|series|") != key.npos || key.find("|lab|") != key.npos;
        }
      }
    }
  }
}

void HeldOutErrors::store_in(Model& model, bool series_only) {
  for (auto& [key, sample] : m_samples) {
    const auto groups = static_cast<double>(sample.groups.size());
    const std::optional<Interval> held = range_of_errors(sample.log_errors);
    if (!held || (series_only && !sample.is_one_series)) continue;
    if (sample.basis == Basis::calibrated && groups < 6) continue;
    Interval range = *held;
    if (sample.basis != Basis::calibrated) {
      // A few devices tell little about the next, which may err the other way. So the range is
      // made even, and the assumed width counts as two more devices where it is the wider.
      const double measured = (range.high - range.low) / 2;
      const double assumed = std::max(measured, assumed_error_range(sample.basis).high);
      const double width = (groups * measured + 2 * assumed) / (groups + 2);
      range = {-width, width};
    }
    model.error_ranges[key] = range;
  }
}

}  // namespace gemmcast::learn
