#include "report_parts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "jobs.hpp"
#include "learn/family.hpp"
#include "learn/screening.hpp"
#include "network/network.hpp"
#include "power_records.hpp"
#include "report/sections.hpp"

namespace gemmcast::app {
namespace {

using report::Chart;
using report::Series;

/// One line for each value of `by`.
std::vector<Series> lines_of(std::span<const Record> records, std::string_view by,
                             std::string_view x, std::string_view y) {
  std::map<double, Series> lines;
  for (const Record& record : records) {
    if (!record.number(x) || !record.number(y)) continue;
    const double key = record.number(by).value_or(0);
    lines.try_emplace(key, Series{fmt::format("{} {:g}", by == "gpus" ? "GPUs:" : by, key)})
        .first->second.points.push_back({*record.number(x), *record.number(y)});
  }
  std::vector<Series> series;
  for (auto& [key, line] : lines) {
    std::ranges::sort(line.points);
    if (series.size() < 8) series.push_back(std::move(line));
  }
  return series;
}

std::vector<Record> imported_records(importers::ForeignFile& file, const Catalogue& catalogue,
                                     const importers::ImportOptions& options) {
  const std::vector<std::string> columns = file.columns();
  std::vector<Record> records;
  file.read(catalogue, options, [&](const Row& row) {
    if (records.size() == 1000) return;
    Record& record = records.emplace_back();
    for (std::size_t at = 0; at < row.size(); ++at) record.add(columns[at], row[at]);
  });
  return records;
}

}  // namespace

report::Section network_section(const std::string& name,
                                const std::shared_ptr<const Device>& device,
                                const NetworkSettings& given, Session& session) {
  NetworkSettings settings = given;
  Jobs jobs(session);
  const workload::Workload workload = jobs.workload_of(name, settings);
  if (!device) throw InputError("--device is missing: 'gemmcast devices' lists them");
  if (settings.cluster.power_limits.size() > 1 || settings.cluster.clocks_mhz.size() > 1)
    throw InputError("a report takes one --power-limit and one --clock");
  if (settings.gpus.empty()) settings.gpus = {1, 2, 4, 8};
  if (settings.batches.empty() && !workload.linpack_order) settings.batches = {1, 16, 64};
  Records records;
  NetworkRun last;
  for (const NetworkRun& run :
       jobs.network_runs(workload, settings, jobs.clusters_of(device, settings.cluster).front()))
    records.push_back(record_of(workload, last = run));
  const double most_gpus = *std::ranges::max(records, {}, [](const Record& record) {
                              return record.number("gpus");
                            }).number("gpus");
  Chart scaling{"Scaling",
                {"GPUs"},
                {"Speed-up over one GPU (times)"},
                lines_of(records, "batch", "gpus", "pred_speedup")};
  scaling.series.push_back({"Ideal", Series::Style::guide, {{1, 1}, {most_gpus, most_gpus}}});
  last.layers.resize(std::min<std::size_t>(last.layers.size(), 5));
  Chart costliest{.title = fmt::format("The costliest layers, at batch {:g}",
                                       records.back().number("batch").value_or(1)),
                  .x = {"Time (ms)"},
                  .series = {{}},
                  .kind = Chart::Kind::bars};
  for (const LayerCost& layer : last.layers) {
    costliest.series[0].points.push_back(
        {static_cast<double>(costliest.labels.size()), layer.time_ms});
    costliest.labels.push_back(layer.name);
  }
  const auto word = [&](std::string_view column) {
    return std::get<std::string>(records.front().cell(column));
  };
  report::Section section{
      fmt::format("{} on {}", word("network"), word("device")),
      fmt::format("Predicted: {}, {}, {}.", word("mode"), word("dtype"), word("stack")),
      {scaling,
       {"Throughput against batch",
        {"Batch for each GPU", true},
        {"Throughput (samples/s)", true},
        lines_of(records, "gpus", "batch", "pred_samples_per_s")},
       costliest},
      {shown_table(records,
                   {{"batch", "Batch"},
                    {"gpus", "GPUs"},
                    {"pred_step_ms", "Step (ms)"},
                    {"pred_step_lo_ms", "90% from"},
                    {"pred_step_hi_ms", "to"},
                    {"pred_samples_per_s", "Samples/s"},
                    {"pred_tokens_per_s", "Tokens/s"},
                    {"pred_gflops", "GFLOP/s"},
                    {"pred_power_w", "Power (W)"},
                    {"pred_energy_j", "Energy (J)"},
                    {"memory_gb", "Memory (GB)"},
                    {"fits", "Fits"},
                    {"basis", "Basis"},
                    {"uncosted", "Not costed"}},
                   "Results")}};
  add_limits(section,
             limit_records(network_limits(jobs.costs(), workload, last.job, {}),
                           [&](const NetworkRun& run) { return record_of(workload, run); }));
  return section;
}

report::Section power_section(importers::ForeignFile& file, const Catalogue& catalogue,
                              importers::ImportOptions options) {
  std::map<std::string, report::Trace> traces;
  options.on_power = [&](const std::string& gpu, double elapsed_s, double power_w) {
    if (traces.size() < 8 || traces.contains(gpu)) traces[gpu].add(elapsed_s, power_w);
  };
  const std::vector<Record> gpus = imported_records(file, catalogue, options);
  const bool has_times = std::ranges::any_of(
      gpus, [](const Record& gpu) { return gpu.number("duration_s").has_value(); });
  Chart chart{"Power trace",
              {has_times ? "Time (s)" : "Sample"},
              {"Power (W)"},
              {},
              "Up to eight GPUs. Neighbouring samples of a long log are averaged."};
  for (const auto& [gpu, trace] : traces) chart.series.push_back(trace.series("GPU " + gpu));
  return {file.name(),
          "",
          {chart},
          {shown_table(gpus,
                       {{"gpu", "GPU"},
                        {"name", "Name"},
                        {"samples", "Samples"},
                        {"duration_s", "Duration (s)"},
                        {"mean_power_w", "Mean power (W)"},
                        {"max_power_w", "Highest (W)"},
                        {"energy_j", "Energy (J)"}},
                       "Energy")}};
}

report::Section soak_section(importers::ForeignFile& file) {
  TableReader table(std::make_unique<TextSource>(file.name(), file.as_text()), {"elapsed_s"},
                    TableReader::Names::as_written);
  constexpr std::array<Shown, 4> kTraced{{{"tflops", "Throughput (TFLOP/s)"},
                                          {"power_w", "Power (W)"},
                                          {"clock_mhz", "Clock (MHz)"},
                                          {"temp_c", "Temperature (°C)"}}};
  std::vector<std::array<report::Trace, kTraced.size()>> runs;
  for (double last_s = HUGE_VAL; table.next();) {
    // A file may hold several soaks, each from its own start.
    const double elapsed_s = table.number(table.column("elapsed_s")).value_or(0);
    if (elapsed_s < std::exchange(last_s, elapsed_s)) {
      if (runs.size() == 8) break;
      runs.emplace_back();
    }
    for (std::size_t at = 0; at < kTraced.size(); ++at) {
      if (const auto value = table.number(table.column(kTraced[at].column)))
        runs.back()[at].add(elapsed_s, *value);
    }
  }
  report::Section section{file.name()};
  for (std::size_t at = 0; at < kTraced.size(); ++at) {
    Chart& chart = section.charts.emplace_back(Chart{fmt::format("Soak: {}", kTraced[at].heading),
                                                     {"Time (s)"},
                                                     {std::string(kTraced[at].heading)}});
    for (std::size_t run = 0; run < runs.size(); ++run)
      chart.series.push_back(runs[run][at].series(fmt::format("Run {}", run + 1)));
  }
  return section;
}

report::Section imported_section(importers::ForeignFile& file, const Catalogue& catalogue,
                                 const importers::ImportOptions& options) {
  const std::vector<Record> records = imported_records(file, catalogue, options);
  return {file.name(),
          fmt::format("Read as {}.", file.format_name()),
          {{"Collective bandwidth",
            {"Message (bytes)", true},
            {"Bus bandwidth (GB/s)"},
            lines_of(records, "gpus", "bytes", "bus_gb_s")}},
          {table_of("Rows", records)}};
}

void SideBySide::begin_file(const std::string& name) { m_files.push_back(name); }

void SideBySide::add(const TableReader& table, const Measurement& row) {
  constexpr std::size_t kMostProblems = 20000;
  const Query& query = row.query;
  if (m_systems.rows.empty() ||
      std::get<std::string>(m_systems.rows.back().front()) != m_files.back()) {
    Row& system = m_systems.rows.emplace_back(Row{m_files.back(), query.device->name});
    for (const char* name :
         {"x_device_name", "x_driver", "x_libraries", "x_cpu", "x_governor", "x_os", "x_compiler"})
      system.push_back(cell_of(table.text(table.column(name))));
  }
  // Any device will do in the key, so long as it is the same for all files.
  static const auto any_device = std::make_shared<const Device>();
  Query key{query.gemm, any_device, query.kernel, query.regime};
  key.operation = query.operation;
  if (query.device->is_cpu() && key.kernel.family == "blas") key.kernel.family = kVendorFamily;
  if (cores_used(query) == query.device->sm_count)
    std::erase_if(key.kernel.parameters,
                  [](const auto& parameter) { return parameter.first == kThreadsParameter; });
  const std::uint64_t print = query_fingerprint(key);
  if (!m_place_of.contains(print)) {
    if (m_problems.size() == kMostProblems) return;
    m_place_of[print] = m_problems.size();
    const std::string tile = query.kernel.has_tile()
                                 ? fmt::format(" {}x{}", *query.kernel.tile_m, *query.kernel.tile_n)
                                 : "";
    m_problems.push_back(
        {fmt::format(
             "{} {} {}{}", learn::subject_of(query), to_string(query.gemm.dtype),
             query.operation ? fmt::format("batch {}", query.gemm.batch) : query.kernel.family,
             tile),
         {}});
  }
  std::vector<Result>& results = m_problems[m_place_of[print]].results;
  if (!results.empty() && results.back().file == m_files.size() - 1) return;
  const auto number = [&](std::string_view name) { return table.number(table.column(name)); };
  results.push_back({m_files.size() - 1, row.runtime_ms, number("x_stderr_ms"), number("x_runs"),
                     number("x_min_ms"), number("x_max_ms")});
}

report::Section SideBySide::section() const {
  constexpr std::size_t kMostShown = 12;
  std::vector<const Problem*> shown;
  shown.reserve(m_problems.size());
  for (const Problem& problem : m_problems) shown.push_back(&problem);
  std::ranges::stable_sort(shown, std::greater(),
                           [](const Problem* problem) { return problem->results.size(); });
  shown.resize(std::min(shown.size(), kMostShown));

  Chart chart{.title = "Time, over the quickest file's",
              .x = {"Relative time (times)"},
              .note = "Whiskers: one standard error.",
              .kind = Chart::Kind::bars};
  for (const std::string& file : m_files) chart.series.push_back({file});
  Table table{"Results",
              {"Operation", "File", "Time (ms)", "Standard error (ms)", "Runs", "Minimum (ms)",
               "Maximum (ms)"},
              {}};
  for (const Problem* problem : shown) {
    const double quickest_ms =
        std::ranges::min(problem->results, {}, &Result::runtime_ms).runtime_ms;
    for (const Result& one : problem->results) {
      table.rows.push_back({problem->label, m_files[one.file], one.runtime_ms,
                            cell_of(one.stderr_ms), cell_of(one.runs), cell_of(one.min_ms),
                            cell_of(one.max_ms)});
      if (problem->results.size() < 2) continue;
      auto& point = chart.series[one.file].points.emplace_back(
          std::vector{static_cast<double>(chart.labels.size()), one.runtime_ms / quickest_ms});
      if (one.stderr_ms)
        point.insert(point.end(), {(one.runtime_ms - *one.stderr_ms) / quickest_ms,
                                   (one.runtime_ms + *one.stderr_ms) / quickest_ms});
    }
    if (problem->results.size() > 1) chart.labels.push_back(problem->label);
  }
  return {m_files.size() > 1 ? "Files side by side" : "Results and system",
          fmt::format("Up to {} operations, those that most files share first.", kMostShown),
          {chart},
          {table, m_systems}};
}

}  // namespace gemmcast::app
