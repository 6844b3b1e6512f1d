#include "json.hpp"

#include <fmt/format.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>
#include <rapidjson/writer.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "cells.hpp"
#include "gemmcast/error.hpp"
#include "json_value.hpp"

namespace gemmcast {
namespace {

using Type = JsonValue::Type;
using JsonWriter =
    rapidjson::Writer<rapidjson::StringBuffer, rapidjson::UTF8<>, rapidjson::ASCII<>>;

/// With `take`, the items of an outermost array are handed on, and not kept.
class TreeBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  explicit TreeBuilder(std::function<void(const JsonValue&)> take = {}) : m_take(std::move(take)) {}

  // NOLINTBEGIN(readability-identifier-naming): RapidJSON names these members.
  bool Null() { return add({}); }
  bool Bool(bool truth) { return add({Type::boolean, truth ? "true" : "false"}); }
  /// Python writes NaN and Infinity, as in Mamba's config.json.
  bool RawNumber(const char* text, unsigned length, bool /*is_copy*/) {
    return add(parse_number({text, length}) ? JsonValue{Type::number, {text, length}}
                                            : JsonValue{});
  }
  bool String(const char* text, unsigned length, bool /*is_copy*/) {
    return add({Type::string, {text, length}});
  }
  bool Key(const char* text, unsigned length, bool /*is_copy*/) {
    m_key.assign(text, length);
    return true;
  }
  bool StartObject() { return open(Type::object); }
  bool StartArray() { return open(Type::array); }
  bool EndObject(unsigned /*members*/) { return close(); }
  bool EndArray(unsigned /*items*/) { return close(); }
  // NOLINTEND(readability-identifier-naming)

  JsonValue root;

 private:
  bool open(Type type) {
    constexpr std::size_t kMostDepth = 16;
    if (m_open.size() > kMostDepth) throw InputError("the JSON is nested too deeply");
    m_open.push_back({type, "", std::exchange(m_key, {})});
    return true;
  }

  bool close() {
    JsonValue value = std::move(m_open.back());
    m_open.pop_back();
    m_key = std::move(value.key);
    return add(std::move(value));
  }

  bool add(JsonValue value) {
    // Each takes about a hundred bytes.
    if (++m_held > 4'000'000) throw InputError("the JSON holds too many values");
    value.key = std::exchange(m_key, {});
    if (m_take && (m_open.empty() ? value.type != Type::array
                                  : m_open.size() == 1 && m_open[0].type == Type::array)) {
      m_take(value);
      m_held = 0;
    } else {
      (m_open.empty() ? root : m_open.back().items.emplace_back()) = std::move(value);
    }
    return true;
  }

  std::function<void(const JsonValue&)> m_take;
  std::vector<JsonValue> m_open;
  std::string m_key;
  std::size_t m_held = 0;
};

/// The parser may read three bytes past a broken character.
constexpr std::string_view kPadding{"\0\0\0", 3};

/// One value; false at the end.
bool parse_next(const std::string& text, rapidjson::StringStream& stream, TreeBuilder& builder) {
  using namespace rapidjson;
  constexpr unsigned kFlags = kParseCommentsFlag | kParseNanAndInfFlag |
                              kParseNumbersAsStringsFlag | kParseTrailingCommasFlag |
                              kParseValidateEncodingFlag | kParseStopWhenDoneFlag;
  const ParseResult result = Reader().Parse<kFlags>(stream, builder);
  if (result.Code() == kParseErrorDocumentEmpty) return false;
  if (!result.IsError()) return true;
  const std::string_view before = std::string_view(text).substr(0, result.Offset());
  const char* cause = result.Code() == kParseErrorStringInvalidEncoding
                          ? "it is not UTF-8: if it is Windows-1252, pass --encoding cp1252"
                      : before.size() + kPadding.size() >= text.size()
                          ? "it ends too soon"
                          : GetParseError_En(result.Code());
  throw InputError(
      fmt::format("not valid JSON at line {}: {}", 1 + std::ranges::count(before, '\n'), cause));
}

void write_text(JsonWriter& writer, std::string_view text) {
  const std::string valid = as_utf8(text);
  writer.String(valid.data(), static_cast<unsigned>(valid.size()));
}

/// By JSON's own grammar, so that an identifier such as 007 stays text, as does one that a double
/// would round.
bool is_json_number(std::string_view text) {
  if (!parse_number(text) ||
      (text.size() > 18 && text.find_first_of(".eE") == std::string_view::npos))
    return false;
  rapidjson::BaseReaderHandler<> ignored;
  rapidjson::MemoryStream stream(text.data(), text.size());
  return !rapidjson::Reader().Parse(stream, ignored).IsError();
}

void write_cell(JsonWriter& writer, const Cell& cell) {
  if (const auto* number = std::get_if<double>(&cell);
      number != nullptr && std::isfinite(*number)) {
    writer.Double(*number);
  } else if (const auto* count = std::get_if<std::int64_t>(&cell)) {
    writer.Int64(*count);
  } else if (const auto* text = std::get_if<std::string>(&cell)) {
    write_text(writer, *text);
  } else if (const auto* truth = std::get_if<bool>(&cell)) {
    writer.Bool(*truth);
  } else if (const auto* carried = std::get_if<Verbatim>(&cell);
             carried != nullptr && !is_blank(carried->text)) {
    const std::string_view digits = trim(carried->text);
    is_json_number(digits)
        ? static_cast<void>(writer.RawValue(digits.data(), digits.size(), rapidjson::kNumberType))
        : write_text(writer, carried->text);
  } else {
    writer.Null();
  }
}

void write_object(JsonWriter& writer, const std::vector<std::string>& columns, const Row& row,
                  std::span<const Table> details = {}) {
  writer.StartObject();
  for (std::size_t at = 0; at < columns.size(); ++at) {
    write_text(writer, columns[at]);
    write_cell(writer, row[at]);
  }
  for (const Table& detail : details) {
    write_text(writer, detail.name);
    writer.StartArray();
    for (const Row& detail_row : detail.rows) write_object(writer, detail.columns, detail_row);
    writer.EndArray();
  }
  writer.EndObject();
}

/// Empty for what no cell can hold.
std::optional<std::string> cell_text(const JsonValue& value) {
  if (value.type < Type::array) return value.text;
  if (value.type == Type::object || value.items.size() != 3 || value.items[0].type != Type::number)
    return std::nullopt;
  return fmt::format("{}x{}x{}", value.items[0].text, value.items[1].text, value.items[2].text);
}

}  // namespace

