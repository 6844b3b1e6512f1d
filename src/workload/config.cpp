#include "config.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast::workload {

const JsonValue* Config::find(Names names) const {
  if (m_asked != nullptr) {
    for (const std::string_view name : names) {
      if (!m_asked->contains(name)) m_asked->emplace(name);
    }
  }
  for (const JsonValue* source : m_sources) {
    bool is_stated = false;
    for (const std::string_view name : names) {
      if (const JsonValue* value = source->find(name)) return value;
      is_stated = is_stated || std::ranges::count(source->items, name, &JsonValue::key) > 0;
    }
    if (is_stated) break;
  }
  return nullptr;
}

std::int64_t Config::size(Names names, std::optional<std::int64_t> usual, std::int64_t most) const {
  const JsonValue* value = find(names);
  if (value == nullptr && !usual) throw InputError(fmt::format("{} is missing", *names.begin()));
  if (value == nullptr) return *usual;
  const std::int64_t size = usual && value->text == "0" ? 0 : parse_count(value->text, value->key);
  if (size > most) throw InputError(fmt::format("{} of {} is not plausible", value->key, size));
  return size;
}

bool Config::flag(std::string_view name, bool usual) const {
  return find({name}) == nullptr ? usual : to_lower(text({name})) == "true";
}

std::string Config::text(Names names) const {
  const JsonValue* value = find(names);
  return value == nullptr ? "" : value->text;
}

std::span<const JsonValue> Config::list(Names names) const {
  const JsonValue* value = find(names);
  return value == nullptr ? std::span<const JsonValue>() : value->items;
}

std::string Config::item(Names names, std::int64_t index) const {
  const auto items = list(names);
  return index < std::ssize(items) ? items[static_cast<std::size_t>(index)].text : "";
}

bool Config::lists(std::string_view name, std::int64_t number) const {
  return std::ranges::count(list({name}), std::to_string(number), &JsonValue::text) > 0;
}

Config Config::nested(std::string_view name) const {
  const JsonValue* value = find({name});
  return Config(value == nullptr ? std::vector<const JsonValue*>() : std::vector{value});
}

Config Config::overridden_by(const JsonValue& members) const {
  Config config = *this;
  config.m_sources.insert(config.m_sources.begin(), &members);
  return config;
}

}  // namespace gemmcast::workload
