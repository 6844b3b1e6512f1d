#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "ops/registry.hpp"
#include "sections.hpp"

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

Chart query_roofline(Predictor& predictor, const Query& query) {
  const Series here{query.operation ? "This operation" : "This GEMM",
                    Series::Style::dots,
                    {{learn::intensity_of(query), predictor.predict(query).tflops}}};
  return {"Roofline",
          {"Arithmetic intensity (operations/byte)", true},
          {"Throughput (TFLOP/s)", true},
          {roof_of(query), here}};
}

Chart time_chart(Predictor& predictor, Query query, const std::string& column) {
  Cells cells = ops::cells_of(*query.operation);
  const std::optional<double> asked =
      column == "batch" ? static_cast<double>(query.gemm.batch) : parse_number(cells[column]);
  if (!(asked > 0.0)) throw InputError("this operation has no size " + quote(column));
  const Series here{
      "This operation", Series::Style::dots, {{*asked, predictor.predict(query).runtime_ms}}};
  // A whole prompt stays whole as it grows.
  if (column == "keys" && cells["queries"] == cells["keys"]) cells.erase("queries");
  Series line{"Predicted"}, band{line.name, Series::Style::band};
  for (int step = -12; step <= 8; ++step) {
    const double size = std::ceil(*asked * std::exp2(step / 2.0));
    if (!line.points.empty() && line.points.back()[0] == size) continue;
    cells[column] = std::to_string(std::llround(size));
    if (column == "batch") query.gemm.batch = std::llround(size);
    try {
      query.operation = ops::read_operation(cells, query);
      const Prediction answer = predictor.predict(query);
      line.points.push_back({size, answer.runtime_ms});
      if (const auto& ms = answer.runtime_interval_ms)
        band.points.push_back({size, ms->low, ms->high});
    } catch (const InputError&) {
      // Such as heads that kv_heads does not divide.
      continue;
    }
  }
  return {"Time against " + column,
          {column, true},
          {"Time (ms)", true},
          {band, line, here},
          "Shaded: the 90% interval."};
}

}  // namespace

std::array<Chart, 2> query_charts(Predictor& predictor, const Query& query, std::size_t axis) {
  return {throughput_chart(predictor, query, axis), query_roofline(predictor, query)};
}

std::vector<Chart> operation_charts(Predictor& predictor, const Query& query,
                                    const std::string& column) {
  std::vector<Chart> charts{time_chart(predictor, query, column)};
  if (learn::computes(query)) charts.push_back(query_roofline(predictor, query));
  return charts;
}

}  // namespace gemmcast::report
