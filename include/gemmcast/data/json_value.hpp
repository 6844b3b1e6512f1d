#pragma once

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
    for (const JsonValue& item : items) {
      if (item.key == name && item.type != Type::null) return &item;
    }
    return nullptr;
  }
};

/// Whether the text begins as an object or an array of them does. A log may begin with a bracket
/// too.
bool starts_json(std::string_view text);

/// Allows comments, and Python's NaN and Infinity as null. Throws InputError.
JsonValue parse_json(std::string text);

/// In quotes, in ASCII, and safe inside an HTML script element.
std::string json_string(std::string_view text);

}  // namespace gemmcast
