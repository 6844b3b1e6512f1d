#pragma once

// Two archives with the same calls, so that one description of a type both writes and reads it.

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "gemmcast/error.hpp"

namespace gemmcast {

static_assert(std::endian::native == std::endian::little, "model files are little-endian");

template <typename Value>
concept Scalar = std::is_arithmetic_v<Value> || std::is_enum_v<Value>;

class ArchiveWriter {
 public:
  template <Scalar Value>
  void scalar(const Value& value) {
    append(&value, sizeof value);
  }

  /// A count, then a string's or a vector's scalars.
  template <typename Sequence>
  void scalars(const Sequence& values) {
    count(values.size());
    append(values.data(), values.size() * sizeof(typename Sequence::value_type));
  }

  template <typename Item, typename Visit>
  void list(const std::vector<Item>& items, const Visit& visit) {
    count(items.size());
    for (const Item& item : items) visit(item);
  }

  template <typename Map, typename Visit>
  void keyed_map(const Map& entries, const Visit& visit) {
    count(entries.size());
    for (const auto& [key, value] : entries) {
      scalars(key);
      visit(key, value);
    }
  }

  void map(const auto& entries, const auto& visit) {
    keyed_map(entries, [&](const std::string&, const auto& value) { visit(value); });
  }

  template <typename Item, typename Visit>
  void optional(const std::optional<Item>& item, const Visit& visit) {
    count(item ? 1 : 0);
    if (item) visit(*item);
  }

  std::string bytes;

 private:
  void count(std::size_t items) { scalar(static_cast<std::uint32_t>(items)); }
  void append(const void* data, std::size_t size) {
    bytes.append(static_cast<const char*>(data), size);
  }
};

/// Never reads past the end, and never allocates more than the bytes could fill.
class ArchiveReader {
 public:
  explicit ArchiveReader(std::string_view bytes) : m_bytes(bytes) {}

  template <Scalar Value>
  void scalar(Value& value) {
    if constexpr (std::is_same_v<Value, bool>) {
      value = take(1)[0] != 0;
    } else {
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
    }
    if constexpr (std::is_floating_point_v<Value>) {
      if (!std::isfinite(value)) throw InputError("a number is not finite");
    }
  }

  template <typename Sequence>
  void scalars(Sequence& values) {
    const std::size_t items = count();
    const std::string_view bytes = take(items * sizeof(typename Sequence::value_type));
    values.resize(items);
    if (items > 0) std::memcpy(values.data(), bytes.data(), bytes.size());
  }

  template <typename Item, typename Visit>
  void list(std::vector<Item>& items, const Visit& visit) {
    items.clear();
    for (std::size_t left = count(); left > 0; --left) visit(items.emplace_back());
  }

  template <typename Map, typename Visit>
  void keyed_map(Map& entries, const Visit& visit) {
    for (std::size_t left = count(); left > 0; --left) {
      std::string key;
      scalars(key);
      visit(key, entries[key]);
    }
  }

  void map(auto& entries, const auto& visit) {
    keyed_map(entries, [&](const std::string&, auto& value) { visit(value); });
  }

  template <typename Item, typename Visit>
  void optional(std::optional<Item>& item, const Visit& visit) {
    if (count() != 0) visit(item.emplace());
  }

  [[nodiscard]] std::string_view rest() const { return m_bytes; }

 private:
  std::size_t count() {
    std::uint32_t items = 0;
    scalar(items);
    return items;
  }

  std::string_view take(std::size_t size) {
    if (size > m_bytes.size()) throw InputError("a section runs past the end");
    const std::string_view taken = m_bytes.substr(0, size);
    m_bytes.remove_prefix(size);
    return taken;
  }

  std::string_view m_bytes;
};

}  // namespace gemmcast
