#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gemmcast {

/// A parsed JSON document, so that only one file need compile the JSON library.
struct JsonValue {
  enum class Type : std::uint8_t { null, boolean, number, string, array, object };

  Type type = Type::null;
  /// A string itself, or a number or boolean as JSON writes it.
  std::string text{};
  /// Within an object.
  std::string key{};
  std::vector<JsonValue> items{};

  /// Null for a member that is absent or is JSON's null.
  [[nodiscard]] const JsonValue* find(std::string_view name) const {
    // Of two with one name, the last counts.
    for (std::size_t at = items.size(); at-- > 0;) {
      const JsonValue& item = items[at];
      if (item.key == name) return item.type == Type::null ? nullptr : &item;
    }
    return nullptr;
  }
};

/// Whether the text begins as an object or an array of them does. A log may begin with a bracket
/// too.
bool starts_json(std::string_view text);

/// Whether those are rows: an array of objects, or one object to a line.
bool starts_json_rows(std::string_view text);

/// Allows comments, and Python's NaN and Infinity as null. Throws InputError.
JsonValue parse_json(std::string text);

/// Each item of an array, or each line of JSON Lines, with no tree of the whole.
void for_each_json_row(std::string text, const std::function<void(const JsonValue&)>& take);

/// In quotes, in ASCII, and safe inside an HTML script element.
std::string json_string(std::string_view text);

}  // namespace gemmcast
