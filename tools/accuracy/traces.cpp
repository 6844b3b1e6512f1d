#include "traces.hpp"

#include <fmt/format.h>

#include "gemmcast/session.hpp"

namespace gemmcast::accuracy {

std::string test_traces(Bench& bench) {
  Session session;
  const auto traced = [&](std::string_view name, const std::string& from, const std::string& to) {
    return session
        .trace({.paths = {fmt::format("{}/../formats/pytorch-profiler/{}_{}.json.gz",
                                      bench.folder(), name, from)},
                .targets = {to}})
        .front();
  };
  std::string lines;
  std::array<double, 3> totals{};
  double count = 0;
  for (const auto& [name, nvidia] : {std::pair{"bert-small", "h100"},
                                     {"vit", "h100"},
                                     {"qwen1.5-0.5b", "h100"},
                                     {"dense-8b-decode", "b300"}}) {
    const std::array pair{traced(name, nvidia, "mi300x"), traced(name, "mi300x", nvidia)};
    for (std::size_t from = 0; from < pair.size(); ++from, ++count) {
      const trace::Forecast& forecast = pair[from].forecasts.front();
      const trace::Summary& measured = pair[1 - from].summary;
      const std::array errors{forecast.kernel_ms / measured.kernel_ms - 1,
                              pair[from].summary.kernel_ms / measured.kernel_ms - 1,
                              forecast.span_ms.value() / measured.span_ms.value() - 1};
      for (std::size_t at = 0; at < errors.size(); ++at) totals[at] += std::abs(errors[at]);
      lines += fmt::format("| … `{}`, from `{}` to `{}` | {:.0f}% | {:.0f}% | {:.0f}% | {} |\n",
                           name, pair[from].trace.device->name, forecast.cluster.device->name,
                           100 * errors[0], 100 * errors[1], 100 * errors[2],
                           forecast.kernel_interval_ms.contains(measured.kernel_ms) ? "yes" : "no");
    }
  }
  return fmt::format(
      "| Test | Kernel time | … if nothing changed | Span | Kernel time in its interval "
      "|\n|---|--:|--:|--:|--:|\n"
      "| A trace on the other GPU, mean | **{:.1f}%** | {:.1f}% | {:.1f}% | |\n{}",
      100 * totals[0] / count, 100 * totals[1] / count, 100 * totals[2] / count, lines);
}

}  // namespace gemmcast::accuracy
