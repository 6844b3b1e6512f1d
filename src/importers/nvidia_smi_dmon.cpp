// nvidia-smi dmon, in columns or as CSV.

#include <algorithm>

#include "power_log.hpp"

namespace gemmcast::importers {
namespace {

std::vector<std::string_view> dmon_cells(std::string_view line) {
  if (line.starts_with('#')) line.remove_prefix(1);
  if (!has(line, ",")) return words_of(line);
  std::vector<std::string_view> cells = split(line, ',');
  for (std::string_view& cell : cells) cell = trim(cell);
  return cells;
}

bool is_dmon_header(std::string_view line) {
  if (!has(line, "gpu") || line.size() > 400) return false;
  const std::vector<std::string_view> names = dmon_cells(line);
  const auto names_one = [&](std::string_view name) {
    return std::ranges::find(names, name) != names.end();
  };
  return names_one("gpu") && (names_one("pwr") || names_one("pclk") ||
                              (line.starts_with('#') && (names_one("sm") || names_one("fb"))));
}

void read_dmon(Reading& reading) {
  PowerLog log(reading);
  std::vector<std::string> names;
  while (reading.next_line()) {
    const std::string_view line = reading.line();
    if (line.empty()) continue;
    if (line.front() > '9' || line.front() < '0') {
      const std::string lowered = to_lower(line);
      if (!is_dmon_header(lowered)) continue;
      if (has(lowered, "pid"))
        throw InputError(
            "this is the output of nvidia-smi pmon, which has no power: use nvidia-smi dmon -o DT");
      const std::vector<std::string_view> header = dmon_cells(lowered);
      names.assign(header.begin(), header.end());
      continue;
    }
    const std::vector<std::string_view> cells = dmon_cells(line);
    if (cells.size() != names.size()) {
      reading.skip("left out, as not a whole sample");
      continue;
    }
    const auto cell = [&](std::string_view name) {
      return named_cell(names, cells, std::array{name});
    };
    PowerSample sample{.gpu = cell("gpu"),
                       .power_w = parse_number(cell("pwr")),
                       .clock_mhz = parse_number(cell("pclk"))};
    if (!cell("time").empty()) {
      sample.time_s = parse_time_s(std::string(cell("date")) + " " + std::string(cell("time")));
      if (!sample.time_s) throw InputError("the time " + quote(cell("time")) + " is not HH:MM:SS");
    }
    if (!cell("pwr").empty() && !sample.power_w) reading.skip("had no power reading");
    log.add(sample);
  }
  log.emit();
}

}  // namespace

FileFormat smi_dmon_format() {
  return {"nvidia-smi-dmon", Kind::power, kPowerColumns, is_dmon_header, read_dmon};
}

}  // namespace gemmcast::importers
