// Finds the operations that take longer than they should.

#include <fmt/format.h>

#include "gemmcast/error.hpp"
#include "learn/statistics.hpp"
#include "ops/attention/attention.hpp"
#include "timeline.hpp"
#include "tune/advice.hpp"

namespace gemmcast::trace {
namespace {

/// What a profiler and a real model add to all of one trace's operations.
struct Offset {
  double added_ms = 0, factor = 1;

  [[nodiscard]] double applied(double time_ms) const { return added_ms + factor * time_ms; }
};

/// Medians over the shapes, with a usual value among them, so that one slow shape is not its own
/// norm.
Offset offset_of(const Trace& trace, const std::vector<Judged>& all) {
  constexpr double kShortMs = 0.02;
  std::vector<double> added_ms{0.002}, factors{1.1};
  const auto for_each_gemm = [&](const auto& take) {
    for (const Judged& one : all) {
      const std::optional<double> time_ms = trace.operations[one.operation].alone_ms();
      if (time_ms && !one.query.operation) take(*time_ms, one.prediction.runtime_ms);
    }
  };
  for_each_gemm([&](double time_ms, double model_ms) {
    if (model_ms < kShortMs) added_ms.push_back(time_ms - model_ms);
  });
  const double usual_added_ms = std::clamp(learn::quantile(added_ms, 0.5), 0.0, 0.005);
  for_each_gemm([&](double time_ms, double model_ms) {
    if (model_ms >= kShortMs) factors.push_back((time_ms - usual_added_ms) / model_ms);
  });
  return {usual_added_ms, std::clamp(learn::quantile(factors, 0.5), 1.0, 1.5)};
}

std::string cure_for_kernel(const TracedOperation& operation, const Query& query) {
  if (query.operation)
    return "try another back end of scaled_dot_product_attention, or a newer FlashAttention";
  return fmt::format(
      "try TunableOp, or max-autotune in torch.compile; see gemmcast tune {} --dtype {}",
      shape_text(operation.gemm.value()), to_string(query.gemm.dtype));
}

void find_cause(Predictor& predictor, const TracedOperation& operation, const Offset& offset,
                Judged& judged) {
  // The least by which a time must pass the good one, unless a cause is known beforehand.
  constexpr double kLeastExcess = 1.35, kLeastKnownExcess = 1.15, kLeastExcessMs = 0.002;
  const Prediction& prediction = judged.prediction;
  const double usual_ms = judged.good_ms = offset.applied(prediction.runtime_ms);
  const double doubt =
      std::clamp(prediction.runtime_interval_ms.value_or(Interval{}).high / prediction.runtime_ms,
                 kLeastExcess, 2.0);
  const auto passes = [&](double time_ms, double good_ms, double excess) {
    return time_ms > std::max(excess * good_ms, good_ms + kLeastExcessMs);
  };
  const auto blame = [&](double gain_ms, std::string cause, std::string cure) {
    if (gain_ms > judged.gain_ms)
      std::tie(judged.gain_ms, judged.cause, judged.cure) = std::tie(gain_ms, cause, cure);
  };
  const auto calls = static_cast<double>(operation.calls),
             overlapped = static_cast<double>(operation.overlapped_calls);
  const std::optional<double> alone_ms = operation.alone_ms();

  const std::vector<tune::Advice> advice =
      judged.query.operation ? std::vector<tune::Advice>() : tune::advise(predictor, judged.query);
  if (!advice.empty() && advice.front().is_padding &&
      passes(usual_ms, offset.applied(advice.front().prediction.runtime_ms), kLeastKnownExcess)) {
    judged.good_ms = offset.applied(advice.front().prediction.runtime_ms);
    if (passes(alone_ms.value_or(usual_ms), judged.good_ms, kLeastKnownExcess))
      blame(calls * (alone_ms.value_or(usual_ms) - judged.good_ms),
            "an awkward size: once padded, " + advice.front().reason, advice.front().change);
  }
  if (alone_ms && passes(*alone_ms, usual_ms, doubt))
    blame(calls * (*alone_ms - judged.good_ms), "a poor kernel choice",
          cure_for_kernel(operation, judged.query));
  if (overlapped > 0 && passes(operation.overlapped_ms / overlapped, alone_ms.value_or(usual_ms),
                               alone_ms ? kLeastKnownExcess : doubt)) {
    blame(
        operation.overlapped_ms - overlapped * alone_ms.value_or(usual_ms),
        fmt::format("{} of its {} calls overlap a collective", operation.overlapped_calls,
                    operation.calls),
        "give the collective fewer SMs, as with NCCL_MAX_NCHANNELS, or move it beside other work");
  }
  // The main cause is named, but all the excess is there to be won.
  if (judged.gain_ms > 0)
    judged.gain_ms = std::max(judged.gain_ms, operation.total_ms - calls * judged.good_ms);
}

}  // namespace

Query query_of(const TracedOperation& operation, const std::shared_ptr<const Device>& device) {
  Query query{operation.gemm.value(), device};
  // A CPU's last-level cache holds a layer's activations.
  if (!device->is_cpu() && !operation.attention) query.regime = Regime::cold;
  if (const auto& shape = operation.attention) {
    query.operation = ops::attention::operation({.queries = shape->queries,
                                                 .keys = shape->keys,
                                                 .heads = shape->heads,
                                                 .kv_heads = shape->kv_heads,
                                                 .head_dim = shape->head_dim,
                                                 .value_dim = shape->value_dim,
                                                 .is_causal = shape->is_causal,
                                                 .is_backward = operation.is_backward,
                                                 .kv_dtype = query.gemm.dtype});
  }
  validate(query);
  return query;
}

std::vector<Judged> judge(Predictor& predictor, const Trace& trace) {
  std::vector<Judged> all;
  for (std::size_t at = 0; at < trace.operations.size(); ++at) {
    const TracedOperation& operation = trace.operations[at];
    if (!operation.gemm || operation.work == Work::convolution) continue;
    try {
      const Query query = query_of(operation, trace.device);
      all.push_back({at, query, predictor.predict(query)});
    } catch (const InputError& error) {
      throw InputError(
          fmt::format("{}: {}: {}. Is --device right?", trace.file, operation.name, error.what()));
    }
  }
  const Offset offset = offset_of(trace, all);
  for (Judged& one : all) find_cause(predictor, trace.operations[one.operation], offset, one);
  return all;
}

}  // namespace gemmcast::trace
