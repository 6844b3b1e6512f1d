#include "plan_constants.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "embedded.hpp"
#include "learn/statistics.hpp"
#include "least_error.hpp"

namespace gemmcast::system {
namespace {

template <typename Set>
void fit_set(Set& set, const std::vector<const Trial<Set>*>& trials, double freedom) {
  std::vector<SoftwareConstant> constants = constants_of(set);
  constants.pop_back();
  for (SoftwareConstant& constant : constants) constant.log_spread *= freedom;
  std::vector<double> weights;
  for (const Trial<Set>* trial : trials)
    weights.insert(weights.end(), trial->weights.begin(), trial->weights.end());
  const std::size_t figures = weights.size() / trials.size();
  for (std::size_t at = 0; at < weights.size(); ++at)
    weights[at] *= trials[at / figures]->measured[at % figures] ? 1 : 0;
  const auto write_errors = [&](std::span<double> errors) {
    auto next = errors.begin();
    for (const Trial<Set>* trial : trials) {
      const auto predicted = trial->predict(set);
      for (std::size_t at = 0; at < figures; ++at)
        *next++ = trial->measured[at] && predicted[at]
                      ? std::log(*predicted[at] / *trial->measured[at])
                      : 0;
    }
  };
  fit_to_least_error(constants, weights, 0.05, write_errors);

  std::vector<double> errors(weights.size()), sizes;
  write_errors(errors);
  for (std::size_t at = 0; at < errors.size(); at += figures) {
    if (weights[at] > 0) sizes.push_back(std::abs(errors[at]));
  }
  if (sizes.empty()) return;
  // The fit has seen these runs, and a few say little.
  constexpr double kOptimism = 1.1, kUsualRuns = 20;
  const auto runs = static_cast<double>(sizes.size());
  set.log_error =
      std::lerp(set.log_error, kOptimism * learn::quantile(sizes, 0.9), runs / (runs + kUsualRuns));
}

}  // namespace

std::vector<SoftwareConstant> constants_of(EngineConstants& set) {
  EngineConstants& c = set;
  return {{"gemm_cost", &c.gemm_cost, 0.1},
          {"attention_cost", &c.attention_cost, 0.2},
          {"experts_cost", &c.experts_cost, 0.2},
          {"other_cost", &c.other_cost, 0.5},
          {"exchange_cost", &c.exchange_cost, 0.4},
          {"prefill_cost", &c.prefill_cost, 0.15},
          {"prefill_experts_cost", &c.prefill_experts_cost, 0.2},
          {"port_cost", &c.port_cost, 0.3},
          {"step_us", &c.step_us, 0.7},
          {"sequence_us", &c.sequence_us, 0.7},
          {"layer_us", &c.layer_us, 0.6},
          {"request_ms", &c.request_ms, 0.7},
          {"token_us", &c.token_us, 0.7},
          {"mixing_share", &c.mixing_share, 0.4},
          {"bunching_share", &c.bunching_share, 0.8},
          {"bunching_exponent", &c.bunching_exponent, 0.25},
          {"lockstep_exponent", &c.lockstep_exponent, 0.6},
          {"power_gain", &c.power_gain, 0.6},
          {"traffic_share", &c.traffic_share, 0.6},
          {"arithmetic_share", &c.arithmetic_share, 0.6},
          {"awake_share", &c.awake_share, 0.6},
          {"log_error", &c.log_error, 0}};
}

std::vector<SoftwareConstant> constants_of(FrameworkConstants& set) {
  FrameworkConstants& c = set;
  return {{"gemm_cost", &c.gemm_cost, 0.06},
          {"attention_cost", &c.attention_cost, 0.2},
          {"experts_cost", &c.experts_cost, 0.25},
          {"other_cost", &c.other_cost, 0.4},
          {"waited_cost", &c.waited_cost, 0.4},
          {"routing_cost", &c.routing_cost, 0.6},
          {"copies_cost", &c.copies_cost, 0.4},
          {"dispatch_us", &c.dispatch_us, 0.5},
          {"straggler_share", &c.straggler_share, 0.6},
          {"gradient_bytes", &c.gradient_bytes, 0.8},
          {"optimizer_bytes", &c.optimizer_bytes, 0.3},
          {"logit_bytes", &c.logit_bytes, 0.2},
          {"activation_cost", &c.activation_cost, 0.4},
          {"selective_cost", &c.selective_cost, 0.6},
          {"gathered_share", &c.gathered_share, 1.5},
          {"reserve_gib", &c.reserve_gib, 0.8},
          {"log_error", &c.log_error, 0}};
}

template <typename Set>
const ConstantSets<Set>& ConstantSets<Set>::built_in() {
  static const ConstantSets sets = [] {
    const std::string_view text =
        std::is_same_v<Set, EngineConstants> ? embedded::engines_csv() : embedded::frameworks_csv();
    TableReader table("the built-in constants", std::string(text), {"constant", "value"});
    ConstantSets all;
    all.read(table);
    return all;
  }();
  return sets;
}

template <typename Set>
const Set& ConstantSets<Set>::of(std::string_view software) const {
  const auto found = m_sets.find(software);
  return (found != m_sets.end() ? found : m_sets.find(kTypical))->second;
}

template <typename Set>
Set& ConstantSets<Set>::own_set(std::string_view software) {
  return m_sets.try_emplace(std::string(software.empty() ? kTypical : software), of(software))
      .first->second;
}

template <typename Set>
void ConstantSets<Set>::read(TableReader& table) {
  while (table.next()) {
    const std::string name = to_lower(table.text(table.column("constant")));
    const std::size_t point = name.rfind('.');
    if (point == std::string::npos) table.fail("unknown constant " + quote(name));
    set_constant(constants_of(own_set(name.substr(0, point))), name.substr(point + 1), table);
  }
}

template <typename Set>
std::vector<std::pair<std::string, double>> ConstantSets<Set>::values() const {
  std::vector<std::pair<std::string, double>> all;
  for (auto [software, set] : m_sets) {
    for (const SoftwareConstant& constant : constants_of(set))
      all.emplace_back(software + "." + constant.name, *constant.value);
  }
  return all;
}

template <typename Set>
void ConstantSets<Set>::fit_each(const std::vector<Trial<Set>>& trials, double freedom) {
  std::map<std::string, std::vector<const Trial<Set>*>> by_software;
  for (const Trial<Set>& trial : trials) by_software[trial.software].push_back(&trial);
  for (const auto& [software, own] : by_software) fit_set(own_set(software), own, freedom);
}

template <typename Set>
ConstantSets<Set> ConstantSets<Set>::fitted_to(const std::vector<Trial<Set>>& trials) {
  std::vector<Trial<Set>> unnamed = trials;
  for (Trial<Set>& trial : unnamed) {
    trial.software.clear();
    std::fill(trial.weights.begin() + Set::kSharedFigures, trial.weights.end(), 0);
  }
  ConstantSets sets;
  sets.fit_each(unnamed);
  sets.fit_each(trials, 0.5);
  return sets;
}

template class ConstantSets<EngineConstants>;
template class ConstantSets<FrameworkConstants>;

}  // namespace gemmcast::system
