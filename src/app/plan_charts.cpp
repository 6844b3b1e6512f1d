// Plans for a person, from their columns, so that a saved table draws as a fresh answer does.

#include <fmt/format.h>

#include "core/text.hpp"
#include "plans.hpp"
#include "power_records.hpp"

namespace gemmcast::app {
namespace {

using report::Chart;
using report::Series;

/// A line for each device, and the first plan as a dot.
void add_curves(Chart& chart, const Record& first, const Records& curve, std::string_view x,
                std::string_view y) {
  std::map<std::string, Series> lines;
  for (const Record& point : curve) {
    if (point.number(x) && point.number(y))
      lines.try_emplace(point.text("device"), Series{point.text("device")})
          .first->second.points.push_back({*point.number(x), *point.number(y)});
  }
  for (auto& [device, line] : lines) {
    std::ranges::sort(line.points);
    if (chart.series.size() < 7) chart.series.push_back(std::move(line));
  }
  if (first.number(x) && first.number(y))
    chart.series.push_back(
        {"The first plan", Series::Style::dots, {{*first.number(x), *first.number(y)}}});
}

}  // namespace

Chart parts_chart(std::string title, std::string axis,
                  const std::vector<std::pair<std::string, double>>& parts) {
  Chart chart{
      .title = std::move(title), .x = {std::move(axis)}, .series = {{}}, .kind = Chart::Kind::bars};
  for (const auto& [name, value] : parts) {
    chart.series[0].points.push_back({static_cast<double>(chart.labels.size()), value});
    chart.labels.push_back(name);
  }
  return chart;
}

std::string split_text(const Record& plan) {
  std::vector<std::string> parts;
  for (const auto& [column, label] : {std::pair{"tensor", "tp"},
                                      {"pipeline", "pp"},
                                      {"virtual_stages", "v"},
                                      {"context", "cp"},
                                      {"attention_data", "dp"},
                                      {"expert", "ep"}}) {
    if (plan.number(column) > 1.0)
      parts.push_back(fmt::format("{}{:g}", label, *plan.number(column)));
  }
  return parts.empty() ? "none" : fmt::format("{}", fmt::join(parts, " "));
}

std::vector<std::pair<std::string, double>> parts_of(const Record& plan, std::string_view prefix,
                                                     std::string_view unit) {
  std::vector<std::pair<std::string, double>> parts;
  for (const auto& [column, cell] : plan.cells) {
    if (!column.starts_with(prefix) || !column.ends_with(unit) ||
        column.size() <= prefix.size() + unit.size() || !(plan.number(column) > 0.0))
      continue;
    const std::string name =
        column.substr(prefix.size(), column.size() - prefix.size() - unit.size());
    if (name != "lo" && name != "hi")
      parts.emplace_back(name == "gemm" ? "GEMMs" : name, *plan.number(column));
  }
  std::ranges::stable_sort(parts, std::greater(), &std::pair<std::string, double>::second);
  return parts;
}

Table shown_plans(Records plans, std::string name) {
  const bool all_fit = std::ranges::all_of(plans, [](const Record& plan) {
    const Cell fits = plan.cell("pred_fits");
    return !std::holds_alternative<bool>(fits) || std::get<bool>(fits);
  });
  for (Record& plan : plans) {
    const Cell is_close = plan.cell("pred_memory_is_close");
    plan.add("split", split_text(plan));
    if (!all_fit) plan.add("fits", plan.cell("pred_fits"));
    if (std::holds_alternative<bool>(is_close) && std::get<bool>(is_close))
      plan.add("close", "close");
    if (plan.number("replicas") > 1.0) plan.add("copies", plan.cell("replicas"));
    if (const auto joules = plan.number("pred_j_per_million_tokens");
        joules && plan.number("pred_tpot_ms"))
      plan.add("joules", *joules / 1e6);
  }
  return shown_table(plans,
                     {{"device", "device"},
                      {"copies", "replicas"},
                      {"gpus", "GPUs"},
                      {"split", "split"},
                      {"shard", "shard"},
                      {"recompute", "recompute"},
                      {"micro_batch", "micro"},
                      {"power_limit_w", "limit W"},
                      {"sm_clock_mhz", "MHz"},
                      {"pred_batch", "batch"},
                      {"pred_ttft_ms", "TTFT ms"},
                      {"pred_tpot_ms", "TPOT ms"},
                      {"pred_gpu_tokens_per_s", "tokens/s/GPU"},
                      {"pred_tokens_per_s", "tokens/s"},
                      {"pred_mfu", "MFU"},
                      {"pred_gpu_power_w", "W"},
                      {"joules", "J/token"},
                      {"pred_usd_per_million_tokens", "$/M"},
                      {"pred_days", "days"},
                      {"pred_usd", "$"},
                      {"pred_mwh", "MWh"},
                      {"pred_memory_gib", "GiB"},
                      {"fits", "fits"},
                      {"close", "memory"}},
                     std::move(name));
}

report::Section plan_section(const Records& plans, const Records& curve) {
  const Record& first = plans.front();
  const bool serves = first.number("pred_tpot_ms").has_value();
  Chart chart = serves ? Chart{"Speed for each user against each GPU",
                               {"Tokens/s for each user"},
                               {"Tokens/s for each GPU"}}
                       : Chart{"Scaling at this batch", {"GPUs", true}, {"Tokens/s", true}};
  add_curves(chart, first, curve, serves ? "pred_user_tokens_per_s" : "gpus",
             serves ? "pred_gpu_tokens_per_s" : "pred_tokens_per_s");
  report::Section section{
      fmt::format("{} {}", serves ? "Serving" : "Training", first.text("config")),
      "",
      {chart,
       parts_chart(serves ? "Where a decoding step goes" : "Where a step goes", "Time (ms)",
                   parts_of(first, "pred_step_", "_ms")),
       parts_chart("Peak memory of a GPU", "Memory (GiB)",
                   parts_of(first, "pred_memory_", "_gib"))},
      {shown_plans(plans, "Plans")}};
  const std::string figure = serves ? "pred_tpot" : "pred_step";
  if (const auto low_ms = first.number(figure + "_lo_ms"),
      high_ms = first.number(figure + "_hi_ms");
      low_ms && high_ms)
    section.note =
        fmt::format("The first plan's time for each {} has a 90% interval of {} to {} ms. ",
                    serves ? "token" : "step", short_number(*low_ms), short_number(*high_ms));
  for (const auto& [column, label] :
       {std::pair{"bound_by", "No plan meets the goal. The first is bound by"},
        {"advice", "Advice:"},
        {"estimated", "No measurement checks:"},
        {"bill_leaves_out", "The bill leaves out"},
        {"approximated", "Approximated:"}}) {
    if (!first.text(column).empty())
      section.note += fmt::format("{} {}. ", label, first.text(column));
  }
  Table launch{"To start the first plan", {"Step", "Command"}, {}};
  for (const auto& [column, label] : {std::pair{"launch", "Start"},
                                      {"launch_other_nodes", "Other nodes"},
                                      {"launch_power_limit", "Power limit"},
                                      {"launch_notes", "Notes"}}) {
    if (!first.text(column).empty())
      launch.rows.push_back({std::string(label), first.text(column)});
  }
  if (!launch.rows.empty()) section.tables.push_back(std::move(launch));
  return section;
}

report::Section plan_section(Session& session, const Request& request, Records* rows) {
  const auto both = [&](auto asked, auto curve_part) {
    asked.part = curve_part;
    const auto result = session.plan(asked);
    const Records curve = records_of(asked, result);
    asked.part = decltype(curve_part)::limits;
    const Records limits = records_of(asked, result);
    asked.part = {};
    const Records plans = records_of(asked, result);
    if (rows != nullptr) *rows = plans;
    report::Section section = plan_section(plans, curve);
    add_limits(section, limits);
    return section;
  };
  if (const auto* serving = std::get_if<ServingRequest>(&request))
    return both(*serving, ServingRequest::Part::front);
  return both(std::get<TrainingRequest>(request), TrainingRequest::Part::scaling);
}

}  // namespace gemmcast::app
