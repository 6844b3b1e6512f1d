// A report's sections for the tables that gemmcast itself wrote.

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "plans.hpp"
#include "power_records.hpp"
#include "report/sections.hpp"
#include "report_parts.hpp"

namespace gemmcast::app {
namespace {

Records first_records(importers::ForeignFile& file) {
  constexpr std::size_t kMostRecords = 1000;
  const auto table = file.as_table_of_any({}, Catalogue(), {});
  Records records;
  while (records.size() < kMostRecords && table->next()) {
    Record& record = records.emplace_back();
    for (std::size_t at = 0; at < table->names().size(); ++at) {
      const std::string text = to_lower(table->text(at));
      record.add(table->names()[at], text == "true" || text == "false" ? Cell{text == "true"}
                                     : parse_number(text)              ? cell_of(parse_number(text))
                                                                       : cell_of(table->text(at)));
    }
  }
  return records;
}

bool is_of_a_sweep(const Record& row) {
  return row.number("power_limit_w") && row.number("time_change_pct") &&
         row.number("energy_change_pct") && row.number("energy_change_hi_pct");
}

/// One layout at rates that rise.
bool is_load_curve(const Records& plans) {
  const auto breaks = [](const Record& one, const Record& next) {
    return !(one.number("rate") && one.number("rate") < next.number("rate")) ||
           one.text("device") != next.text("device") || split_text(one) != split_text(next);
  };
  return plans.size() > 1 && std::ranges::adjacent_find(plans, breaks) == plans.end();
}

}  // namespace

report::Section saved_plans_section(importers::ForeignFile& file) {
  Records plans = first_records(file);
  std::erase_if(plans, [](const Record& plan) { return !plan.number("pred_memory_gib"); });
  if (plans.empty()) throw InputError(file.name() + " has no plans");
  report::Section section = plan_section(plans, plans);
  if (std::ranges::all_of(plans, is_of_a_sweep)) add_limits(section, plans);
  if (is_load_curve(plans)) section.charts = load_charts(plans);
  return section;
}

report::Section saved_table_section(importers::ForeignFile& file) {
  const Records rows = first_records(file);
  if (!rows.empty() && rows.front().number("pred_waiting_requests"))
    return {file.name(), "", timeline_charts(rows)};
  return {file.name(), "", {}, {table_of("Rows", rows)}};
}

report::Section predictions_section(importers::ForeignFile& file, const Session& session,
                                    const ReadOptions& options) {
  constexpr std::size_t kMostRows = 1'000'000;
  const auto table = file.as_table({"m", "n", "k", "pred_runtime_ms"}, session.catalogue(),
                                   {.instead_of_shape = options.operations.marks});
  QueryReader reader(*table, session.catalogue(), options);
  std::vector<Measurement> rows;
  while (rows.size() < kMostRows && table->next()) {
    if (const auto time_ms = table->positive(table->column("pred_runtime_ms")))
      rows.push_back({reader.read(), *time_ms, table->positive(table->column("pred_power_w"))});
  }
  report::Section section = report::measurement_section(session.model(), all_of(rows));
  section.title = "Predictions in " + file.name();
  section.note = "Nothing here was measured. " + section.note;
  return section;
}

}  // namespace gemmcast::app
