#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "learn/screening.hpp"
#include "sections.hpp"
#include "summaries.hpp"

namespace gemmcast::report {
namespace {

std::string device_and_dtype(const Query& query) {
  return fmt::format("{} {}", query.device->name, to_string(query.gemm.dtype));
}

std::string kernel_and_tile(const Query& query) {
  const Kernel& kernel = query.kernel;
  if (query.operation) {
    return fmt::format("{} {} {}", std::get<std::string>(query.operation->cells().front().second),
                       learn::family_of(query).traits(query).kernels,
                       query.engine ? to_string(*query.engine) : "");
  }
  return kernel.has_tile() ? fmt::format("{} {}x{}", kernel.family, *kernel.tile_m, *kernel.tile_n)
                           : kernel.family;
}

/// A row's own power where that is sound, and else the model's.
class Powers {
 public:
  Powers(const Model& model, const Rows& rows)
      : m_predictor(model), m_is_measured(std::ranges::any_of(rows, [](const Measurement* row) {
          return has_sound_power(*row);
        })) {}

  std::optional<double> of(const Measurement& row) {
    return !m_is_measured         ? m_predictor.predict(row.query).power_w
           : has_sound_power(row) ? row.power_w
                                  : std::nullopt;
  }
  [[nodiscard]] const char* origin() const { return m_is_measured ? "Measured" : "Predicted"; }

