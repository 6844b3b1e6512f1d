// amd-smi monitor, in columns or as CSV, and amd-smi metric as CSV.

#include <algorithm>

#include "power_log.hpp"

namespace gemmcast::importers {
namespace {

// As each command and version names them.
constexpr std::array kAmdPowerNames{"power_usage", "socket_power", "current_socket_power",
                                    "average_socket_power", "power"};
constexpr std::array kAmdClockNames{"gfx_clk", "gfx_clock", "gfx_0_clk"};

bool is_amd_smi_header(std::string_view line) {
  if (!has(line, "gpu") || !has(line, "power")) return false;
  const std::vector<std::string_view> words = words_of(line);
  if (words.size() > 1 && (words[0] == "gpu" || words[0] == "timestamp") &&
      std::ranges::count(words, "gpu") > 0 && std::ranges::count(words, "power") > 0)
    return true;
  return !has_cells(line, {"n", "k"}) &&
         std::ranges::any_of(std::span(kAmdPowerNames).first(4), [&](std::string_view name) {
           return has_cells(line, {"gpu", name});
         });
}

/// In columns, a unit is a word of its own. It joins the cell before it.
std::vector<std::string> cells_with_units(std::string_view line) {
  std::vector<std::string> cells;
  for (const std::string_view word : words_of(line)) {
    const bool is_unit =
        !cells.empty() && word != "N/A" && word.find_first_of("0123456789") == word.npos;
    if (is_unit) cells.back() += ' ';
    (is_unit ? cells.back() : cells.emplace_back()) += word;
  }
  return cells;
}

void read_amd_smi(Reading& reading) {
  PowerLog log(reading);
  std::vector<std::string> names;
  std::optional<char> separator;
  while (reading.next_line()) {
    const std::string_view line = reading.line();
    if (const std::string lowered = to_lower(line); is_amd_smi_header(lowered)) {
      const std::vector<std::string_view> words = words_of(lowered);
      const bool is_csv = lowered.find_first_of(",;\t") != lowered.npos;
      separator = is_csv ? std::optional(cell_separator(lowered)) : std::nullopt;
      names = is_csv ? cells_of(lowered) : std::vector<std::string>(words.begin(), words.end());
      continue;
    }
    // Such as the line that says how to stop watching.
    if (names.empty() || line.find_first_of("0123456789") > 1) continue;
    const std::vector<std::string> cells =
        separator ? cells_of(line, separator) : cells_with_units(line);
    const auto cell = [&](const auto& spellings) { return named_cell(names, cells, spellings); };
    const std::string_view power = cell(kAmdPowerNames), time = cell(std::array{"timestamp"});
    if (separator ? cells.size() < names.size() : !power.ends_with('W') && power != "N/A") {
      reading.skip("left out, as not a whole sample");
      continue;
    }
    // A board's partitions share its one meter.
    if (parse_number(cell(std::array{"xcp"})) > 0.0) continue;
    PowerSample sample{.gpu = cell(std::array{"gpu"}),
                       .power_w = loose_number(until(power, " ")),
                       .clock_mhz = loose_number(until(cell(kAmdClockNames), " "))};
    if (!time.empty()) sample.time_s = required_time_s(time);
    if (!sample.power_w) reading.skip("had no power reading");
    log.add(sample);
  }
  log.emit();
}

}  // namespace

FileFormat amd_smi_format() {
  return {"amd-smi", Kind::power, kPowerColumns, is_amd_smi_header, read_amd_smi};
}

}  // namespace gemmcast::importers
