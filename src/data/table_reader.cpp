#include "gemmcast/data/table_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "gemmcast/core/error.hpp"
#include "gemmcast/core/text.hpp"
#include "gemmcast/data/text_source.hpp"
#include "numbers.hpp"

namespace gemmcast {
namespace {

constexpr int kMostTitleLines = 50;
constexpr std::size_t kMostColumns = 4096;

bool is_blank(std::string_view cell) { return trim(cell).empty(); }

bool means_unknown(std::string_view cell) {
  static constexpr std::array<std::string_view, 9> kWords{
      "n/a", "[n/a]", "#n/a", "na", "nan", "null", "-", "<na>", "[not supported]"};
  return (cell.size() <= 5 || cell.front() == '[') &&
         (cell.empty() || cell.back() > '9' || cell.back() == '-') &&
         std::find(kWords.begin(), kWords.end(), to_lower(cell)) != kWords.end();
}

bool needs_no_rewriting(std::string_view cell, bool allow_point) {
  return std::all_of(cell.begin(), cell.end(), [&](char letter) {
    return (letter >= '0' && letter <= '9') || (allow_point && letter == '.');
  });
}

}  // namespace

bool split_record(std::string_view record, char separator, std::string& unquoted,
                  std::vector<std::string_view>& cells) {
  cells.clear();
  unquoted.clear();
  unquoted.reserve(record.size());  // So that the views into it stay valid.
  for (std::size_t at = 0;;) {
    std::size_t end = at;
    while (end < record.size() && record[end] == ' ') ++end;
    const bool is_quoted = end < record.size() && record[end] == '"';
    const std::size_t start = unquoted.size();
    while (is_quoted && end < record.size() && record[end] == '"') {
      const std::size_t close = record.find('"', end + 1);
      if (close == std::string_view::npos) return false;
      unquoted.append(record.substr(end + 1, close - end - 1));
      end = close + 1;
      if (end < record.size() && record[end] == '"') unquoted += '"';
    }
    const std::size_t tail = end;
    while (end < record.size() && record[end] != separator) ++end;
    if (is_quoted) unquoted.append(trim(record.substr(tail, end - tail)));
    cells.push_back(is_quoted ? std::string_view(unquoted).substr(start)
                              : record.substr(at, end - at));
    if (end == record.size()) return true;
    at = end + 1;
  }
}

TableReader::TableReader(const std::string& path, const std::vector<std::string_view>& required)
    : m_source(std::make_unique<TextSource>(path)) {
  find_header(required);
}

TableReader::TableReader(std::string name, std::string text,
                         const std::vector<std::string_view>& required)
    : m_source(std::make_unique<TextSource>(std::move(name), std::move(text))) {
  find_header(required);
}

TableReader::TableReader(std::unique_ptr<TextSource> source,
                         const std::vector<std::string_view>& required, Names names,
                         const std::vector<std::string_view>& any_of)
    : m_source(std::move(source)), m_naming(names) {
  find_header(required, any_of);
}

TableReader::TableReader(std::unique_ptr<TextSource> source,
                         const std::vector<std::string_view>& required,
                         std::vector<std::string> instead_of_shape)
    : m_source(std::move(source)), m_instead_of_shape(std::move(instead_of_shape)) {
  find_header(required);
}

TableReader::~TableReader() = default;

void TableReader::name_columns() {
  if (m_cells.size() > kMostColumns) fail(fmt::format("there are over {} columns", kMostColumns));
  m_names.clear();
  m_renamings.clear();
  for (const std::string_view cell : m_cells) m_names.push_back(plain_column_name(cell));
  m_meanings.assign(m_names.size(), {});
  const std::vector<std::string> written = m_names;
  for (std::size_t at = 0; at < m_names.size() && m_naming == Names::usual; ++at) {
    // NumPy puts a # before its header.
    const std::string_view heading =
        trim(m_cells[at]).substr(at == 0 && written[0].starts_with('#') ? 1 : 0);
    const UsualColumn usual = usual_column(heading);
    if (usual.name == written[at] ||
        std::find(written.begin(), written.end(), usual.name) != written.end())
      continue;
    if (const auto rival = column(usual.name)) {
      m_meanings[*rival].doubt = fmt::format(
          "column {} could be meant instead: name the right one {}", quote(heading), usual.name);
      m_meanings[*rival].scale = 0;
      continue;
    }
    m_names[at] = usual.name;
    m_meanings[at] = usual;
    if (usual.name != plain_column_name(heading) && usual.doubt.empty())
      m_renamings.push_back(
          fmt::format("reading column {} as {}", quote(heading), printable(usual.name)));
  }
}

void TableReader::find_header(const std::vector<std::string_view>& required,
                              const std::vector<std::string_view>& any_of) {
  m_name = m_source->name();
  std::vector<std::string_view> fewest_missing = required;
  std::int64_t likeliest_line = 1;
  for (m_record.clear(); m_lines_read < kMostTitleLines && m_source->append_line(m_record);
       m_record.clear()) {
    m_line = ++m_lines_read;
    for (const char separator : {',', ';', '\t'}) {
      if (!split_record(m_record, separator, m_unquoted, m_cells)) continue;
      while (!m_cells.empty() && is_blank(m_cells.back())) m_cells.pop_back();
      name_columns();
      std::vector<std::string_view> missing = required;
      const auto has = [&](std::string_view name) { return column(name).has_value(); };
      const bool needs_no_shape = !has("m") && std::ranges::any_of(m_instead_of_shape, has);
      std::erase_if(missing, [&](std::string_view name) {
        return has(name) || (needs_no_shape && (name == "m" || name == "n" || name == "k"));
      });
      if (missing.empty() && (any_of.empty() || std::ranges::any_of(any_of, has))) {
        m_separator = separator;
        m_header.assign(m_cells.begin(), m_cells.end());
        check_header();
        return;
      }
      if (missing.size() < fewest_missing.size()) {
        fewest_missing = missing;
        likeliest_line = m_line;
      }
    }
  }
  if (m_lines_read == 0) throw InputError(fmt::format("{} is empty", m_name));
  m_line = likeliest_line;
  if (fewest_missing.empty())
    fail(fmt::format("the header must name one of {}", fmt::join(any_of, ", ")));
  fail(fmt::format("missing column{} {} (the header must name {})",
                   fewest_missing.size() > 1 ? "s" : "", fmt::join(fewest_missing, ", "),
                   fmt::join(required, ", ")));
}

void TableReader::check_header() const {
  std::vector<std::string> names = m_names;
  std::erase(names, "");
  std::sort(names.begin(), names.end());
  const auto twice = std::adjacent_find(names.begin(), names.end());
  if (twice != names.end()) fail(fmt::format("column {} appears twice", quote(*twice)));
}

std::optional<std::size_t> TableReader::column(std::string_view name) const {
  const auto found = std::find(m_names.begin(), m_names.end(), name);
  if (found == m_names.end()) return std::nullopt;
  return static_cast<std::size_t>(found - m_names.begin());
}

void TableReader::split_line() {
  while (!split_record(m_record, m_separator, m_unquoted, m_cells)) {
    // Only a line with a quote in it can close the cell.
    std::size_t length = 0;
    do {
      m_record += '\n';
      length = m_record.size();
      if (!m_source->append_line(m_record)) fail("a quote is never closed");
      ++m_lines_read;
    } while (m_record.find('"', length) == std::string::npos);
  }
}

bool TableReader::next() {
  for (m_record.clear(); m_source->append_line(m_record); m_record.clear()) {
    m_line = ++m_lines_read;
    split_line();
    if (std::all_of(m_cells.begin(), m_cells.end(), is_blank)) continue;
    while (m_cells.size() > m_header.size() && is_blank(m_cells.back())) m_cells.pop_back();
    if (m_record.starts_with("```")) continue;
    if (trim(m_cells.front()).size() == 5 && to_lower(trim(m_cells.front())) == "total")
      fail("this is a row of totals: delete it");
    if (m_record.starts_with('#') && m_cells.size() != m_header.size()) continue;
    if (m_cells.size() > m_header.size()) {
      fail(fmt::format("{} cells under a header of {} columns", m_cells.size(), m_header.size()));
    }
    // Some programs leave off empty cells at the end of a row.
    m_cells.resize(m_header.size());
    // Files joined with cat repeat their header.
    if (std::equal(m_cells.begin(), m_cells.end(), m_header.begin())) continue;
    if (m_line_column) m_line = count(m_line_column).value_or(m_line);
    return true;
  }
  return false;
}

std::string_view TableReader::text(std::optional<std::size_t> column) const {
  if (!column) return {};
  const std::string_view cell = trim(m_cells[*column]);
  return means_unknown(cell) ? std::string_view{} : cell;
}

std::string TableReader::plain_text(std::optional<std::size_t> column) const {
  const std::string_view cell = text(column);
  return cell.empty() || cell[0] > '9' ? std::string(cell) : plain_number(*column, cell, true);
}

std::string TableReader::plain_number(std::size_t column, std::string_view cell,
                                      bool is_count) const {
  if (auto digits = plain_digits(cell, m_separator, is_count)) return *std::move(digits);
  throw InputError(fmt::format(
      "{} {} could be a decimal or have a thousands separator: save numbers with a decimal point "
      "and no separators",
      printable(m_names[column]), quote(cell)));
}

std::optional<double> TableReader::number(std::optional<std::size_t> column) const {
  std::string_view cell = text(column);
  if (cell.empty()) return std::nullopt;
  const UsualColumn& meaning = m_meanings[*column];
  std::optional<double> value = parse_number(cell);
  const std::optional<double> own_scale = value ? std::nullopt : take_unit(cell, m_names[*column]);
  if (!meaning.doubt.empty() && (!own_scale || meaning.scale == 0))
    throw InputError(fmt::format("column {} cannot be read as {}, because {}",
                                 quote(trim(m_header[*column])), m_names[*column], meaning.doubt));
  if (!value) value = parse_number(cell);
  if (!value) value = parse_number(plain_number(*column, cell, false));
  if (!value || !std::isfinite(*value * own_scale.value_or(meaning.scale)))
    throw InputError(
        fmt::format("{} is not a number: {}", printable(m_names[*column]), quote(text(column))));
  return *value * own_scale.value_or(meaning.scale);
}

std::optional<double> TableReader::positive(std::optional<std::size_t> column) const {
  const std::optional<double> value = number(column);
  if (value && *value <= 0) {
    throw InputError(
        fmt::format("{} must be positive, not {}", m_names[*column], quote(text(column))));
  }
  return value;
}

std::optional<std::int64_t> TableReader::count(std::optional<std::size_t> column) const {
  const std::string_view cell = text(column);
  if (cell.empty()) return std::nullopt;
  if (m_meanings[*column].scale == 0) std::ignore = number(column);
  if (needs_no_rewriting(cell, m_separator == ',')) return parse_count(cell, m_names[*column]);
  return parse_count(plain_number(*column, cell, true), m_names[*column]);
}

void TableReader::fail(std::string_view cause) const {
  throw InputError(fmt::format("{}:{}: {}", m_name, m_line, cause));
}

std::string read_text_file(const std::string& path) { return TextSource(path).read_rest(); }

}  // namespace gemmcast
