#include "reading.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace gemmcast::importers {

Reading::Reading(std::unique_ptr<TextSource> source, std::vector<std::string> columns,
                 const Catalogue& known_devices, const ImportOptions& given,
                 const std::function<void(const Row&)>& take)
    : catalogue(known_devices),
      options(given),
      m_source(std::move(source)),
      m_name(m_source->name()),
      m_columns(std::move(columns)),
      m_take(take),
      m_row(m_columns.size()) {}

bool Reading::next_line() {
  m_line.clear();
  m_trimmed = {};
  if (!m_source->append_line(m_line)) return false;
  ++m_line_number;
  strip_colours(m_line);
  m_trimmed = trim(m_line);
  return true;
}

TableReader& Reading::table(const std::vector<std::string_view>& required) {
  m_table =
      std::make_unique<TableReader>(std::move(m_source), required, TableReader::Names::as_written);
  return *m_table;
}

Reading& Reading::set(std::string_view column, Cell cell) {
  if (const auto* number = std::get_if<double>(&cell);
      number != nullptr && !(std::abs(*number) < 1e30))
    throw InputError(fmt::format("{} is too large", column));
  m_row.at(static_cast<std::size_t>(std::find(m_columns.begin(), m_columns.end(), column) -
                                    m_columns.begin())) = std::move(cell);
  return *this;
}

void Reading::emit() {
  m_take(m_row);
  ++m_rows;
  std::fill(m_row.begin(), m_row.end(), Cell{});
}

void Reading::skip(const std::string& reason, std::int64_t line) {
  Tally& tally = m_skipped[reason];
  if (++tally.count <= 5) tally.lines.push_back(line > 0 ? line : line_number());
}

void Reading::note(const std::string& message) {
  constexpr std::size_t kMostNotes = 20;
  if (m_notes.size() == kMostNotes || std::ranges::find(m_notes, message) != m_notes.end()) return;
  m_notes.push_back(message);
  options.warn(fmt::format("{}: {}", m_name, message));
}

void Reading::finish() {
  for (const auto& [reason, tally] : m_skipped) {
    const char* plural = tally.count == 1 ? "" : "s";
    options.warn(fmt::format("{}: {} row{} {} (line{} {}{})", m_name, tally.count, plural, reason,
                             plural, fmt::join(tally.lines, ", "),
                             tally.count > tally.lines.size() ? ", ..." : ""));
  }
}

std::string_view after(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  return at == std::string_view::npos ? std::string_view() : text.substr(at + mark.size());
}

std::string_view until(std::string_view text, std::string_view stops) {
  text = trim(text);
  return trim(text.substr(0, text.find_first_of(stops)));
}

std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words;
  for (line = trim(line); !line.empty();) {
    const auto end = static_cast<std::size_t>(
        std::ranges::find_if(line, [](char letter) { return letter == ' ' || letter == '\t'; }) -
        line.begin());
    words.push_back(line.substr(0, end));
    line = trim(line.substr(end));
  }
  return words;
}

char cell_separator(std::string_view line) {
  const auto count = [&](char letter) { return std::ranges::count(line, letter); };
  // Where decimals are commas, there are about as many of them as of separators.
  return 2 * count(';') > count(',') ? ';' : 2 * count('\t') > count(',') ? '\t' : ',';
}

std::vector<std::string> cells_of(std::string_view line, std::optional<char> separator) {
  std::string unquoted;
  std::vector<std::string_view> views;
  if (!split_record(line, separator ? *separator : cell_separator(line), unquoted, views))
    return {};
  std::vector<std::string> cells;
  cells.reserve(views.size());
  for (const std::string_view view : views) cells.emplace_back(trim(view));
  return cells;
}

bool has_cells(std::string_view line, std::initializer_list<std::string_view> names) {
  if (!std::ranges::all_of(names, [&](std::string_view name) { return has(line, name); }))
    return false;
  const std::vector<std::string> cells = cells_of(line);
  return std::ranges::all_of(
      names, [&](std::string_view name) { return std::ranges::find(cells, name) != cells.end(); });
}

std::optional<std::int64_t> whole_number(std::string_view text) {
  const std::optional<double> number = parse_number(text);
  if (!number || *number < 0 || *number > 0x1p53 || *number != std::floor(*number))
    return std::nullopt;
  return static_cast<std::int64_t>(*number);
}

void strip_colours(std::string& line) {
  std::size_t kept = line.find('\x1b');
  if (kept == std::string::npos) return;
  for (std::size_t at = kept; at < line.size(); ++at) {
    if (line.compare(at, 2, "\x1b[") != 0) {
      line[kept++] = line[at];
      continue;
    }
    at = std::min(line.find_first_not_of("0123456789;?", at + 2), line.size());
  }
  line.resize(kept);
}

}  // namespace gemmcast::importers
