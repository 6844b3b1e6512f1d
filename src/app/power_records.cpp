#include "power_records.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace gemmcast::app {
namespace {

/// The row that the column marks, unless that is the limit that was asked about.
const Record* saving_row(std::span<const Record> sweep, std::string_view mark) {
  const auto row = std::ranges::find_if(sweep, [&](const Record& one) {
    return one.number(mark) == 1.0 && one.number("energy_change_pct") < 0.0;
  });
  return row == sweep.end() ? nullptr : &*row;
}

std::string saving_text(const Record& row) {
  return fmt::format("{:g} W saves {:.1f}% of the energy ({:.1f}% at worst), for {:.1f}% more time",
                     row.number("power_limit_w").value(), -row.number("energy_change_pct").value(),
                     -row.number("energy_change_hi_pct").value(),
                     row.number("time_change_pct").value());
}

std::vector<double> point_of(const Record& row) {
  return {row.number("time_change_pct").value(), row.number("energy_change_pct").value()};
}

}  // namespace

void add_board_settings(Record& record, const Cluster& cluster) {
  record.add("power_limit_w", cell_of(cluster.power_limit_w))
      .add("sm_clock_mhz", cell_of(cluster.clock_mhz));
}

void add_gpu_power(Record& record, const std::optional<GpuPower>& power,
                   const std::string& prefix) {
  record.add(prefix + "gpu_power_w", power ? Cell{power->mean_w} : Cell{})
      .add(prefix + "gpu_power_lo_w", power ? Cell{power->interval_w.low} : Cell{})
      .add(prefix + "gpu_power_hi_w", power ? Cell{power->interval_w.high} : Cell{})
      .add(prefix + "clock_mhz", power ? cell_of(power->clock_mhz) : Cell{});
}

void add_bill(Record& record, const Bill& bill, double copies) {
  for (const auto& [column, value] : {std::pair{"pred_facility_w", bill.facility_w},
                                      {"usd_per_hour", bill.usd},
                                      {"rent_usd_per_hour", bill.rent_usd},
                                      {"pred_owning_usd_per_hour", bill.owning_usd},
                                      {"pred_electricity_usd_per_hour", bill.electricity_usd},
                                      {"pred_co2_kg_per_hour", bill.co2_kg}})
    record.add(column, value ? Cell{copies * *value} : Cell{});
  record.add("pred_break_even_days", cell_of(bill.break_even_days))
      .add("bill_leaves_out", cell_of(fmt::format("{}", fmt::join(bill.leaves_out, "; "))));
}

void add_tradeoff(Record& record, const Tradeoff& tradeoff) {
  record.add("time_change_pct", 100 * (tradeoff.time_ratio - 1))
      .add("energy_change_pct", 100 * (tradeoff.energy_ratio - 1))
      .add("energy_change_hi_pct", 100 * (tradeoff.most_energy_ratio - 1))
      .add("recommended", std::int64_t{tradeoff.is_best})
      .add("least_energy", std::int64_t{tradeoff.is_least_energy});
}

void add_limit_advice(Record& record, std::span<const Record> sweep) {
  for (const auto& [mark, prefix] :
       {std::pair<std::string_view, std::string>{"recommended", "best_limit"},
        {"least_energy", "least_energy_limit"}}) {
    const Record* row = saving_row(sweep, mark);
    record.add(prefix + "_w", row != nullptr ? row->cell("power_limit_w") : Cell{})
        .add(prefix + "_slowdown_pct", row != nullptr ? row->cell("time_change_pct") : Cell{})
        .add(prefix + "_saving_pct",
             row != nullptr ? Cell{-row->number("energy_change_pct").value()} : Cell{});
  }
}

std::string limit_advice_text(std::span<const Record> sweep) {
  const Record* best = saving_row(sweep, "recommended");
  const Record* least = saving_row(sweep, "least_energy");
  if (least == nullptr) return "No power limit saves more energy than the model's error.";
  if (best == least)
    return fmt::format("A limit of {}. None is sure to save more.", saving_text(*best));
  return fmt::format(
      "{} Past that slowdown, {}.",
      best == nullptr
          ? "Within --max-slowdown, no power limit saves more energy than the model's error."
          : fmt::format("Within --max-slowdown, a limit of {}.", saving_text(*best)),
      saving_text(*least));
}

Table shown_limits(std::span<const Record> sweep, std::string name) {
  Records rows;
  for (const Record& one : sweep) {
    const auto change = [&](std::string_view column) {
      return fmt::format("{:+.1f}%", one.number(column).value());
    };
    // A language model's sweep is of its generation.
    const std::string power =
        one.number("pred_generation_gpu_power_w") ? "pred_generation_" : "pred_";
    rows.emplace_back()
        .add("limit W", one.cell("power_limit_w"))
        .add("MHz", one.cell(power + "clock_mhz"))
        .add("W", one.cell(power + "gpu_power_w"))
        .add("time", change("time_change_pct"))
        .add("energy", change("energy_change_pct"))
        .add("at worst", change("energy_change_hi_pct"))
        .add("advice", one.number("recommended") == 1.0    ? Cell{"recommended"}
                       : one.number("least_energy") == 1.0 ? Cell{"least energy"}
                                                           : Cell{});
  }
  return table_of(std::move(name), rows);
}

void add_limits(report::Section& section, std::span<const Record> sweep) {
  using report::Series;
  // Past this the curve only climbs, and would flatten the part that matters.
  constexpr double kMostSlowdownPct = 100;
  if (sweep.empty()) return;
  const std::string device =
      sweep.front().text(sweep.front().text("target").empty() ? "device" : "target");
  Series line{"Each limit"}, band{line.name, Series::Style::band};
  for (const Record& row : sweep) {
    if (row.number("time_change_pct") > kMostSlowdownPct) continue;
    line.points.push_back(point_of(row));
    band.points.emplace_back(point_of(row)).push_back(row.number("energy_change_hi_pct").value());
  }
  report::Chart chart{"Energy against time, by power limit, on " + device,
                      {"Time (% more)"},
                      {"Energy (% more)"},
                      {band, line},
                      limit_advice_text(sweep) + " Shaded: the model's error."};
  for (const auto& [mark, label] :
       {std::pair{"least_energy", "Least energy"}, {"recommended", "Recommended"}}) {
    if (const Record* row = saving_row(sweep, mark))
      chart.series.push_back(
          {fmt::format("{}: {:g} W", label, row->number("power_limit_w").value()),
           Series::Style::dots,
           {point_of(*row)}});
  }
  section.charts.push_back(std::move(chart));
  section.tables.push_back(shown_limits(sweep, "Power limits on " + device));
}

}  // namespace gemmcast::app
