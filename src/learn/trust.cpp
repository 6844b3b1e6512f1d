#include "trust.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "scopes.hpp"
#include "statistics.hpp"

namespace gemmcast::learn {
namespace {

// Up to a fifth beyond the measured sizes still counts as among them.
constexpr float kNearDoublings = 0.27F;

/// Energy is known wherever power is.
const Envelope* covered(const Model& model, Target target, Scope scope, const Query& query) {
  const auto found = model.coverage.find(
      coverage_key(target == Target::energy ? Target::power : target, scope, query));
  return found == model.coverage.end() ? nullptr : &found->second;
}

/// The closest relative of the device that has rows of these kernels.
std::string_view kinship(const Model& model, Target target, const Query& query) {
  if (covered(model, target, Scope::chip, query) != nullptr) return "same-chip";
  return covered(model, target, Scope::architecture, query) != nullptr ? "same-architecture"
                                                                       : "unrelated";
}

/// Errors differ most between kernels that are over at once, those that stream, and the rest.
std::string_view bound_class(Bound bound) {
  if (bound == Bound::launch || bound == Bound::latency) return "short";
  return bound == Bound::compute || bound == Bound::power ? "computing" : "streaming";
}

Interval around(double value, const Interval& log_range, double least, double most) {
  return {std::clamp(value * std::exp(log_range.low), std::min(least, value), value),
          std::clamp(value * std::exp(log_range.high), value, std::max(most, value))};
}

}  // namespace

std::vector<std::string> error_range_keys(const Model& model, Target target, Basis basis,
                                          const Query& query, Bound bound) {
  const std::string pool = fmt::format("{}|{}|{}", to_string(target), to_string(basis),
                                       family_of(query).traits(query).error_pool);
  const auto within = [&](std::string_view scope) { return fmt::format("{}|{}", pool, scope); };
  if (basis == Basis::specification) return {within(kinship(model, target, query))};
  if (basis == Basis::extrapolated) return {pool};
  const std::string series = within(scope_key(Scope::series, query));
  std::vector<std::string> keys{fmt::format("{}|{}", series, bound_class(bound)), series,
                                within(scope_key(Scope::regime, query)), pool};
  // A calibration's few rows may be spread over many series.
  if (target == Target::runtime && !query.engine &&
      family_of(query).traits(query).is_pooled_over_labs)
    keys.insert(keys.begin() + 2, within(scope_key(Scope::lab, query)));
  return keys;
}

Interval assumed_error_range(Basis basis) {
  const double factor = basis == Basis::calibrated     ? 1.2
                        : basis == Basis::extrapolated ? 1.25
                                                       : 1.45;
  return {-std::log(factor), std::log(factor)};
}

Trust::Trust(const Model& model, const Query& like)
    : m_runtime(evidence_for(model, Target::runtime, like)),
      m_power(evidence_for(model, Target::power, like)),
      m_energy(evidence_for(model, Target::energy, like)),
      m_labs(LabRanges::of(model, like)),
      m_estimates_power(family_of(like).estimates_power(like)) {}

Trust::Evidence Trust::evidence_for(const Model& model, Target target, const Query& like) {
  Evidence evidence{covered(model, target, Scope::series, like),
                    covered(model, target, Scope::device, like),
                    covered(model, target, Scope::lab_series, like)};
  if (runs_engine_kernels(like)) evidence.series = evidence.own;
  evidence.has_same_kernels = evidence.device != nullptr;
  const Family& family = family_of(like);
  if (!evidence.has_same_kernels && family.traits(like).is_library)
    evidence.device = covered(model, target, Scope::device_variant, like);
  for (const Basis basis : {Basis::calibrated, Basis::extrapolated, Basis::specification}) {
    for (std::size_t bound = 0; bound < kBounds; ++bound) {
      Interval& range = evidence.ranges[static_cast<std::size_t>(basis)][bound];
      range = assumed_error_range(basis);
      if (const auto error = family.specification_log_error();
          error && basis == Basis::specification)
        range = {-*error, *error};
      for (const std::string& key :
           error_range_keys(model, target, basis, like, static_cast<Bound>(bound))) {
        const auto found = model.error_ranges.find(key);
        if (found == model.error_ranges.end()) continue;
        range = found->second;
        break;
      }
    }
  }
  return evidence;
}

std::pair<Basis, Interval> Trust::Evidence::judge(const Position& position, Bound bound) const {
  const auto range = [&](Basis basis) {
    return ranges[static_cast<std::size_t>(basis)][static_cast<std::size_t>(bound)];
  };
  if (series != nullptr && series->distance(position) <= kNearDoublings)
    return {Basis::calibrated, range(Basis::calibrated)};
  if (device == nullptr) return {Basis::specification, range(Basis::specification)};

  const Interval near = series != nullptr
                            ? wider(range(Basis::extrapolated), range(Basis::calibrated))
                            : range(Basis::extrapolated);
  const Interval far = wider(near, assumed_error_range(Basis::specification));
  // Over three doublings out, knowing the device helps no more than its specification does.
  return {Basis::extrapolated,
          between(near, far, has_same_kernels ? (device->distance(position) - 1.0) / 2 : 1)};
}

Interval Trust::Evidence::across_labs(const Interval& between_labs, const Position& position,
                                      Bound bound) const {
  if (own == nullptr) return between_labs;
  const Interval within_lab =
      ranges[static_cast<std::size_t>(Basis::calibrated)][static_cast<std::size_t>(bound)];
  return between(within_lab, wider(within_lab, between_labs),
                 own->distance(position) - kNearDoublings);
}

void Trust::annotate(const Query& query, const Position& position, double least_ms,
                     const Interval& spanned_ms, Prediction& prediction) const {
  const Bound bound = prediction.bound.value();
  auto [basis, runtime_range] = m_runtime.judge(position, bound);
  auto [power_basis, power_range] = m_power.judge(position, bound);
  prediction.basis = basis;
  prediction.power_basis = power_basis;
  if (m_labs) {
    // The physical model answers well for another clock, limit or layout, so only sizes count.
    const double remoteness =
        m_runtime.has_same_kernels ? (m_runtime.device->size_distance(position) - 2.0) / 3 : 0;
    runtime_range = m_runtime.across_labs(
        m_labs->runtime(least_ms / prediction.runtime_ms, remoteness), position, bound);
    power_range = m_power.across_labs(wider(power_range, m_labs->power().value_or(power_range)),
                                      position, bound);
  }
  runtime_range = wider(runtime_range, {std::log(spanned_ms.low / prediction.runtime_ms),
                                        std::log(spanned_ms.high / prediction.runtime_ms)});
  // Boards that clock past their nominal boost beat the nominal peak by up to 5%.
  const Interval time_ms = around(prediction.runtime_ms, runtime_range, least_ms / 1.05, HUGE_VAL);
  prediction.runtime_interval_ms = time_ms;
  if (!m_estimates_power && power_basis == Basis::specification) {
    prediction.power_w = prediction.energy_j = std::nullopt;
    return;
  }
  // Metered power passes the limit by up to 2%.
  prediction.power_interval_w =
      around(prediction.power_w.value(), power_range, query.device->idle_w, 1.02 * query.limit_w());
  Interval energy_range = m_energy.judge(position, bound).second;
  if (power_basis != Basis::calibrated || (m_labs && m_energy.own == nullptr))
    energy_range = wider(energy_range, runtime_range);
  prediction.energy_interval_j =
      around(prediction.energy_j.value(), energy_range, query.device->idle_w * time_ms.low * 1e-3,
             query.limit_w() * time_ms.high * 1e-3);
}

void record_coverage(Model& model, const Rows& rows) {
  for (const auto& context : group_by_context(rows)) {
    const Query& like = rows[context.front()]->query;
    for (const Target target : {Target::runtime, Target::power}) {
      std::optional<Envelope> box;
      for (const std::size_t index : context) {
        if (!measured_value(*rows[index], target)) continue;
        const Position position = position_of(rows[index]->query);
        if (!box) box = Envelope::around(position);
        box->include(position);
      }
      if (!box) continue;
      for (const Scope scope : {Scope::architecture, Scope::chip, Scope::device, Scope::series,
                                Scope::device_variant, Scope::lab_series}) {
        if (scope == Scope::lab_series && like.lab != 0) continue;
        if (scope == Scope::device_variant && !family_of(like).traits(like).is_library) continue;
        Envelope& known =
            model.coverage.try_emplace(coverage_key(target, scope, like), *box).first->second;
        known.include(box->lowest);
        known.include(box->highest);
      }
    }
  }
}

}  // namespace gemmcast::learn
