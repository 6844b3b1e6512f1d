#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "learn/scoring.hpp"
#include "learn/screening.hpp"
#include "sections.hpp"
#include "summaries.hpp"

namespace gemmcast::report {
namespace {

constexpr std::array kTargetNames{"time", "power", "energy", "throughput"};
constexpr std::array kTargetUnits{"ms", "W", "J", "TFLOP/s"};

Chart agreement_chart(const Model& model, Rows rows, Target target) {
  const auto at = static_cast<std::size_t>(target);
  if (target == Target::power || target == Target::energy)
    std::erase_if(rows, [](const Measurement* row) { return !has_sound_power(*row); });
  std::erase_if(rows, [&](const Measurement* row) { return !measured_value(*row, target); });
  const auto axis = [&](const char* which) {
    return Axis{fmt::format("{} {} ({})", which, kTargetNames[at], kTargetUnits[at]),
                target != Target::power};
  };
  Chart chart{fmt::format("Predicted against measured {}", kTargetNames[at]), axis("Measured"),
              axis("Predicted")};
  Interval span{HUGE_VAL, 0};
  for (const auto& [device, group] : largest_groups(
           sample_of(rows, kMostDots), [](const Query& query) { return query.device->name; })) {
    Series& dots = chart.series.emplace_back(Series{device, Series::Style::dots});
    for (const Outcome& outcome : outcomes_of(model, group)) {
      const double measured = measured_value(*outcome.row, target).value();
      if (const auto predicted = predicted_value(outcome.prediction, target))
        dots.points.push_back({measured, *predicted});
      span = {std::min(span.low, measured), std::max(span.high, measured)};
    }
  }
  chart.series.push_back(
      {"Exact", Series::Style::guide, {{span.low, span.low}, {span.high, span.high}}});
  return chart;
}

}  // namespace

Section accuracy_section(const Model& model, const Rows& rows) {
  Section section{"The model against the measurements",
                  "Rows that the model learnt from flatter it: gemmcast evaluate holds rows out."};
  if (std::ranges::none_of(rows, [](const Measurement* row) { return has_sound_power(*row); }))
    section.note += " No row has a measured power, so power and energy are not compared.";
  for (const Target target : kTargets)
    section.charts.push_back(agreement_chart(model, rows, target));
  const std::vector<Outcome> outcomes = outcomes_of(model, rows);
  BySize errors_pct;
  for (const auto& [row, prediction] : outcomes) {
    if (learn::computes(row->query))
      errors_pct.add(size_of(row->query),
                     100 * std::abs(prediction.runtime_ms / row->runtime_ms - 1));
  }
  section.charts.push_back(
      {"Error by size",
       kSizeAxis,
       {"Error in time (%)"},
       {errors_pct.quantile("Median", 0.5), errors_pct.quantile("90th percentile", 0.9)}});

  Table metrics{"Error metrics",
                {"Target", "Device", "Rows", "R²", "Mean error (%)", "Median (%)",
                 "90th percentile (%)", "In 90% interval (%)"},
                {}};
  const std::vector<Score> scores = score_by_device(outcomes);
  const bool is_one_device = std::ranges::all_of(rows, [&](const Measurement* row) {
    return row->query.device == rows.front()->query.device;
  });
  for (const Score& one : scores) {
    if (is_one_device && one.device == kAllDevices) continue;
    metrics.rows.push_back({one.target, one.device, cell_of(one.rows), cell_of(one.r2),
                            one.mean_error_pct, one.median_error_pct, one.p90_error_pct,
                            cell_of(one.coverage_pct)});
  }
  Table doubts{"Rows that look wrong: they count above, and this is what training does with them",
               {"Finding"},
               {}};
  for (const Finding& finding : screen(rows).findings) doubts.rows.push_back({finding.sentence});
  section.tables = {std::move(metrics), std::move(doubts)};
  return section;
}

Section model_section(const Model& model, const std::vector<Query>& likes) {
  const Axis edge{"m = n = k", true};
  Chart rate{"Predicted throughput of square GEMMs",
             edge,
             {"Throughput (TFLOP/s)", true},
             {},
             "Shaded: the 90% interval."};
  Chart power{"Predicted power of square GEMMs", edge, {"Power (W)"}};
  Predictor predictor(model);
  for (Query query : std::span(likes).first(std::min(likes.size(), kMostSeries))) {
    const std::string name = fmt::format("{} {} {}", query.device->name,
                                         to_string(query.gemm.dtype), query.kernel.family);
    Series line{name}, band{name, Series::Style::band}, watts{name};
    for (int step = 0; step <= 32; ++step) {
      const double size = 16 * std::round(std::exp2(2 + step / 4.0));
      query.gemm.m = query.gemm.n = query.gemm.k = static_cast<std::int64_t>(size);
      const Prediction answer = predictor.predict(query);
      line.points.push_back({size, answer.tflops});
      if (const auto& ms = answer.runtime_interval_ms)
        band.points.push_back({size, answer.tflops * answer.runtime_ms / ms->high,
                               answer.tflops * answer.runtime_ms / ms->low});
      if (answer.power_w) watts.points.push_back({size, *answer.power_w});
    }
    rate.series.insert(rate.series.end(), {band, line});
    power.series.push_back(std::move(watts));
  }
  Chart importance{.title = "What the trees for time attend to",
                   .x = {"Share of the fall in loss (%)"},
                   .series = {{}},
                   .kind = Chart::Kind::bars};
  for (const auto& [feature, share] : feature_importance(model, Target::runtime)) {
    if (importance.labels.size() == 12) break;
    importance.series[0].points.push_back(
        {static_cast<double>(importance.labels.size()), 100 * share});
    importance.labels.push_back(feature);
  }
  return {"The model", "", {rate, power, importance}};
}

}  // namespace gemmcast::report
