#include "table_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <utility>

#include "cells.hpp"
#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "gemmcast/gemm.hpp"
#include "numbers.hpp"
#include "text_source.hpp"

namespace gemmcast {
namespace {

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
                         std::vector<std::string> instead_of_shape,
                         std::vector<std::string> instead_of_all)
    : m_source(std::move(source)),
      m_instead_of_shape(std::move(instead_of_shape)),
      m_instead_of_all(std::move(instead_of_all)) {
  find_header(required);
}

TableReader::~TableReader() = default;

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
  while (std::exchange(m_has_pending_row, false) ||
         (m_record.clear(), m_source->append_line(m_record))) {
    m_line = ++m_lines_read;
    split_line();
    if (std::all_of(m_cells.begin(), m_cells.end(), is_blank)) continue;
    while (m_cells.size() > m_width && is_blank(m_cells.back())) m_cells.pop_back();
    if (m_record.starts_with("```")) continue;
    if (trim(m_cells.front()).size() == 5 && to_lower(trim(m_cells.front())) == "total")
      fail("this is a row of totals: delete it");
    if (m_record.starts_with('#') && m_cells.size() != m_width) continue;
    if (m_cells.size() > m_width) {
      fail(fmt::format("{} cells under a header of {} columns", m_cells.size(), m_width));
    }
    // Some programs leave off empty cells at the end of a row.
    m_cells.resize(m_width);
    // Files joined with cat repeat their header.
    if (std::equal(m_cells.begin(), m_cells.end(), m_header.begin())) continue;
    if (m_line_column) m_line = count(m_line_column).value_or(m_line);
    if (m_header.size() > m_width) derive_cells();
    return true;
  }
  return false;
}

void TableReader::derive_cells() {
  m_cells.resize(m_header.size());
  std::size_t next = m_width;
  try {
    if (m_size_column) {
      const std::string_view cell = text(m_size_column);
      const std::int64_t edge = cell.find_first_of("xX\xC3") == std::string_view::npos
                                    ? count(m_size_column).value_or(0)
                                    : 0;
      const Gemm gemm = edge > 0 || cell.empty() ? Gemm{edge, edge, edge} : parse_shape(cell);
      for (const auto& [name, size] : {std::pair{"m", gemm.m}, {"n", gemm.n}, {"k", gemm.k}}) {
        if (m_names[*m_size_column] == name) continue;
        m_cells[next] = m_derived[next - m_width] = size > 0 ? std::to_string(size) : "";
        ++next;
      }
    }
  } catch (const InputError& error) {
    fail(error.what());
  }
  if (!m_rate_column) return;
  try {
    double operations = 2 * number(column("batch")).value_or(1);
    for (const char* name : {"m", "n", "k"})
      operations *= static_cast<double>(count(column(name)).value_or(0));
    const double time_ms = operations / (1e9 * number(m_rate_column).value_or(0));
    if (time_ms > 0 && std::isfinite(time_ms))
      m_cells[next] = m_derived.back() = fmt::format("{:.7g}", time_ms);
  } catch (const InputError&) {
    // The row then has no time, which only those who need one report.
    m_cells[next] = {};
  }
}

std::string_view TableReader::text(std::optional<std::size_t> column) const {
  if (!column) return {};
  const std::string_view cell = trim(m_cells[*column]);
  return means_unknown(cell) ? std::string_view{} : cell;
}

std::string TableReader::plain_text(std::optional<std::size_t> column, bool is_count) const {
  const std::string_view cell = text(column);
  return cell.empty() || cell[0] > '9' ? std::string(cell) : plain_number(*column, cell, is_count);
}

std::string TableReader::plain_number(std::size_t column, std::string_view cell,
                                      bool is_count) const {
  if (const std::optional<char> decimal_mark = m_decimal_marks[column];
      decimal_mark && may_group_thousands(cell)) {
    std::string digits(cell);
    const std::size_t mark = digits.size() - 4;
    if (digits[mark] != *decimal_mark) return digits.erase(mark, 1);
    if (!is_count) return digits.replace(mark, 1, ".");
  }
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
  if (!value || may_group_thousands(cell)) value = parse_number(plain_number(*column, cell, false));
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
