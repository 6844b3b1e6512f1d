#include "orderings.hpp"

#include "estimator.hpp"
#include "learn/scopes.hpp"
#include "tile_transfer.hpp"

namespace gemmcast::ops {
namespace {

using namespace learn;

constexpr double kLeastShareOfBurst = 0.92;
// A little under 2.5, so that rounded figures keep to that.
constexpr double kMostGrowthPerDoubling = 2.45;

Query with_batch(Query query, std::int64_t batch) {
  query.gemm.batch = batch;
  return query;
}

/// A timer that is the regime's usual one gives way to a burst's.
Query as_burst(Query query) {
  if (timer_of(query) == usual_timer(query.regime)) query.timer.reset();
  query.regime = Regime::burst;
  return query;
}

/// A user's own timings of a regime overrule what the model takes a burst to be.
bool is_held_to_burst(const Model& model, const Query& like) {
  return like.regime != Regime::burst &&
         !model.coverage.contains(coverage_key(Target::runtime, Scope::lab_series, like));
}

class OrderedCorrector final : public Corrector {
 public:
  OrderedCorrector(const Model& model, const Query& like)
      : Corrector(model, like),
        m_own(gemm_corrector(model, like)),
        m_single(like.gemm.batch > 1 ? gemm_corrector(model, with_batch(like, 1)) : nullptr),
        m_burst(is_held_to_burst(model, like) ? ordered_corrector(model, as_burst(like))
                                              : nullptr) {}

  [[nodiscard]] Corrected correct(const Query& query) const override {
    return correct(std::array{&query}).front();
  }

  [[nodiscard]] std::vector<Corrected> correct(
      std::span<const Query* const> queries) const override {
    std::vector<Corrected> all = m_own->correct(queries);
    for (std::size_t at = 0; m_single && at < all.size(); ++at)
      all[at].runtime_ms = held_to_halves(*queries[at], all[at].runtime_ms);
    if (!m_burst) return all;
    std::vector<Query> bursts;
    std::vector<const Query*> pointers;
    bursts.reserve(queries.size());
    pointers.reserve(queries.size());
    for (const Query* query : queries) pointers.push_back(&bursts.emplace_back(as_burst(*query)));
    const std::vector<Corrected> floors = m_burst->correct(pointers);
    for (std::size_t at = 0; at < all.size(); ++at)
      all[at].runtime_ms = std::max(all[at].runtime_ms, kLeastShareOfBurst * floors[at].runtime_ms);
    return all;
  }

 private:
  /// The least that any halving of the batch allows.
  [[nodiscard]] double held_to_halves(Query query, double runtime_ms) const {
    for (double growth = kMostGrowthPerDoubling; query.gemm.batch > 1;
         growth *= kMostGrowthPerDoubling) {
      query.gemm.batch = (query.gemm.batch + 1) / 2;
      const double least_ms = physics::fastest_possible_ms(query);
      if (growth * least_ms >= runtime_ms) continue;
      const Corrector& corrector = query.gemm.batch > 1 ? *m_own : *m_single;
      runtime_ms =
          std::min(runtime_ms, growth * std::max(corrector.correct(query).runtime_ms, least_ms));
    }
    return runtime_ms;
  }

  std::unique_ptr<Corrector> m_own;
  /// Null where they are not needed.
  std::unique_ptr<Corrector> m_single, m_burst;
};

}  // namespace

std::unique_ptr<Corrector> ordered_corrector(const Model& model, const Query& like) {
  if (model.frozen_base != nullptr || (like.gemm.batch == 1 && !is_held_to_burst(model, like)))
    return gemm_corrector(model, like);
  return std::make_unique<OrderedCorrector>(model, like);
}

}  // namespace gemmcast::ops
