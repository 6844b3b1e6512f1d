#include "serving.hpp"

#include <algorithm>

#include "gemmcast/error.hpp"
#include "program/placement.hpp"

namespace gemmcast {
namespace {

void check_serving(const workload::Workload& workload, const Serving& s) {
  if (!workload.generates)
    throw InputError(workload.name + " generates no tokens: use gemmcast network");
  check_sizes({{"input_tokens", s.input_tokens},
               {"output_tokens", s.output_tokens},
               {"concurrency", std::ceil(s.concurrency.value_or(1))},
               {"max_batch", real(s.max_batch.value_or(1))},
               {"chunk_tokens", real(s.chunk_tokens.value_or(1))},
               {"max_length", real(s.max_length.value_or(1))},
               {"draft_tokens", real(s.draft_tokens.value_or(1))}});
  for (const double share : {s.prefix_hit_share, s.acceptance_share}) {
    if (!(share >= 0 && share < 1))
      throw InputError("a hit rate or an acceptance rate must be from 0 to below 1");
  }
  if ((s.rate_per_s || s.is_disaggregated) && s.batching != Batching::continuous)
    throw InputError("a rate, and prefill on its own GPUs, need continuous batching");
  check_job(workload, s);
}

/// A replica at one concurrency.
struct Started {
  Start start;
  Memory memory;
  double cache_sequences = 0;
  Schedule schedule;

  [[nodiscard]] ServingPrediction predict(Costs& costs) const {
    return schedule.predict(costs.calibration(schedule.standing()).overheads());
  }
};

Started started(Costs& costs, const workload::Workload& workload, const Serving& s) {
  const engines::Footprint footprint(workload, s);
  const Start start = engines::start_of(workload, s, footprint);
  const bool fits = start.failure.empty();
  const double groups = real(s.layout.attention_data);
  const double longest = s.input_tokens + s.output_tokens;
  // Sequences that start together all reach their full length together.
  const double held_bytes =
      footprint.cache_bytes(s.batching == Batching::continuous ? mean_context(s) : longest);
  const double cache_sequences =
      fits ? groups * std::max(1.0, std::floor(start.cache_bytes / held_bytes)) : 0;

  // A plan that would not start is timed as if it had all the memory that it wants.
  const double most = fits          ? std::min(cache_sequences, real(start.max_batch))
                      : s.max_batch ? real(*s.max_batch)
                                    : HUGE_VAL;
  const double asked = s.concurrency.value_or(
      s.batching == Batching::offline ? std::min(most, engines::kMostBatch) : 1);
  const double batch = s.batching == Batching::fixed
                           ? asked / std::max(1.0, std::ceil(asked / most))
                           : std::min(asked, most);
  Memory memory = start.memory;
  memory.cache_bytes =
      std::max(std::ceil(batch / groups) * held_bytes, footprint.cache_bytes(longest));
  return {start, memory, cache_sequences,
          Schedule(costs, workload, s, {asked, batch, most, real(start.chunk_tokens)})};
}

/// Under a rate, at the concurrency that it leads to.
Started settled(Costs& costs, const workload::Workload& workload, Serving serving) {
  check_serving(workload, serving);
  if (!serving.rate_per_s || serving.concurrency) return started(costs, workload, serving);
  const double wanted = *serving.rate_per_s * serving.output_tokens;
  const auto at = [&](double concurrency) {
    serving.concurrency = concurrency;
    return started(costs, workload, serving);
  };
  const double alone = at(1).predict(costs).output_tokens_per_s;
  if (alone >= wanted) return at(wanted / alone);
  double low = 1;
  double high = at(engines::kMostBatch).predict(costs).batch;
  for (int halving = 0; halving < 10; ++halving) {
    const double middle = std::sqrt(low * high);
    (at(middle).predict(costs).output_tokens_per_s < wanted ? low : high) = middle;
  }
  return at(high);
}

}  // namespace

Serving placed_on(Serving serving, const Cluster& cluster) {
  serving.cluster = cluster;
  serving.dtype = usual_model_dtype(*cluster.device);
  return serving;
}

Schedule schedule_of(Costs& costs, const workload::Workload& workload, const Serving& serving) {
  return settled(costs, workload, serving).schedule;
}

ServingPrediction predict_serving(Costs& costs, const workload::Workload& workload,
                                  const Serving& serving) {
  Started replica = settled(costs, workload, serving);
  ServingPrediction prediction = replica.predict(costs);
  const Standing standing = replica.schedule.standing();
  const bool is_unchecked =
      serving.is_disaggregated || serving.draft_tokens || serving.prefix_hit_share > 0;
  prediction.tpot_interval_ms =
      costs.calibration(standing).interval_ms(standing, prediction.tpot_ms, is_unchecked ? 1 : 0);
  prediction.fits = replica.start.failure.empty();
  prediction.start = std::move(replica.start);
  prediction.memory = replica.memory;
  prediction.cache_sequences = replica.cache_sequences;
  if (!serving.rate_per_s || serving.concurrency) return prediction;
  const double wanted = *serving.rate_per_s * serving.output_tokens;
  prediction.is_overloaded = prediction.output_tokens_per_s < 0.999 * wanted;
  prediction.output_tokens_per_s = std::min(prediction.output_tokens_per_s, wanted);
  return prediction;
}

}  // namespace gemmcast
