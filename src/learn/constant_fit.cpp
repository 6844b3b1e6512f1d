#include "constant_fit.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "constant_priors.hpp"
#include "forest/random.hpp"
#include "gemmcast/predictor.hpp"
#include "offset_fit.hpp"
#include "scopes.hpp"

namespace gemmcast::learn {
namespace {

/// A row well below its limit was not throttled, so the fit may not blame the limit for its time.
/// A lagging average reads low even at the limit.
Query as_it_ran(const Measurement& row) {
  Query query = row.query;
  if (row.power_w && *row.power_w < 0.96 * query.limit_w() && !row.has_lagging_power)
    query.power_limit_w = 1e9;
  return query;
}

void add_offsets(ConstantOffsets& total, const ConstantOffsets& more) {
  std::ranges::transform(total, more, total.begin(), std::plus());
}

/// The times of one context's rows, and then their known powers.
class KernelErrors {
 public:
  KernelErrors(const Model& model, Predictor& predictor, Rows rows)
      : m_model(&model), m_rows(std::move(rows)), m_base(offsets_for(model, m_rows[0]->query)) {
    std::vector<double> powers;
    for (const Measurement* row : m_rows) {
      const Explanation working = predictor.explain(row->query);
      m_queries.push_back(as_it_ran(*row));
      m_observed.push_back(std::log(row->runtime_ms / working.runtime_correction));
      if (row->power_w) powers.push_back(std::log(*row->power_w / working.power_correction));
    }
    m_observed.insert(m_observed.end(), powers.begin(), powers.end());
  }

  [[nodiscard]] std::vector<Series::Figure> figures() const {
    return {{m_rows.size()}, {m_observed.size() - m_rows.size(), 2}};
  }

  void operator()(const ConstantOffsets& shift, std::span<double> errors) const {
    ConstantOffsets offsets = m_base;
    add_offsets(offsets, shift);
    const auto estimator = physics_with(*m_model, m_rows[0]->query, offsets);
    std::ranges::copy(m_observed, errors.begin());
    for (std::size_t at = 0, power_at = m_rows.size(); at < m_rows.size(); ++at) {
      const physics::Estimate estimate = estimator->estimate(m_queries[at]);
      errors[at] -= std::log(estimate.runtime_ms);
      if (m_rows[at]->power_w) errors[power_at++] -= std::log(estimate.power_w);
    }
  }

 private:
  const Model* m_model;
  Rows m_rows;
  ConstantOffsets m_base;
  std::vector<Query> m_queries;
  /// Logarithms, less what the model's layers add.
  std::vector<double> m_observed;
};

Series series_of(const Model& model, Predictor& predictor, const Rows& rows, bool device_only) {
  const Query& like = rows.front()->query;
  // The errors are the model's own and alike from row to row, so more rows soon add nothing.
  constexpr double kMostIndependentRows = 80;
  const KernelErrors errors(model, predictor, rows);
  Series series{.constants = family_of(like).constants(),
                .figures = errors.figures(),
                .write_errors = errors,
                .weight = std::min(1.0, kMostIndependentRows / static_cast<double>(rows.size())),
                // A machine that is far from its base is not thereby noisy.
                .most_noise = device_only ? 0.3 : HUGE_VAL};
  for (const Scope scope : kConstantScopes) {
    if (!may_inform(scope, like, device_only)) continue;
    // A user's own kernel may be of any speed, and an edge would take the blame for a slow one.
    if ((scope == Scope::series_size_class || scope == Scope::lab_series ||
         scope == Scope::engine_class) &&
        (!device_only || family_of(like).traits(like).is_library))
      series.edge_prior = series.priors.size();
    series.priors.push_back({scope_key(scope, like),
                             prior_spreads(scope, *rows.front(), device_only),
                             is_lab_scope(scope)});
  }
  return series;
}

void fit_together(Model& model, const Rows& rows, const ConstantFitOptions& options) {
  auto groups = group_by_context(rows);
  // A calibration starts from fitted constants, and only shifts them.
  const std::size_t most_rows = std::clamp<std::size_t>(
      options.most_rows / groups.size(), 100, options.most_rows / (options.device_only ? 48 : 12));
  Predictor predictor(model);
  std::vector<Series> series;
  std::set<std::string> own_devices;
  for (auto& group : groups) {
    forest::Random(options.seed, group.size()).shuffle(group);
    Rows sample;
    for (const std::size_t index : std::span(group).first(std::min(group.size(), most_rows)))
      sample.push_back(rows[index]);
    series.push_back(series_of(model, predictor, sample, options.device_only));
    if (options.device_only && may_inform(Scope::lab, sample[0]->query, true))
      own_devices.insert(scope_key(Scope::lab_device, sample[0]->query));
  }
  for (const auto& [scope, offsets] :
       fit_offsets(std::move(series), options.most_steps, options.threads))
    add_offsets(model.offsets[scope], offsets);
  if (!options.device_only) return;
  // A user's habits are fitted across their devices, but must not change the answers for others.
  if (const auto shared = model.offsets.extract(scope_key(Scope::lab, rows[groups[0][0]]->query))) {
    for (const std::string& scope : own_devices) add_offsets(model.offsets[scope], shared.mapped());
  }
}

}  // namespace

void fit_constants(Model& model, const Rows& rows, const ConstantFitOptions& options) {
  // Libraries first: other kernels then explain their rows as departures from them.
  for (const bool wants_libraries : {true, false}) {
    Rows chosen = rows;
    std::erase_if(chosen, [&](const Measurement* row) {
      return family_of(row->query).traits(row->query).is_library != wants_libraries;
    });
    if (!chosen.empty()) fit_together(model, chosen, options);
  }
}

}  // namespace gemmcast::learn