std::string as_utf8(std::string_view text) {
  if (std::ranges::all_of(text, [](char letter) { return static_cast<signed char>(letter) >= 0; }))
    return std::string(text);
  std::string valid;
  while (!text.empty()) {
    rapidjson::MemoryStream stream(text.data(), text.size());
    unsigned code = 0;
    const bool is_valid = rapidjson::UTF8<>::Decode(stream, &code);
    valid += is_valid ? text.substr(0, stream.Tell()) : "\xEF\xBF\xBD";
    text.remove_prefix(is_valid ? stream.Tell() : 1);
  }
  return valid;
}

std::string json_object(const std::vector<std::string>& columns, const Row& row,
                        std::span<const Table> details) {
  rapidjson::StringBuffer text;
  JsonWriter writer(text);
  write_object(writer, columns, row, details);
  return text.GetString();
}

std::string json_string(std::string_view text) {
  rapidjson::StringBuffer written;
  JsonWriter writer(written);
  write_text(writer, text);
  std::string quoted;
  for (const char letter : std::string_view(written.GetString()))
    quoted += letter == '<' ? "\\u003c" : std::string(1, letter);
  return quoted;
}

bool starts_json(std::string_view text) {
  text = trim(text);
  return text.starts_with('{') || (text.starts_with('[') && trim(text.substr(1)).starts_with('{'));
}

bool starts_json_rows(std::string_view text) {
  text = trim(text);
  const std::size_t line_end = std::min(text.find('\n'), text.size());
  return starts_json(text) &&
         (text.starts_with('[') || (trim(text.substr(0, line_end)).ends_with('}') &&
                                    trim(text.substr(line_end)).starts_with('{')));
}

JsonValue parse_json(std::string text) {
  text += kPadding;
  rapidjson::StringStream stream(text.c_str());
  TreeBuilder builder, rest;
  if (!parse_next(text, stream, builder)) throw InputError("not valid JSON: it is empty");
  if (parse_next(text, stream, rest)) throw InputError("not valid JSON: more follows its end");
  return std::move(builder.root);
}

void for_each_json_row(std::string text, const std::function<void(const JsonValue&)>& take) {
  text += kPadding;
  rapidjson::StringStream stream(text.c_str());
  TreeBuilder builder(take);
  while (parse_next(text, stream, builder)) {
  }
}

std::string csv_of_json(const std::string& name, const std::string& text) {
  std::unordered_map<std::string, std::size_t> places;
  std::string header, rows;
  std::vector<std::string> cells;
  try {
    for_each_json_row(text, [&](const JsonValue& object) {
      if (object.type != Type::object) throw InputError("expected a JSON object for each row");
      cells.clear();
      for (const JsonValue& member : object.items) {
        const std::optional<std::string> cell = cell_text(member);
        if (!cell) continue;
        const auto [place, is_new] = places.try_emplace(member.key, places.size());
        if (is_new) append_quoted(header += places.size() > 1 ? "," : "", printable(member.key));
        cells.resize(std::max(cells.size(), place->second + 1));
        cells[place->second] = *cell;
      }
      // A reader allows a row to end early.
      for (const std::string& cell : cells)
        append_quoted(rows += &cell == cells.data() ? "" : ",", cell);
      rows += '\n';
      if (places.size() > kMostColumns || rows.size() > 256U << 20U)
        throw InputError("its objects have too many different keys");
    });
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", name, error.what()));
  }
  return header + '\n' + rows;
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
