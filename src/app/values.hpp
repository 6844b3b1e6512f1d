#pragma once

// How a field's value becomes a member of each type.

#include <concepts>

#include "core/text.hpp"
#include "form.hpp"

namespace gemmcast::app {

void assign(std::string& member, const Value& value, const Field& field);
void assign(bool& member, const Value& value, const Field& field);
/// From 1 up.
void assign(std::int64_t& member, const Value& value, const Field& field);
void assign(int& member, const Value& value, const Field& field);
/// From 0 up.
void assign(std::uint64_t& member, const Value& value, const Field& field);
/// With the unit `s`, a duration such as `5m`.
void assign(double& member, const Value& value, const Field& field);
void assign(Dtype& member, const Value& value, const Field& field);
void assign(Layout& member, const Value& value, const Field& field);
void assign(Regime& member, const Value& value, const Field& field);
void assign(OperandValues& member, const Value& value, const Field& field);
void assign(ServingEngine& member, const Value& value, const Field& field);
void assign(Accumulator& member, const Value& value, const Field& field);
void assign(Weights& member, const Value& value, const Field& field);
void assign(Timer& member, const Value& value, const Field& field);
void assign(PowerLimit& member, const Value& value, const Field& field);
void assign(TileSizes& member, const Value& value, const Field& field);
void assign(Subject& member, const Value& value, const Field& field);
void assign(TableSource& member, const Value& value, const Field& field);
void assign(measure::Shard& member, const Value& value, const Field& field);
void assign(std::array<std::int64_t, 2>& member, const Value& value, const Field& field);
void assign(std::variant<ImageLayout, Layout>& member, const Value& value, const Field& field);

// An item of these may stand for several, as a range does.
void append(Prices& member, const Value& item, const Field& field);
void append(std::vector<std::int64_t>& member, const Value& item, const Field& field);
void append(std::vector<TileSizes>& member, const Value& item, const Field& field);
void append(std::vector<PowerLimit>& member, const Value& item, const Field& field);
void append(std::vector<Gemm>& member, const Value& item, const Field& field);

std::size_t choice_of(const Value& value, const Field& field);
/// A list's items, or the parts of a flag's text between commas.
std::vector<Value> items_of(const Value& value, const Field& field);

template <typename Enum>
requires std::is_enum_v<Enum>
void assign(Enum& member, const Value& value, const Field& field) {
  member = static_cast<Enum>(choice_of(value, field));
}

template <typename Item>
void assign(std::optional<Item>& member, const Value& value, const Field& field) {
  assign(member.emplace(), value, field);
}

template <typename Item>
void append(std::vector<Item>& member, const Value& item, const Field& field) {
  assign(member.emplace_back(), item, field);
}

template <typename List>
requires requires(List list) { append(list, Value{}, Field{}); }
void assign(List& member, const Value& value, const Field& field) {
  for (const Value& item : items_of(value, field)) append(member, item, field);
}

}  // namespace gemmcast::app
