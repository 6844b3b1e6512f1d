// nvidia-smi --query-gpu=... --format=csv, with or without its header and units.

#include <algorithm>

#include "power_log.hpp"

namespace gemmcast::importers {
namespace {

bool is_query_header(std::string_view line) {
  if (!has(line, "power.draw") && !has(line, "utilization.gpu")) return false;
  // A table of GEMMs may carry these columns along.
  return !has(line, "--query") && !has_cells(line, {"n", "k"});
}

bool is_headless_row(std::string_view line) {
  if (line.empty() || line.front() > '9' || (!has(line, " w") && !has(line, " W"))) return false;
  const std::vector<std::string> cells = cells_of(line);
  return std::ranges::any_of(cells, [](const std::string& cell) {
    return to_lower(cell).ends_with(" w") && loose_number(until(cell, " "));
  });
}

/// Such a row is recognised so that it can be refused for what it lacks.
bool starts_with_smi_time(std::string_view line) {
  return line.size() > 25 && line[4] == '/' && line[19] == '.' && line.substr(23, 2) == ", " &&
         parse_time_s(line.substr(0, 23));
}

struct QueryColumns {
  using Column = std::optional<std::size_t>;
  Column time{}, gpu{}, name{}, power{}, clock{};
  std::size_t count = 0;
  char separator = ',';
};

char separator_of(std::string_view line, std::size_t cell_count) {
  for (const char separator : {';', '\t'}) {
    if (cell_count > 1 &&
        static_cast<std::size_t>(std::ranges::count(line, separator)) + 1 >= cell_count)
      return separator;
  }
  return cell_count > 1 ? ',' : ';';
}

QueryColumns columns_of_header(std::string_view line) {
  std::vector<std::string> names = cells_of(to_lower(line));
  for (std::string& name : names) name = std::string(until(name, "[("));
  const auto first_of =
      [&](std::initializer_list<std::string_view> wanted) -> QueryColumns::Column {
    for (const std::string_view name : wanted) {
      if (const auto found = std::ranges::find(names, name); found != names.end())
        return found - names.begin();
    }
    return std::nullopt;
  };
  return {first_of({"timestamp", "time"}),
          first_of({"index", "uuid", "gpu_uuid", "pci.bus_id", "gpu_bus_id"}),
          first_of({"name", "gpu_name"}),
          first_of({"power.draw", "power.draw.average", "power.draw.instant"}),
          first_of({"clocks.current.sm", "clocks.sm", "clocks.current.graphics", "clocks.gr"}),
          names.size(),
          separator_of(line, names.size())};
}

/// With no header, cells are known by their form.
QueryColumns columns_of_row(Reading& reading) {
  const std::vector<std::string> cells = cells_of(reading.line());
  QueryColumns columns{.count = cells.size(),
                       .separator = separator_of(reading.line(), cells.size())};
  double least_w = 0;
  for (std::size_t at = 0; at < cells.size(); ++at) {
    const std::string& cell = cells[at];
    if (!columns.time && has(cell, ":") && has(cell, " ") && parse_time_s(cell)) columns.time = at;
    if (!columns.gpu && cell.starts_with("GPU-")) columns.gpu = at;
    if (!columns.name && (cell.starts_with("NVIDIA") || cell.starts_with("Tesla")))
      columns.name = at;
    const std::optional<double> watts =
        to_lower(cell).ends_with(" w") ? loose_number(until(cell, " ")) : std::nullopt;
    if (watts && columns.power)
      reading.note(
          "it has no header and several columns in watts: the lowest is taken as the draw, and the "
          "others as limits");
    if (!watts || (columns.power && *watts >= least_w)) continue;
    columns.power = at;
    least_w = *watts;
  }
  if (!columns.power)
    throw InputError(
        "this is nvidia-smi's CSV with no header and no power in watts: add a header line that "
        "names power.draw");
  return columns;
}

void read_query_log(Reading& reading) {
  PowerLog log(reading);
  QueryColumns columns;
  std::string unquoted;
  std::vector<std::string_view> cells;
  std::optional<bool> has_units;
  while (reading.next_line()) {
    const std::string_view line = reading.line();
    if (line.empty()) continue;
    // Rows start with a digit, nearly always, which spares them the search.
    if ((line.front() > '9' || line.front() < '0') && is_query_header(to_lower(line))) {
      columns = columns_of_header(line);
      has_units.reset();
      continue;
    }
    if (columns.count == 0 && !is_headless_row(line) && !starts_with_smi_time(line)) continue;
    if (columns.count == 0) columns = columns_of_row(reading);
    const bool is_whole =
        split_record(line, columns.separator, unquoted, cells) && cells.size() >= columns.count &&
        std::all_of(cells.begin() + static_cast<std::ptrdiff_t>(columns.count), cells.end(),
                    [](std::string_view extra) { return trim(extra).empty(); });
    if (!is_whole) {
      reading.skip("left out, as not a whole sample");
      continue;
    }
    if (std::ranges::all_of(cells, [](std::string_view any) { return trim(any).empty(); }))
      continue;
    const auto cell = [&](QueryColumns::Column column) {
      return column ? trim(cells[*column]) : std::string_view();
    };
    PowerSample sample{cell(columns.gpu), cell(columns.name), std::nullopt,
                       loose_number(until(cell(columns.power), " Ww")),
                       loose_number(until(cell(columns.clock), " Mm"))};
    if (columns.time) sample.time_s = required_time_s(cell(columns.time));
    // A logger that is killed leaves half a number.
    const bool has_unit = cell(columns.power).ends_with('W') || cell(columns.power).ends_with('w');
    if (sample.power_w && !has_units) has_units = has_unit;
    if (sample.power_w < 0.0 || (has_units == true && !has_unit)) sample.power_w.reset();
    if (columns.power && !sample.power_w) reading.skip("had no power reading");
    log.add(sample);
  }
  log.emit();
}

}  // namespace

FileFormat smi_query_format() {
  return {"nvidia-smi-query", Kind::power, kPowerColumns,
          [](std::string_view line) {
            return is_query_header(line) || (is_headless_row(line) && line.size() < 400) ||
                   starts_with_smi_time(line);
          },
          read_query_log};
}

}  // namespace gemmcast::importers
