// The columns and the page of a trace.

#include <fmt/format.h>

#include <algorithm>

#include "learn/family.hpp"
#include "plans.hpp"
#include "power_records.hpp"
#include "traces.hpp"

namespace gemmcast::app {
namespace {

using TracePart = TraceRequest::Part;

Record origin_of(const Trace& trace) {
  return Record()
      .add("trace", trace.file)
      .add("rank", count_cell(trace.rank))
      .add("part", cell_of(trace.part));
}

Record summary_record(const TraceResult& result) {
  const trace::Summary& summary = result.summary;
  Record record = origin_of(result.trace);
  record.add("device", result.trace.device->name)
      .add("kernels", summary.kernels)
      .add("kernel_ms", summary.kernel_ms)
      .add("busy_ms", cell_of(summary.busy_ms))
      .add("span_ms", cell_of(summary.span_ms));
  for (std::size_t work = 0; work < summary.work_ms.size(); ++work)
    record.add(fmt::format("{}_ms", to_string(static_cast<Work>(work))), summary.work_ms[work]);
  record.add("idle_ms", summary.span_ms ? Cell{*summary.span_ms - summary.busy_ms.value()} : Cell{})
      .add("host_wait_ms", cell_of(summary.host_wait_ms))
      .add("host_bound", summary.span_ms ? Cell{summary.is_host_bound()} : Cell{})
      .add("shapeless_ms", summary.shapeless_ms)
      .add("stray_kernels", result.trace.stray_kernels)
      .add("remarks", cell_of(fmt::format("{}", fmt::join(result.remarks, ". "))));
  return record;
}

Record forecast_record(Record record, const trace::Forecast& forecast) {
  std::vector<std::string> replaced;
  for (const auto& [from, to] : forecast.replaced)
    replaced.push_back(fmt::format("{} as {}", to_string(from), to_string(to)));
  add_board_settings(record.add("target", forecast.cluster.device->name), forecast.cluster);
  record.add("pred_kernel_ms", forecast.kernel_ms)
      .add("pred_kernel_lo_ms", forecast.kernel_interval_ms.low)
      .add("pred_kernel_hi_ms", forecast.kernel_interval_ms.high)
      .add("pred_span_ms", cell_of(forecast.span_ms));
  add_gpu_power(record, forecast.gpu_power);
  return record.add("pred_energy_j", cell_of(forecast.energy_j))
      .add("pred_usd", cell_of(forecast.usd))
      .add("basis", cell_of(to_string(forecast.basis)))
      .add("dtypes", cell_of(fmt::format("{}", fmt::join(replaced, "; "))));
}

Records summary_records(const TraceResult& result) {
  const Record summary = summary_record(result);
  Records records;
  for (const trace::Forecast& forecast : result.forecasts)
    records.push_back(forecast_record(summary, forecast));
  return records.empty() ? Records{summary} : records;
}

std::string shape_of(const TracedOperation& operation, const trace::Judged* judged) {
  if (!operation.gemm) return "";
  const Gemm& gemm = *operation.gemm;
  const std::string batch = gemm.batch > 1 ? fmt::format("{} of ", gemm.batch) : "";
  if (judged == nullptr) return fmt::format("{} {}", operation.convolution, to_string(gemm.dtype));
  if (judged->query.operation)
    return fmt::format("{}, batch {}", judged->query.operation->title(), gemm.batch);
  return fmt::format("{}{} {} {}{}", batch, shape_text(gemm), to_string(gemm.dtype),
                     to_string(gemm.layout), operation.has_bias ? " + bias" : "");
}

Record operation_record(const TraceResult& result, const TracedOperation& operation,
                        const trace::Judged* judged) {
  Record record = origin_of(result.trace);
  if (judged != nullptr) add_query(record, judged->query, "");
  if (judged != nullptr && !operation.attention)
    record.add("bias", std::int64_t{operation.has_bias});
  if (judged == nullptr) record.add("device", result.trace.device->name);
  record.add("count", operation.calls)
      .add("runtime_ms", operation.call_ms())
      .add("x_total_ms", operation.total_ms)
      .add("x_work", cell_of(to_string(operation.work)))
      .add("x_shape", cell_of(shape_of(operation, judged)))
      .add("x_operator", cell_of(operation.name))
      .add("x_kernel", cell_of(operation.kernel))
      .add("x_overlapped_calls", operation.overlapped_calls);
  if (judged == nullptr) return record;
  add_prediction(record, judged->prediction);
  return record.add("pred_good_ms", judged->good_ms)
      .add("pred_gain_ms", judged->gain_ms)
      .add("cause", cell_of(judged->cause))
      .add("cure", cell_of(judged->cure));
}

Records operation_records(const TraceResult& result, TracePart part) {
  Records records;
  auto next = result.judged.begin();
  for (std::size_t at = 0; at < result.trace.operations.size(); ++at) {
    const trace::Judged* judged =
        next != result.judged.end() && next->operation == at ? &*next++ : nullptr;
    if (part == TracePart::all ||
        (judged != nullptr && (part == TracePart::operations || judged->gain_ms > 0)))
      records.push_back(operation_record(result, result.trace.operations[at], judged));
  }
  return records;
}

Records trace_records(std::span<const TraceResult> results, TracePart part) {
  Records records;
  for (const TraceResult& result : results)
    std::ranges::move(
        part == TracePart::summary ? summary_records(result) : operation_records(result, part),
        std::back_inserter(records));
  if (part == TracePart::summary) return records;
  std::ranges::stable_sort(records, std::greater(), [&](const Record& one) {
    return one.number(part == TracePart::slow ? "pred_gain_ms" : "x_total_ms");
  });
  return records;
}

}  // namespace

Records records_of(const TraceRequest& request, const std::vector<TraceResult>& results) {
  if (request.part != TracePart::limits) return trace_records(results, request.part);
  Records records;
  for (const TraceResult& result : results) {
    for (Records& sweep : sweeps_of(result)) std::ranges::move(sweep, std::back_inserter(records));
  }
  return records;
}

std::vector<Records> sweeps_of(const TraceResult& result) {
  const Record summary = summary_record(result);
  std::vector<Records> sweeps;
  for (Record& record : limit_records(result.limits, [&](const trace::Forecast& forecast) {
         return forecast_record(summary, forecast);
       })) {
    if (sweeps.empty() || sweeps.back().back().text("target") != record.text("target"))
      sweeps.emplace_back();
    sweeps.back().push_back(std::move(record));
  }
  return sweeps;
}

std::string title_of(const Trace& trace) {
  return fmt::format("{}{}{} on {}", trace.file,
                     trace.rank ? fmt::format(", rank {}", *trace.rank) : "",
                     trace.part.empty() ? "" : ", " + trace.part, trace.device->name);
}

std::vector<std::pair<std::string, double>> parts_of(const trace::Summary& summary) {
  const auto& work_ms = summary.work_ms;
  const double host_wait_ms = summary.host_wait_ms.value_or(0);
  std::vector<std::pair<std::string, double>> parts{
      {"GEMMs", work_ms[0]},
      {"attention", work_ms[1]},
      {"convolutions", work_ms[2]},
      {"collectives", work_ms[3]},
      {"other kernels", work_ms[4]},
      {"idle, for the host", host_wait_ms},
      {"idle otherwise", summary.span_ms.value_or(0) - summary.busy_ms.value_or(0) - host_wait_ms}};
  std::erase_if(parts, [](const auto& part) { return part.second < 1e-6; });
  return parts;
}

Table shown_trace(const TraceResult& result, TracePart part, std::string name) {
  constexpr std::size_t kMostLetters = 48;
  if (part == TracePart::summary) {
    Records records = result.forecasts.empty() ? Records() : summary_records(result);
    for (Record& record : records)
      record.add("interval",
                 fmt::format("{} to {}", short_number(*record.number("pred_kernel_lo_ms")),
                             short_number(*record.number("pred_kernel_hi_ms"))));
    return shown_table(records,
                       {{"target", "on"},
                        {"power_limit_w", "limit W"},
                        {"sm_clock_mhz", "MHz"},
                        {"pred_kernel_ms", "kernel ms"},
                        {"interval", "90% interval"},
                        {"pred_span_ms", "span ms"},
                        {"pred_gpu_power_w", "W"},
                        {"pred_energy_j", "J"},
                        {"pred_usd", "$"},
                        {"basis", "basis"},
                        {"dtypes", "runs"}},
                       std::move(name));
  }
  Records records = trace_records({&result, 1}, part);
  for (Record& record : records) {
    const std::string kernel = record.text("x_kernel");
    record.add("short", cell_of(std::string_view(kernel).substr(kernel.starts_with("void ") ? 5 : 0,
                                                                kMostLetters)));
  }
  if (part == TracePart::slow)
    return shown_table(records,
                       {{"x_shape", "operation"},
                        {"count", "calls"},
                        {"runtime_ms", "ms each"},
                        {"pred_good_ms", "could be"},
                        {"pred_gain_ms", "ms to win"},
                        {"cause", "likely cause"},
                        {"cure", "cure"}},
                       std::move(name));
  return shown_table(records,
                     {{"x_total_ms", "ms"},
                      {"count", "calls"},
                      {"runtime_ms", "ms each"},
                      {"pred_runtime_ms", "predicted"},
                      {"x_work", "work"},
                      {"x_shape", "shape"},
                      {"short", "kernel"}},
                     std::move(name));
}

report::Section trace_section(const TraceResult& result) {
  std::string note = fmt::format("{} kernels take {} ms. ", result.summary.kernels,
                                 short_number(result.summary.kernel_ms));
  for (const std::string& remark : result.remarks) note += remark + ". ";
  report::Chart against{
      "Measured against predicted",
      {"Predicted (ms)", true},
      {"Measured (ms)", true},
      {{"Ordinary", report::Series::Style::dots}, {"Slow", report::Series::Style::dots}}};
  for (const trace::Judged& one :
       std::span(result.judged).first(std::min<std::size_t>(result.judged.size(), 2000)))
    against.series[one.gain_ms > 0 ? 1 : 0].points.push_back(
        {one.prediction.runtime_ms, result.trace.operations[one.operation].call_ms()});
  std::erase_if(against.series, [](const report::Series& series) { return series.points.empty(); });
  report::Section section{
      title_of(result.trace),
      note,
      {parts_chart("Where the time goes", "Time (ms)", parts_of(result.summary)), against},
      {shown_trace(result, TracePart::summary, "On other GPUs"),
       shown_trace(result, TracePart::slow, "What is slow"),
       shown_trace(result, TracePart::all, "All operations")}};
  for (const Records& sweep : sweeps_of(result)) add_limits(section, sweep);
  return section;
}

}  // namespace gemmcast::app
