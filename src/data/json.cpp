#include "json.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "gemmcast/core/error.hpp"
#include "gemmcast/core/text.hpp"
#include "gemmcast/data/json_value.hpp"

namespace gemmcast {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(Verbatim cell) {
  const std::string_view text = trim(cell.text);
  if (text.empty()) return nullptr;
  // By JSON's own grammar, so that an identifier such as 007 stays text.
  if (parse_number(text)) {
    Json number = Json::parse(text, nullptr, false);
    const bool lost_digits = number.is_number_float() && text.find_first_of(".eE") == text.npos;
    if (number.is_number() && !lost_digits) return number;
  }
  return cell.text;
}

Json json_of(const Cell& cell) {
  if (const auto* number = std::get_if<double>(&cell)) return *number;
  if (const auto* count = std::get_if<std::int64_t>(&cell)) return *count;
  if (const auto* text = std::get_if<std::string>(&cell)) return *text;
  if (const auto* verbatim = std::get_if<Verbatim>(&cell)) return json_of(*verbatim);
  if (const auto* truth = std::get_if<bool>(&cell)) return *truth;
  return nullptr;
}

Json object_of(const std::vector<std::string>& columns, const Row& row) {
  Json object = Json::object();
  for (std::size_t at = 0; at < columns.size(); ++at) object[columns[at]] = json_of(row[at]);
  return object;
}

JsonValue value_of(const nlohmann::json& json, int depth) {
  constexpr int kMostDepth = 16;
  if (depth > kMostDepth) throw InputError("the JSON is nested too deeply");
  using Type = JsonValue::Type;
  if (json.is_string()) return {Type::string, json.get<std::string>()};
  if (json.is_null()) return {};
  if (json.is_primitive()) return {json.is_boolean() ? Type::boolean : Type::number, json.dump()};
  JsonValue value{json.is_array() ? Type::array : Type::object};
  for (const auto& member : json.items())
    value.items.emplace_back(value_of(member.value(), depth + 1)).key =
        json.is_array() ? "" : member.key();
  return value;
}

// Each costs one more parse.
constexpr int kMostNotFinite = 100;

/// Python writes NaN and Infinity, as in Mamba's config.json. Where the parser stopped at one, it
/// becomes null.
bool replace_not_finite(std::string& text, const Json::exception& error) {
  const auto* stop = dynamic_cast<const Json::parse_error*>(&error);
  if (stop == nullptr || stop->byte < 2 || stop->byte > text.size()) return false;
  const std::size_t at = stop->byte - (text[stop->byte - 2] == '-' ? 2 : 1);
  for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
    if (text.compare(at, word.size(), word) != 0) continue;
    text.replace(at, word.size(), "null");
    return true;
  }
  return false;
}

}  // namespace

std::string json_object(const std::vector<std::string>& columns, const Row& row,
                        std::span<const Table> details) {
  Json object = object_of(columns, row);
  for (const Table& detail : details) {
    Json& nested = object[detail.name] = Json::array();
    for (const Row& detail_row : detail.rows)
      nested.push_back(object_of(detail.columns, detail_row));
  }
  return object.dump(-1, ' ', true, Json::error_handler_t::replace);
}

bool starts_json(std::string_view text) {
  text = trim(text);
  return text.starts_with('{') || (text.starts_with('[') && trim(text.substr(1)).starts_with('{'));
}

JsonValue parse_json(std::string text) {
  // Each value takes about a hundred bytes once parsed.
  if (std::ranges::count_if(text, [](char letter) {
        return letter == ',' || letter == '[' || letter == '{';
      }) > 4'000'000)
    throw InputError("the JSON holds too many values");
  for (int mended = 0;; ++mended) {
    try {
      return value_of(nlohmann::json::parse(text, nullptr, true, true), 0);
    } catch (const Json::exception& error) {
      if (mended < kMostNotFinite && replace_not_finite(text, error)) continue;
      const std::string_view message = error.what();
      throw InputError("not valid JSON:" + printable(message.substr(message.find(']') + 1, 300)));
    }
  }
}

std::string json_string(std::string_view text) {
  std::string quoted;
  for (const char letter : Json(text).dump(-1, ' ', true, Json::error_handler_t::replace))
    quoted += letter == '<' ? "\\u003c" : std::string(1, letter);
  return quoted;
}

std::vector<DeviceFields> parse_json_records(const std::string& text) {
  JsonValue document = parse_json(text);
  if (document.type != JsonValue::Type::array)
    document = {JsonValue::Type::array, "", "", {document}};
  std::vector<DeviceFields> records;
  for (const JsonValue& object : document.items) {
    if (object.type != JsonValue::Type::object)
      throw InputError("expected a JSON object for each device");
    DeviceFields& fields = records.emplace_back();
    for (const JsonValue& value : object.items) {
      if (value.type == JsonValue::Type::null || value.key == "figures") continue;
      if (value.type >= JsonValue::Type::array)
        throw InputError(quote(value.key) + " must be a number or a string");
      fields[to_lower(trim(value.key))] = value.text;
    }
  }
  return records;
}

}  // namespace gemmcast
