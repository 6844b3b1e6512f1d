#include "comparison.hpp"

#include <algorithm>

#include "cluster/layout.hpp"
#include "learn/family.hpp"
#include "power/bill.hpp"

namespace gemmcast {
namespace {

Interval throughput_within(double throughput, double time_ms, const Interval& interval_ms) {
  return {throughput * (time_ms / interval_ms.high), throughput * (time_ms / interval_ms.low)};
}

/// Whether the intervals overlap, once scaled so that the throughputs are in this ratio.
bool overlap(const Contender& left, const Contender& right, double ratio) {
  const double scale = ratio * right.throughput / left.throughput;
  return scale * left.throughput_interval.high >= right.throughput_interval.low &&
         right.throughput_interval.high >= scale * left.throughput_interval.low;
}

}  // namespace

Contender contender_of(const NetworkRun& answer) {
  const NetworkPrediction& p = answer.prediction;
  const NetworkJob& job = answer.job;
  const auto& tokens = p.generation;
  const double throughput = tokens            ? tokens->tokens_per_s
                            : p.linpack_order ? 1e3 * p.tflops
                                              : p.samples_per_s;
  const std::optional<GpuPower>& gpu_power = tokens ? tokens->gpu_power : p.gpu_power;
  return {.answer = answer,
          .cluster = job.cluster,
          .gpus = job.layout.gpus,
          .throughput = throughput,
          .throughput_interval =
              tokens ? throughput_within(throughput, tokens->decode_ms, tokens->decode_interval_ms)
                     : throughput_within(throughput, p.step.total_ms(), p.step_interval_ms),
          .power_w =
              gpu_power ? std::optional(real(job.layout.gpus) * gpu_power->mean_w) : std::nullopt,
          .run_ms = tokens ? tokens->first_token_ms + real(job.new_tokens - 1) * tokens->decode_ms
                           : p.step.total_ms(),
          .fits = p.fits};
}

Contender contender_of(const Predicted& answer, const Cluster& cluster, std::int64_t gpus) {
  const Query& query = answer.query;
  const Prediction& one = answer.explanation.prediction;
  const double throughput = learn::computes(query) ? real(gpus) * one.tflops : 1e3 / one.runtime_ms;
  return {.answer = answer,
          .cluster = cluster,
          .gpus = gpus,
          .throughput = throughput,
          .throughput_interval = throughput_within(
              throughput, one.runtime_ms,
              one.runtime_interval_ms.value_or(Interval{one.runtime_ms, one.runtime_ms})),
          .power_w = one.power_w ? std::optional(real(gpus) * *one.power_w) : std::nullopt,
          .run_ms = one.runtime_ms,
          .fits = learn::family_of(query).footprint_bytes(query) <= query.device->usable_bytes()};
}

void judge(CompareResult& result) {
  std::vector<Contender>& all = result.contenders;
  const Contender& best = *std::ranges::max_element(
      all, {}, [](const Contender& one) { return std::pair(one.fits, one.throughput); });
  for (Contender& one : all) {
    const double gpus = real(one.gpus);
    one.bill = power::hourly_bill(one.cluster, gpus,
                                  one.power_w ? std::optional(*one.power_w / gpus) : std::nullopt);
    if (one.bill.facility_w) one.throughput_per_w = one.throughput / *one.bill.facility_w;
    if (one.bill.usd) {
      one.usd_per_run = *one.bill.usd * one.run_ms / 3.6e6;
      one.throughput_per_usd = one.throughput * 3600 / *one.bill.usd;
    }
    one.share_of_best = one.throughput / best.throughput;
    one.is_within_interval_of_best = overlap(one, best, one.share_of_best);
  }
  using enum Verdict::Merit;
  for (const Verdict::Merit merit : {throughput, per_watt, per_dollar}) {
    std::vector<std::pair<double, std::size_t>> able;
    for (std::size_t at = 0; at < all.size(); ++at) {
      const std::optional<double> value = merit == throughput ? all[at].throughput
                                          : merit == per_watt ? all[at].throughput_per_w
                                                              : all[at].throughput_per_usd;
      if (all[at].fits && value) able.emplace_back(-*value, at);
    }
    if (able.size() < 2) continue;
    std::ranges::sort(able);
    const double ratio = able[0].first / able[1].first;
    result.verdicts.push_back({merit, able[0].second, able[1].second, ratio,
                               overlap(all[able[0].second], all[able[1].second], ratio)});
  }
}

}  // namespace gemmcast
