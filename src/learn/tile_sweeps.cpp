#include "tile_sweeps.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "scopes.hpp"
#include "screening.hpp"

namespace gemmcast::learn {

std::optional<TileSweeps> find_tile_sweeps(const Rows& rows, std::span<const std::size_t> chosen) {
  constexpr std::size_t kFewestProblems = 10;
  constexpr std::size_t kFewestRivals = 4;
  TileSweeps sweeps;
  std::unordered_map<std::uint64_t, std::uint32_t> problem_of;
  std::vector<double> quickest_ms;
  for (const std::size_t index : chosen) {
    const Measurement& row = *rows[index];
    const Query& query = row.query;
    if (!query.kernel.has_tile()) return std::nullopt;
    Query problem = query;
    problem.kernel = {};
    const auto [place, is_new] =
        problem_of.try_emplace(query_fingerprint(problem), quickest_ms.size());
    if (is_new) quickest_ms.push_back(row.runtime_ms);
    quickest_ms[place->second] = std::min(quickest_ms[place->second], row.runtime_ms);
    sweeps.problems.push_back(place->second);
  }
  if (quickest_ms.size() < kFewestProblems || chosen.size() < kFewestRivals * quickest_ms.size())
    return std::nullopt;

  double total = 0;
  for (std::size_t at = 0; at < chosen.size(); ++at) {
    const double share = quickest_ms[sweeps.problems[at]] / rows[chosen[at]]->runtime_ms;
    total += sweeps.weights.emplace_back(0.1 + std::pow(share, 5));
  }
  for (float& weight : sweeps.weights)
    weight *= static_cast<float>(static_cast<double>(chosen.size()) / total);
  return sweeps;
}

bool tries_many_tiles(const Rows& rows, std::span<const std::size_t> chosen) {
  constexpr std::size_t kFewestConfigurations = 24;
  std::unordered_set<std::uint64_t> configurations;
  for (const std::size_t index : chosen) {
    const Query& query = rows[index]->query;
    if (query.kernel.has_tile())
      configurations.insert(query_fingerprint({{}, query.device, query.kernel}));
  }
  return configurations.size() >= kFewestConfigurations;
}

}  // namespace gemmcast::learn
