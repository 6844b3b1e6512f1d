#include "labs.hpp"

#include <cmath>
#include <map>

#include "scopes.hpp"

namespace gemmcast::learn {

std::vector<std::uint32_t> number_labs(const Rows& rows) {
  // With two, nothing says which is the odd one.
  constexpr std::size_t kFewestLabs = 3;
  std::vector<std::uint32_t> labs(rows.size());
  // In order of appearance, so that no answer depends on a label.
  std::map<std::string_view, std::uint32_t> number_of;
  for (const auto& context : group_by_context(rows)) {
    const Query& like = rows[context.front()]->query;
    if (like.engine || !family_of(like).traits(like).is_pooled_over_labs) continue;
    for (const std::size_t index : context)
      labs[index] = number_of.try_emplace(rows[index]->source, number_of.size() + 1).first->second;
  }
  if (number_of.size() < kFewestLabs) std::ranges::fill(labs, 0);
  return labs;
}

void forget_labs(Model& model, const Rows& rows) {
  for (const auto& context : group_by_context(rows)) {
    const Query& like = rows[context.front()]->query;
    if (like.lab == 0) continue;
    for (const Scope scope : {Scope::lab, Scope::lab_device, Scope::lab_series})
      model.offsets.erase(scope_key(scope, like));
  }
}

std::vector<float> lab_weights(const Rows& rows, std::span<const std::size_t> chosen,
                               double evenness) {
  std::map<std::uint32_t, double> row_counts;
  for (const std::size_t index : chosen) row_counts[rows[index]->query.lab] += 1;
  if (row_counts.size() < 2) return {};
  // A handful of rows must not count as much as a sweep.
  constexpr double kFewRows = 300;
  std::map<std::uint32_t, double> weight_of;
  double total = 0;
  for (const auto& [lab, count] : row_counts)
    total += count * (weight_of[lab] = std::pow(std::max(count, kFewRows), -evenness));
  std::vector<float> weights;
  weights.reserve(chosen.size());
  for (const std::size_t index : chosen) {
    weights.push_back(static_cast<float>(weight_of[rows[index]->query.lab] *
                                         static_cast<double>(chosen.size()) / total));
  }
  return weights;
}

}  // namespace gemmcast::learn
