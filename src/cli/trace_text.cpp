#include <fmt/format.h>

#include "app/power_records.hpp"
#include "app/traces.hpp"
#include "text.hpp"

namespace gemmcast::cli {
namespace {

std::string summary_lines(const TraceResult& result) {
  const trace::Summary& summary = result.summary;
  std::string text =
      fmt::format("  {} kernels take {} ms", summary.kernels, short_number(summary.kernel_ms));
  if (summary.span_ms)
    text += fmt::format("; the device is busy for {} ms of a span of {} ms",
                        short_number(summary.busy_ms.value()), short_number(*summary.span_ms));
  text += "\n";
  const auto parts = app::parts_of(summary);
  double total_ms = 0;
  for (const auto& [name, time_ms] : parts) total_ms += time_ms;
  for (const auto& [name, time_ms] : parts)
    text += fmt::format("  {:<19}{:>9} ms {:>4.0f}%\n", name, short_number(time_ms),
                        100 * time_ms / total_ms);
  return text;
}

}  // namespace

std::string text_of(const TraceRequest& request, const std::vector<TraceResult>& results) {
  constexpr std::size_t kMostRows = 30;
  const bool is_summary = request.part == TraceRequest::Part::summary;
  std::string text;
  for (const TraceResult& result : results) {
    text += (text.empty() ? "" : "\n") + app::title_of(result.trace) + "\n";
    if (request.part == TraceRequest::Part::limits) {
      for (const Records& sweep : app::sweeps_of(result))
        text += "\nOn " + sweep.front().text("target") + "\n" + limits_text(sweep);
      if (result.limits.empty())
        text += "  It has no kernels, or its device takes no power limit.\n";
      continue;
    }
    Table table = app::shown_trace(result, request.part);
    const std::size_t rows = table.rows.size();
    if (is_summary) text += summary_lines(result);
    if (!is_summary) table.rows.resize(std::min(rows, kMostRows));
    if (rows > 0) text += "\n" + app::render(Format::table, app::records_of(table));
    if (rows > table.rows.size())
      text += fmt::format("and {} more, which --format csv has\n", rows - table.rows.size());
    if (rows == 0 && !is_summary)
      text += result.judged.empty() ? "  No operation has a shape: --show all lists the kernels.\n"
                                    : "  No GEMM or attention is slower than it should be.\n";
    for (const std::string& remark : result.remarks) text += "\n" + remark + ".\n";
  }
  if (is_summary && request.targets.empty())
    text += "\n--show slow finds what to mend, and --on DEVICE predicts another GPU.\n";
  return text;
}

}  // namespace gemmcast::cli
