#include "request_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/text.hpp"
#include "data/json_value.hpp"
#include "data/table_reader.hpp"
#include "gemmcast/error.hpp"
#include "power_log.hpp"

namespace gemmcast::importers {
namespace {

// Each is as `letters_of` gives it, with the likeliest first.
constexpr std::string_view kTimeNames =
    "arrival arrivaltime arrivedat timestamp starttime sendtime sentat requesttime time ts "
    "datetime "
    "date createdat created t";
constexpr std::string_view kInputNames =
    "inputtokens prompttokens contexttokens requesttokens inputlength inputlen promptlength "
    "promptlen numprefilltokens numprompttokens numinputtokens inputtoks isl tokensin input prompt";
constexpr std::string_view kOutputNames =
    "outputtokens completiontokens generatedtokens responsetokens outputlength outputlen "
    "completionlength responselength numdecodetokens numgeneratedtokens numoutputtokens outputtoks "
    "osl tokensout output completion";
constexpr auto kTimeUnits = std::to_array<Suffix>(
    {{"", 0}, {"s", 1}, {"sec", 1}, {"seconds", 1}, {"ms", 1e-3}, {"us", 1e-6}, {"ns", 1e-9}});

std::string letters_of(std::string_view heading) {
  std::string name = to_lower(heading);
  std::erase_if(name, [](char letter) { return letter < 'a' || letter > 'z'; });
  return name;
}

/// Places among the headings.
struct Columns {
  std::size_t time = 0, input = 0, output = 0;
  /// 0 where the heading has no unit.
  double time_unit_s = 0;
  /// Mooncake's names, with which a time is in milliseconds.
  bool is_mooncake = false;
};

Columns columns_of(const std::vector<std::string>& headings) {
  std::vector<std::string> names(headings.size());
  std::ranges::transform(headings, names.begin(), letters_of);
  const auto find = [&](std::string_view known, std::span<const Suffix> units, const char* what) {
    for (const std::string_view name : split(known, ' ')) {
      for (const Suffix& unit : units) {
        const auto found = std::ranges::find(names, fmt::format("{}{}", name, unit.spelling));
        if (found != names.end())
          return std::pair(static_cast<std::size_t>(found - names.begin()), unit.factor);
      }
    }
    throw InputError(fmt::format(
        "no column gives {}: a log of requests needs timestamp, input_tokens and output_tokens, or "
        "their usual other names",
        what));
  };
  const std::span<const Suffix> no_unit = std::span(kTimeUnits).first(1);
  const auto [time, unit_s] = find(kTimeNames, kTimeUnits, "the time of a request");
  const std::size_t input = find(kInputNames, no_unit, "the prompt's length").first;
  return {time, input, find(kOutputNames, no_unit, "the answer's length").first, unit_s,
          names[time] == "timestamp" && names[input] == "inputlength"};
}

/// Of a zone such as +02:00, at the end of a date.
double zone_offset_s(std::string_view date) {
  const std::size_t sign = date.find_first_of("+-", date.find(':'));
  if (sign == date.npos) return 0;
  const std::string_view zone = date.substr(sign + 1);
  const double minutes =
      zone.size() > 2 ? parse_number(zone.substr(zone.size() - 2)).value_or(0) : 0;
  return (date[sign] == '-' ? -60 : 60) *
         (60 * parse_number(zone.substr(0, 2)).value_or(0) + minutes);
}

class LogBuilder {
 public:
  /// Throws InputError, to which the line is added.
  void add(std::string_view time, std::optional<double> input, std::optional<double> output,
           const JsonValue* hashes = nullptr) {
    if (m_requests.size() + m_failed == Traffic::kMostRequests)
      throw InputError(fmt::format("a log may have up to {} requests", Traffic::kMostRequests));
    const double arrival = time_of(time);
    const Traffic::Request request{
        arrival, length_of(input, "prompt"), length_of(output, "answer"),
        static_cast<std::uint32_t>(m_hashes.size()),
        hashes == nullptr ? 0 : static_cast<std::uint32_t>(hashes->items.size())};
    if (request.input_tokens == 0 || request.output_tokens == 0) {
      ++m_failed;
      return;
    }
    m_requests.push_back(request);
    if (request.blocks == 0) return;
    if (m_hashes.size() > INT32_MAX) throw InputError("a log may have up to 2147483648 hash_ids");
    for (const JsonValue& hash : hashes->items) m_hashes.push_back(hash_of(hash.text));
    // Its last block may be partial.
    m_block_tokens = std::max(m_block_tokens, (request.input_tokens - 1) / request.blocks + 1);
  }

  Traffic finish(const std::string& name, const Columns& columns,
                 const std::function<void(const std::string&)>& note) && {
    if (m_requests.empty()) throw InputError(name + " has no request with a prompt and an answer");
    if (m_failed > 0)
      note(fmt::format("{}: {} failed request{}, with no prompt or no answer, left out", name,
                       m_failed, m_failed > 1 ? "s" : ""));
    const double unit_s = m_has_dates               ? 1
                          : columns.time_unit_s > 0 ? columns.time_unit_s
                                                    : usual_unit_s(name, columns, note);
    // The first is taken off before the unit is applied, so no digit is lost.
    const double first = std::ranges::min(m_requests, {}, &Traffic::Request::arrival_s).arrival_s;
    for (Traffic::Request& request : m_requests)
      request.arrival_s = (request.arrival_s - first) * unit_s;
    return {name, std::move(m_requests), std::move(m_hashes),
            m_block_tokens > 0 ? std::bit_ceil(m_block_tokens) : 0};
  }

