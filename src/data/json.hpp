#pragma once

#include <span>
#include <string>
#include <vector>

#include "gemmcast/device.hpp"
#include "table_writer.hpp"

namespace gemmcast {

/// One row as a JSON object on one line.
std::string json_object(const std::vector<std::string>& columns, const Row& row,
                        std::span<const Table> details);

/// The plain members of a JSON object, or of each object in an array, as text.
std::vector<DeviceFields> parse_json_records(const std::string& text);

/// A row for each object. A list of numbers becomes a shape, and what else is nested is left out.
std::string csv_of_json(const std::string& name, const std::string& text);

/// With U+FFFD for each byte that is not UTF-8.
std::string as_utf8(std::string_view text);

}  // namespace gemmcast
