// A few kernels for many shapes: greedy choice, then swaps.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "ranking.hpp"

namespace gemmcast::tune {
namespace {

using Selection = std::vector<std::size_t>;

/// A compiled kernel takes one dtype, and CUTLASS's one layout too.
bool was_built_for(const Query& origin, const Candidate& candidate, const Query& query) {
  return candidate.kernel.family != "cutlass" ||
         (origin.gemm.dtype == query.gemm.dtype && origin.gemm.layout == query.gemm.layout);
}

class CostTable {
 public:
  CostTable(Predictor& predictor, std::span<const Call> calls, const SpaceOptions& options,
            Objective objective) {
    std::set<std::string> seen;
    std::vector<const Query*> origins;
    for (const Call& call : calls) {
      Space space = space_for(call.query, options);
      space.require_any(call.query);
      for (Candidate& candidate : space.candidates) {
        if (!seen.insert(candidate.description()).second) continue;
        m_pool.push_back(std::move(candidate));
        origins.push_back(&call.query);
      }
    }
    m_costs.assign(m_pool.size(), std::vector<double>(calls.size(), HUGE_VAL));
    for (std::size_t at = 0; at < calls.size(); ++at) {
      const Query& query = calls[at].query;
      std::vector<Candidate> able;
      Selection places;
      for (std::size_t place = 0; place < m_pool.size(); ++place) {
        if (!was_built_for(*origins[place], m_pool[place], query) ||
            !why_not(query, m_pool[place]).empty())
          continue;
        able.push_back(m_pool[place]);
        places.push_back(place);
      }
      const std::vector<Ranked> ranking = rank(predictor, query, able, objective);
      for (const Ranked& ranked : ranking)
        m_costs[places[ranked.index]][at] = calls[at].count * cost_of(ranked.prediction, objective);
      if (!ranking.empty())
        m_least_total += calls[at].count * cost_of(ranking.front().prediction, objective);
    }
  }

  [[nodiscard]] const std::vector<Candidate>& pool() const { return m_pool; }
  [[nodiscard]] double least_total() const { return m_least_total; }
  [[nodiscard]] double cost(std::size_t kernel, std::size_t call) const {
    return m_costs[kernel][call];
  }

  /// The kernel that adds most to the selection, and the total with it. A call that nothing can
  /// run outweighs any that is merely slow.
  [[nodiscard]] std::pair<double, std::size_t> best_addition(const Selection& selection) const {
    std::vector<double> so_far(m_costs.front().size(), 1e6 * m_least_total);
    const auto least = [](double left, double right) { return std::min(left, right); };
    for (const std::size_t kernel : selection)
      std::ranges::transform(so_far, m_costs[kernel], so_far.begin(), least);
    std::pair<double, std::size_t> best{HUGE_VAL, 0};
    for (std::size_t kernel = 0; kernel < m_pool.size(); ++kernel)
      best = std::min(best, {std::inner_product(so_far.begin(), so_far.end(),
                                                m_costs[kernel].begin(), 0.0, std::plus(), least),
                             kernel});
    return best;
  }

 private:
  std::vector<Candidate> m_pool;
  /// By kernel, then call.
  std::vector<std::vector<double>> m_costs;
  double m_least_total = 0;
};

/// Replaces one kernel at a time for as long as that helps.
void improve(const CostTable& table, Selection& selection, double& total) {
  for (std::size_t unchanged = 0; unchanged < selection.size(); ++unchanged) {
    const std::size_t oldest = selection.front();
    selection.erase(selection.begin());
    const auto [new_total, kernel] = table.best_addition(selection);
    selection.push_back(new_total < total ? kernel : oldest);
    if (new_total < total) unchanged = 0;
    total = std::min(total, new_total);
  }
}

}  // namespace

KernelSet choose_kernel_set(Predictor& predictor, std::span<const Call> calls,
                            const SpaceOptions& options, std::size_t most_kernels,
                            Objective objective) {
  if (calls.empty()) return {};
  const CostTable table(predictor, calls, options, objective);
  Selection selection;
  double total = HUGE_VAL;
  while (selection.size() < most_kernels) {
    const auto [new_total, kernel] = table.best_addition(selection);
    if (!selection.empty() && total - new_total < 0.001 * table.least_total()) break;
    selection.push_back(kernel);
    total = new_total;
    improve(table, selection, total);
  }

  KernelSet set{.kernels = {}, .choices = {}, .share_of_best = table.least_total() / total};
  for (const std::size_t kernel : selection) set.kernels.push_back(table.pool()[kernel]);
  for (std::size_t at = 0; at < calls.size(); ++at) {
    const auto best = std::ranges::min_element(
        selection, {}, [&](std::size_t kernel) { return table.cost(kernel, at); });
    if (best == selection.end() || std::isinf(table.cost(*best, at))) {
      set.choices.emplace_back();
      continue;
    }
    set.choices.emplace_back(
        Ranked{static_cast<std::size_t>(best - selection.begin()),
               predictor.predict(with_candidate(calls[at].query, table.pool()[*best]))});
  }
  return set;
}

}  // namespace gemmcast::tune