 private:
  /// FNV-1a.
  static std::uint32_t hash_of(std::string_view text) {
    std::uint32_t hash = 2166136261U;
    for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619U;
    return hash;
  }

  static std::uint32_t length_of(std::optional<double> tokens, std::string_view what) {
    if (!tokens || !(*tokens >= 0 && *tokens <= 0x1p24) || *tokens != std::floor(*tokens))
      throw InputError(
          fmt::format("the {}'s length must be a whole number of tokens from 0 to 16777216", what));
    return static_cast<std::uint32_t>(*tokens);
  }

  double time_of(std::string_view text) {
    const bool is_date = text.find(':') != text.npos;
    const std::optional<double> time = parse_time_s(text);
    if (!time || std::abs(*time) > 1e20)
      throw InputError(fmt::format(
          "the time {} is neither a number nor like 2026-01-31 14:05:09.25", quote(text)));
    if (!m_requests.empty() && is_date != m_has_dates)
      throw InputError("some times are dates, and others are numbers");
    m_has_dates = is_date;
    m_has_fractions = m_has_fractions || *time != std::floor(*time);
    return is_date ? *time - zone_offset_s(text) : *time;
  }

  [[nodiscard]] double usual_unit_s(const std::string& name, const Columns& columns,
                                    const std::function<void(const std::string&)>& note) const {
    // A time since 1970 shows its unit by its size.
    const double first = std::ranges::min(m_requests, {}, &Traffic::Request::arrival_s).arrival_s;
    for (const double unit_s : {1.0, 1e-3, 1e-6, 1e-9}) {
      if (first * unit_s > 1e9 && first * unit_s < 1e10) return unit_s;
    }
    const bool is_ms = columns.is_mooncake && !m_has_fractions;
    note(fmt::format("{}: its times are taken to be in {}; if not, end their column's name in {}",
                     name, is_ms ? "milliseconds, as Mooncake's are" : "seconds",
                     is_ms ? "_s" : "_ms"));
    return is_ms ? 1e-3 : 1;
  }

  std::vector<Traffic::Request> m_requests;
  std::vector<std::uint32_t> m_hashes;
  std::uint32_t m_block_tokens = 0;
  std::size_t m_failed = 0;
  bool m_has_dates = false, m_has_fractions = false;
};

Columns read_table(std::unique_ptr<TextSource> source, LogBuilder& log) {
  // The header is the first line that names the prompt's length.
  const std::vector<std::string_view> known = split(kInputNames, ' ');
  std::vector<std::string> marks;
  std::string start(source->peek(1U << 14U).substr(0, 1U << 14U));
  std::ranges::replace_if(
      start,
      [](char letter) {
        return std::string_view(";\t\r\n\"").find(letter) != std::string_view::npos;
      },
      ',');
  for (const std::string_view cell : split(start, ',')) {
    if (std::ranges::count(known, letters_of(cell)) > 0) marks.push_back(plain_column_name(cell));
  }
  TableReader table(std::move(source), {}, TableReader::Names::as_written,
                    {marks.begin(), marks.end()});
  const auto placed = [&](const auto& step) {
    try {
      return step();
    } catch (const InputError& error) {
      table.fail(error.what());
    }
  };
  const Columns columns = placed([&] { return columns_of(table.header()); });
  const auto length = [&](std::size_t column) { return parse_number(table.plain_text(column)); };
  while (table.next()) {
    const std::string_view cell = table.text(columns.time);
    const std::string time =
        cell.find(':') != cell.npos ? std::string(cell) : table.plain_text(columns.time, false);
    const std::optional<double> input = length(columns.input), output = length(columns.output);
    placed([&] { log.add(time, input, output); });
  }
  return columns;
}

/// Also among those of an object within it, as OpenAI's `usage` is.
const JsonValue* member_of(const JsonValue& object, std::string_view key) {
  const JsonValue* found = object.find(key);
  for (auto item = object.items.begin(); found == nullptr && item != object.items.end(); ++item) {
    if (item->type == JsonValue::Type::object) found = item->find(key);
  }
  return found;
}

Columns read_json(TextSource& source, LogBuilder& log) {
  std::vector<std::string> keys;
  Columns columns;
  std::size_t line = 0;
  const auto take = [&](const JsonValue& object) {
    if (keys.empty()) {
      for (const JsonValue& item : object.items) keys.push_back(item.key);
      for (const JsonValue& item : object.items) {
        for (const JsonValue& inner : item.items) keys.push_back(inner.key);
      }
      columns = columns_of(keys);
    }
    const auto text = [&](std::size_t column) {
      const JsonValue* value = member_of(object, keys[column]);
      if (value == nullptr) throw InputError("it has no " + quote(keys[column]));
      return std::string_view(value->text);
    };
    log.add(text(columns.time), parse_number(text(columns.input)),
            parse_number(text(columns.output)), object.find("hash_ids"));
  };
  try {
    if (trim(source.peek(4096)).starts_with('[') || !starts_json_rows(source.peek(1U << 18U))) {
      for_each_json_row(source.read_rest(), [&](const JsonValue& object) {
        ++line;
        take(object);
      });
    }
    for (std::string text; source.append_line(text); text.clear()) {
      ++line;
      if (!trim(text).empty()) take(parse_json(text));
    }
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}:{}: {}", source.name(), line, error.what()));
  }
  return columns;
}

}  // namespace

Traffic read_request_log(std::unique_ptr<TextSource> source,
                         const std::function<void(const std::string&)>& note) {
  const std::string name = source->name();
  LogBuilder log;
  const Columns columns = starts_json(source->peek(4096)) ? read_json(*source, log)
                                                          : read_table(std::move(source), log);
  return std::move(log).finish(name, columns, note);
}

}  // namespace gemmcast::importers
