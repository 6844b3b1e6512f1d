// dcgmi dmon. It prints no times, so people often put one before each line.

#include "power_log.hpp"

namespace gemmcast::importers {
namespace {

/// The fields' short names; empty for any other line.
std::vector<std::string_view> dcgmi_fields(std::string_view line) {
  const std::string_view rest = trim(after(line, "#"));
  return rest.starts_with("entity ") ? words_of(after(rest, "entity"))
                                     : std::vector<std::string_view>();
}

void read_dcgmi(Reading& reading) {
  PowerLog log(reading);
  std::vector<std::string> names;
  while (reading.next_line()) {
    const std::string line = to_lower(reading.line());
    if (const std::vector<std::string_view> fields = dcgmi_fields(line); !fields.empty()) {
      names.assign(fields.begin(), fields.end());
      continue;
    }
    // Other entities, such as the instances `GPU-I 0` of MIG, share their board's meter.
    const std::size_t entity = line.find("gpu ");
    if (names.empty() || entity == line.npos || (entity > 0 && line[entity - 1] == 'v')) continue;
    const std::vector<std::string_view> cells = words_of(std::string_view(line).substr(entity + 4));
    if (cells.size() != 1 + names.size()) {
      reading.skip("left out, as not a whole sample");
      continue;
    }
    const auto number = [&](std::string_view name) {
      return parse_number(named_cell(names, std::span(cells).subspan(1), std::array{name}));
    };
    PowerSample sample{.gpu = cells[0], .power_w = number("power"), .clock_mhz = number("smclk")};
    if (entity > 0) sample.time_s = required_time_s(trim(reading.line().substr(0, entity)));
    if (!sample.power_w) reading.skip("had no power reading (field 155)");
    log.add(sample);
  }
  log.emit();
}

}  // namespace

FileFormat dcgmi_dmon_format() {
  return {"dcgmi-dmon", Kind::power, kPowerColumns,
          [](std::string_view line) { return !dcgmi_fields(line).empty(); }, read_dcgmi};
}

}  // namespace gemmcast::importers
