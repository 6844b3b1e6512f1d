#include "tile_transfer.hpp"

#include "data/device_file.hpp"
#include "launch_floor.hpp"
#include "learn/scopes.hpp"
#include "learn/tile_sweeps.hpp"

namespace gemmcast::ops {
namespace {

using namespace learn;

class FlooredCorrector : public Corrector {
 public:
  FlooredCorrector(const Model& model, const Query& like)
      : Corrector(model, like), m_floor(like, estimator(), [&](const Query& probe) {
          return Corrector::correct(probe).runtime_ms;
        }) {}

  [[nodiscard]] Corrected correct(const Query& query) const override {
    Corrected one = Corrector::correct(query);
    one.runtime_ms = m_floor.apply(one.runtime_ms, query, one.description.estimate);
    return one;
  }

  [[nodiscard]] std::vector<Corrected> correct(
      std::span<const Query* const> queries) const override {
    std::vector<Corrected> all = Corrector::correct(queries);
    for (std::size_t at = 0; at < all.size(); ++at)
      all[at].runtime_ms =
          m_floor.apply(all[at].runtime_ms, *queries[at], all[at].description.estimate);
    return all;
  }

 private:
  LaunchFloor m_floor;
};

bool starts_new_problem(std::span<const Query* const> queries, std::size_t at) {
  if (at == 0) return true;
  const Query& last = *queries[at - 1];
  const Query& query = *queries[at];
  return query.gemm != last.gemm || query.power_limit_w != last.power_limit_w ||
         query.sm_clock_mhz != last.sm_clock_mhz;
}

Query without_tile(Query query, const Kernel& like) {
  query.kernel = {.family = like.family,
                  .simt_only = like.simt_only,
                  .thread_per_output = like.thread_per_output};
  return query;
}

/// The query as its chip's sweep would have run it. Empty where there is none, where that is the
/// query itself, and where the query's own board has rows of the family.
std::optional<Query> as_in_tile_reference(const Model& model, const Query& query) {
  const auto found = model.tile_references.find(scope_key(Scope::chip, query));
  if (found == model.tile_references.end()) return std::nullopt;
  const Query reference{.gemm = query.gemm,
                        .device = std::make_shared<const Device>(make_device(found->second.device)),
                        .kernel = query.kernel,
                        .regime = found->second.regime,
                        .timer = found->second.timer};
  const bool has_own_rows = model.coverage.contains(coverage_key(
      Target::runtime, reference.device->name == query.device->name ? Scope::series : Scope::device,
      query));
  if (has_own_rows || !reference.device->peak_tflops(query.gemm.dtype)) return std::nullopt;
  return reference;
}

/// Queries whose chip has a sweep on another board or in another regime. Each takes its time there,
/// scaled by a factor that does not depend on the tile, so that the measured order holds.
std::vector<Corrected> from_tile_reference(const Corrector& own, const Corrector& reference,
                                           std::span<const Query* const> queries) {
  const auto moved = [&](const Query& query) {
    return Query{query.gemm, reference.like().device, query.kernel, reference.like().regime};
  };
  std::vector<Query> there;
  std::vector<const Query*> pointers;
  there.reserve(queries.size());
  pointers.reserve(queries.size());
  for (const Query* query : queries) pointers.push_back(&there.emplace_back(moved(*query)));
  std::vector<Corrected> all = reference.correct(pointers);

  physics::Estimate usual_here;
  physics::Estimate usual_there;
  for (std::size_t at = 0; at < queries.size(); ++at) {
    const Query& query = *queries[at];
    if (starts_new_problem(queries, at)) {
      const Query usual = without_tile(query, query.kernel);
      usual_here = own.estimator().estimate(usual);
      usual_there = reference.estimator().estimate(moved(usual));
    }
    const double work_ratio = (usual_here.runtime_ms - usual_here.launch_ms) /
                              (usual_there.runtime_ms - usual_there.launch_ms);
    const double work_there_ms =
        std::max(all[at].runtime_ms - usual_there.launch_ms, 0.1 * all[at].runtime_ms);
    all[at] = {{own.estimator().estimate(query), position_of(query)},
               {},
               usual_here.launch_ms + work_ratio * work_there_ms};
  }
  return all;
}

/// The query as the vendor library would run it, on an architecture that has no rows of its kernels
/// and where another's are a worse guide. CUTLASS is built from the library's own parts, and Triton
/// has another compiler for each maker.
std::optional<Query> as_vendor_library(const Model& model, const Query& query) {
  const bool is_nvidia = query.device->architecture.sm_version > 0;
  const std::string& family = query.kernel.family;
  if ((family != "cutlass" && (family != "triton" || is_nvidia)) ||
      model.coverage.contains(coverage_key(Target::runtime, Scope::architecture, query)))
    return std::nullopt;
  const Query library = without_tile(query, {.simt_only = query.kernel.simt_only});
  const bool knows_library = model.offsets.contains(scope_key(Scope::kernels, library));
  return knows_library ? std::optional(library) : std::nullopt;
}

/// Each takes the library's time, scaled by the physical model from the library's tile to its own.
std::vector<Corrected> from_vendor_library(const Corrector& library,
                                           std::span<const Query* const> queries) {
  std::vector<Corrected> all;
  all.reserve(queries.size());
  Corrected usual;
  for (std::size_t at = 0; at < queries.size(); ++at) {
    const Query& query = *queries[at];
    if (starts_new_problem(queries, at))
      usual = library.correct(without_tile(query, library.like().kernel));
    const physics::Estimate estimate = library.estimator().estimate(query);
    all.push_back({{estimate, position_of(query)},
                   {0, usual.log_corrections[1]},
                   usual.runtime_ms * estimate.runtime_ms / usual.description.estimate.runtime_ms});
  }
  return all;
}

class BorrowingCorrector final : public FlooredCorrector {
 public:
  BorrowingCorrector(const Model& model, const Query& like, const Query& lender, bool is_library)
      : FlooredCorrector(model, like), m_lender(model, lender), m_is_library(is_library) {}

  [[nodiscard]] Corrected correct(const Query& query) const override {
    return correct(std::array{&query}).front();
  }

  [[nodiscard]] std::vector<Corrected> correct(
      std::span<const Query* const> queries) const override {
    if (m_is_library) return from_vendor_library(m_lender, queries);
    std::vector<Corrected> all = from_tile_reference(*this, m_lender, queries);
    for (std::size_t at = 0; at < all.size(); ++at) {
      if (!queries[at]->kernel.has_tile()) all[at] = FlooredCorrector::correct(*queries[at]);
    }
    return all;
  }

 private:
  FlooredCorrector m_lender;
  bool m_is_library;
};

}  // namespace

void record_tile_references(Model& model, const Rows& rows) {
  std::map<std::string, std::size_t> most_rows;
  for (const auto& context : group_by_context(rows)) {
    const Query& like = rows[context.front()]->query;
    const std::string key = scope_key(Scope::chip, like);
    if (like.device->fields.empty() || context.size() <= most_rows[key] ||
        !find_tile_sweeps(rows, context))
      continue;
    most_rows[key] = context.size();
    model.tile_references[key] = {like.device->fields, like.regime, like.timer};
  }
}

std::unique_ptr<Corrector> gemm_corrector(const Model& model, const Query& like) {
  if (const auto reference = as_in_tile_reference(model, like))
    return std::make_unique<BorrowingCorrector>(model, like, *reference, false);
  if (const auto library = as_vendor_library(model, like))
    return std::make_unique<BorrowingCorrector>(model, like, *library, true);
  return std::make_unique<FlooredCorrector>(model, like);
}

}  // namespace gemmcast::ops