 private:
  Predictor m_predictor;
  bool m_is_measured;
};

void add_size_charts(const Rows& rows, Powers& powers, Section& section) {
  const bool is_one_device = largest_groups(rows, device_and_dtype).size() == 1;
  const std::string note = "Medians, for the eight kernels and tiles with most rows.";
  Chart time{"Time against size, for each tile", kSizeAxis, {"Time (ms)", true}, {}, note};
  Chart power{"Power against size, for each tile",
              kSizeAxis,
              {std::string(powers.origin()) + " power (W)"},
              {},
              note};
  for (const auto& [name, group] : largest_groups(rows, [&](const Query& query) {
         return (is_one_device ? "" : device_and_dtype(query) + " ") + kernel_and_tile(query);
       })) {
    BySize times_ms, powers_w;
    for (const Measurement* row : sample_of(group, 20000)) {
      times_ms.add(size_of(row->query), row->runtime_ms);
      if (const auto power_w = powers.of(*row)) powers_w.add(size_of(row->query), *power_w);
    }
    time.series.push_back(times_ms.quantile(name, 0.5));
    power.series.push_back(powers_w.quantile(name, 0.5));
  }
  section.charts.insert(section.charts.end(), {time, power});
}

Chart roofline_chart(const Rows& rows) {
  Chart chart{"Roofline",
              {"Arithmetic intensity (operations/byte)", true},
              {"Throughput (TFLOP/s)", true},
              {},
              "Operands that stay in cache can pass the sloping roof."};
  const auto groups = largest_groups(rows, device_and_dtype);
  for (const auto& [name, group] : groups) {
    Series dots{name, Series::Style::dots};
    for (const Measurement* row : sample_of(group, kMostDots / groups.size()))
      dots.points.push_back(
          {learn::intensity_of(row->query), measured_value(*row, Target::throughput).value()});
    chart.series.push_back(std::move(dots));
    chart.series.push_back(roof_of(group.front()->query));
  }
  return chart;
}

/// Of the problem that was run in most ways.
Chart pareto_chart(const Rows& rows, Powers& powers) {
  std::map<std::uint64_t, Rows> problems;
  for (const Measurement* row : rows)
    problems[query_fingerprint({.gemm = row->query.gemm,
                                .device = row->query.device,
                                .operation = row->query.operation})]
        .push_back(row);
  const Rows& rivals = std::ranges::max_element(problems, {}, [](const auto& problem) {
                         return problem.second.size();
                       })->second;
  if (rivals.size() < 2) return {};
  std::vector<std::vector<double>> points;
  for (const Measurement* row : rivals) {
    if (const auto power_w = powers.of(*row))
      points.push_back({row->runtime_ms, *power_w * row->runtime_ms * 1e-3});
  }
  std::ranges::sort(points);
  Series all{"All runs", Series::Style::dots};
  Series front{"Pareto front"};
  for (std::size_t at = 0; at < points.size(); ++at) {
    if (at % (1 + points.size() / kMostDots) == 0) all.points.push_back(points[at]);
    if (front.points.size() < kMostDots &&
        (front.points.empty() || points[at][1] < front.points.back()[1]))
      front.points.push_back(points[at]);
  }
  const Query& query = rivals.front()->query;
  return {"Time and energy: the Pareto front",
          {"Time (ms)", true},
          {"Energy (J)", true},
          {all, front},
          fmt::format("{} on {}. {} power times measured time.", learn::subject_of(query),
                      device_and_dtype(query), powers.origin())};
}

/// Ties share their mean rank. The result has a mean of 0 and a length of 1, or is empty when
/// nothing varies.
std::vector<double> standard_ranks(const std::vector<double>& values) {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  if (sorted.empty() || sorted.front() == sorted.back()) return {};
  std::vector<double> ranks;
  ranks.reserve(values.size());
  for (const double value : values) {
    const auto [first, last] = std::equal_range(sorted.begin(), sorted.end(), value);
    ranks.push_back(static_cast<double>((first - sorted.begin()) + (last - sorted.begin()) -
                                        std::ssize(sorted)));
  }
  const double length =
      std::sqrt(std::inner_product(ranks.begin(), ranks.end(), ranks.begin(), 0.0));
  for (double& rank : ranks) rank /= length;
  return ranks;
}

Chart correlation_chart(Rows rows) {
  const auto lacks_power = [](const Measurement* row) { return !has_sound_power(*row); };
  if (!std::ranges::all_of(rows, lacks_power)) std::erase_if(rows, lacks_power);
  constexpr std::array kNames{"m",         "n",    "k",     "operations", "bytes",     "intensity",
                              "tile area", "time", "power", "energy",     "throughput"};
  std::array<std::vector<double>, kNames.size()> columns;
  for (const Measurement* row : sample_of(rows, 20000)) {
    const Gemm& gemm = row->query.gemm;
    const double power_w = has_sound_power(*row) ? *row->power_w : 0;
    const std::array values{
        static_cast<double>(gemm.m),
        static_cast<double>(gemm.n),
        static_cast<double>(gemm.k),
        learn::operations_of(row->query),
        learn::family_of(row->query).least_bytes(row->query),
        learn::intensity_of(row->query),
        1.0 * row->query.kernel.tile_m.value_or(0) * row->query.kernel.tile_n.value_or(0),
        row->runtime_ms,
        power_w,
        power_w * row->runtime_ms,
        learn::operations_of(row->query) / row->runtime_ms};
    for (std::size_t at = 0; at < values.size(); ++at) columns[at].push_back(values[at]);
  }
  Chart chart{.title = "Correlations",
              .series = {{}},
              .note = "Spearman's rank correlation, between the quantities that vary.",
              .kind = Chart::Kind::heat_map};
  std::vector<std::vector<double>> ranks;
  for (std::size_t at = 0; at < columns.size(); ++at) {
    std::vector<double> column = standard_ranks(columns[at]);
    if (column.empty()) continue;
    ranks.push_back(std::move(column));
    chart.labels.emplace_back(kNames[at]);
  }
  for (std::size_t row = 0; row < ranks.size(); ++row) {
    for (std::size_t column = 0; column < ranks.size(); ++column)
      chart.series[0].points.push_back(
          {static_cast<double>(column), static_cast<double>(row),
           std::inner_product(ranks[row].begin(), ranks[row].end(), ranks[column].begin(), 0.0)});
  }
  return chart;
}

}  // namespace

Series roof_of(const Query& query) {
  const double peak_tflops = query.device->peak_tflops(query.gemm.dtype).value();
  const double tb_s = query.device->memory_gb_s / 1e3;
  return {"Peak rate and bandwidth",
          Series::Style::guide,
          {{0.25, std::min(peak_tflops, 0.25 * tb_s)},
           {peak_tflops / tb_s, peak_tflops},
           {std::max(2e4, peak_tflops / tb_s), peak_tflops}}};
}

Section measurement_section(const Model& model, const Rows& rows) {
  Section section{"Measurements", fmt::format("{} rows. Scatter plots show a sample of up to {}.",
                                              rows.size(), kMostDots)};
  Rows drawn = rows;
  std::erase_if(drawn, [](const Measurement* row) { return !learn::computes(row->query); });
  if (drawn.empty()) return section;
  Powers powers(model, drawn);
  add_size_charts(drawn, powers, section);
  section.charts.insert(section.charts.end(), {roofline_chart(drawn), pareto_chart(drawn, powers),
                                               correlation_chart(drawn)});
  return section;
}

}  // namespace gemmcast::report
