#include <algorithm>

#include "gemmcast/report/sections.hpp"

namespace gemmcast::report {
namespace {

/// Fine steps show the waves, and the odd size beside each step shows what alignment costs.
Chart throughput_chart(Predictor& predictor, Query query, std::size_t axis) {
  std::int64_t& size = *std::array{&query.gemm.m, &query.gemm.n, &query.gemm.k}[axis];
  const std::int64_t asked = size;
  const Series here{"This GEMM",
                    Series::Style::dots,
                    {{static_cast<double>(asked), predictor.predict(query).tflops}}};
  const std::int64_t step = std::max<std::int64_t>(1, asked / 200 / 8) * 8;
  Series line{"Multiples of 8"}, band{line.name, Series::Style::band}, odd{"Odd sizes"};
  for (size = step; size <= std::max<std::int64_t>(256, 2 * asked); size += step) {
    const Prediction answer = predictor.predict(query);
    const auto x = static_cast<double>(size);
    line.points.push_back({x, answer.tflops});
    if (const auto& ms = answer.runtime_interval_ms)
      band.points.push_back({x, answer.tflops * answer.runtime_ms / ms->high,
                             answer.tflops * answer.runtime_ms / ms->low});
    ++size;
    odd.points.push_back({x + 1, predictor.predict(query).tflops});
    --size;
  }
  const std::string name(1, "mnk"[axis]);
  return {"Throughput against " + name,
          {name},
          {"Throughput (TFLOP/s)"},
          {band, {here.name, here.style, {}}, odd, line, here},
          "Shaded: the 90% interval."};
}

}  // namespace

std::array<Chart, 2> query_charts(Predictor& predictor, const Query& query, std::size_t axis) {
  const Prediction prediction = predictor.predict(query);
  const Series here{"This GEMM",
                    Series::Style::dots,
                    {{query.gemm.operations() / query.gemm.compulsory_bytes(), prediction.tflops}}};
  const Chart roofline{"Roofline",
                       {"Arithmetic intensity (operations/byte)", true},
                       {"Throughput (TFLOP/s)", true},
                       {roof_of(query), here}};
  return {throughput_chart(predictor, query, axis), roofline};
}

}  // namespace gemmcast::report
