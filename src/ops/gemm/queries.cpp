// The public functions that look at a query's GEMM.

#include <bit>

#include "data/conditions.hpp"
#include "forest/random.hpp"
#include "gemmcast/catalogue.hpp"
#include "gemmcast/predictor.hpp"
#include "learn/scopes.hpp"
#include "learn/screening.hpp"

namespace gemmcast {

using learn::coverage_key;
using learn::Scope;

std::uint64_t query_fingerprint(const Query& query) {
  using forest::Random;
  const Gemm& gemm = query.gemm;
  const Kernel& kernel = query.kernel;
  std::uint64_t print =
      Random(Random::stream_of(query.device->name), Random::stream_of(kernel.family)).next();
  const auto add = [&](auto value) {
    print = Random(print, static_cast<std::uint64_t>(value)).next();
  };
  for (const std::int64_t size : {gemm.m, gemm.n, gemm.k, gemm.batch}) add(size);
  for (const auto& size :
       {kernel.tile_m, kernel.tile_n, kernel.tile_k, kernel.stages, kernel.split_k})
    add(size.value_or(-1));
  add(gemm.dtype);
  add(gemm.layout);
  add(gemm.beta != 0);
  add(query.regime);
  add(kernel.simt_only + 2 * kernel.uses_warp_mma);
  add(std::bit_cast<std::uint64_t>(query.limit_w()));
  add(std::bit_cast<std::uint64_t>(query.clock_mhz()));
  for (const auto& [name, value] : kernel.parameters) {
    add(Random::stream_of(name));
    add(std::bit_cast<std::uint64_t>(value));
  }
  for (const Condition& condition : conditions()) {
    if (const std::string_view text = condition.text(query); !text.empty())
      add(Random::stream_of(text));
  }
  if (!query.operation) return print;
  for (const auto& [name, cell] : query.operation->cells())
    add(Random::stream_of(csv_line({cell})));
  return print;
}

bool has_measurements(const Model& model, const Query& query) {
  // The family is the last part of a device's key, so this is the start of them all.
  Query any_family = query;
  any_family.kernel.family.clear();
  const std::string prefix = coverage_key(Target::runtime, Scope::device, any_family);
  const auto next = model.coverage.lower_bound(prefix);
  return next != model.coverage.end() && next->first.starts_with(prefix);
}

std::vector<Query> measured_kinds(const Model& model, const Catalogue& catalogue) {
  // By key, as some dtypes share their rows.
  std::map<std::string, Query> kinds;
  for (const auto& device : catalogue.devices()) {
    for (const Dtype dtype : kDtypes) {
      if (!device->peak_tflops(dtype)) continue;
      Query kind{.gemm = {.dtype = dtype}, .device = device};
      kind.kernel.family.clear();
      const std::string prefix = coverage_key(Target::runtime, Scope::device, kind);
      for (auto next = model.coverage.lower_bound(prefix);
           next != model.coverage.end() && next->first.starts_with(prefix); ++next) {
        kind.kernel.family = next->first.substr(prefix.size());
        for (const Regime regime : {Regime::burst, Regime::sustained, Regime::cold, Regime::call}) {
          kind.regime = regime;
          if (model.coverage.contains(coverage_key(Target::runtime, Scope::series, kind)))
            kinds.try_emplace(next->first, kind);
        }
      }
    }
  }
  std::vector<Query> queries;
  queries.reserve(kinds.size());
  for (auto& [key, kind] : kinds) queries.push_back(std::move(kind));
  return queries;
}

}  // namespace gemmcast
