// How a TableReader finds its header, and what it makes of each heading.

#include <fmt/format.h>

#include <set>

#include "cells.hpp"
#include "gemmcast/error.hpp"
#include "json.hpp"
#include "json_value.hpp"
#include "numbers.hpp"
#include "table_reader.hpp"
#include "text_source.hpp"

namespace gemmcast {

void TableReader::sample_rows(
    const std::function<void(const std::vector<std::string_view>&)>& take) const {
  constexpr std::size_t kSampleBytes = 1U << 18U;
  std::vector<std::string_view> lines, cells;
  const std::string_view sample = m_source->peek(kSampleBytes).substr(0, kSampleBytes);
  lines = split(sample, sample.find('\n') == std::string_view::npos ? '\r' : '\n');
  if (sample.size() == kSampleBytes) lines.pop_back();
  std::string unquoted;
  for (const std::string_view line : lines) {
    if (!line.starts_with('#') && split_record(line, m_separator, unquoted, cells)) take(cells);
  }
}

void TableReader::find_decimal_marks() {
  std::vector<std::set<char>> shown(m_names.size());
  std::set<char> shown_anywhere;
  sample_rows([&](const std::vector<std::string_view>& cells) {
    for (std::size_t column = 0; column < std::min(cells.size(), m_width); ++column) {
      const std::optional<char> mark = decimal_mark_of(trim(cells[column]));
      if (mark) shown[column].insert(*mark);
      // A version, such as 0.19, has a point in any locale.
      if (mark && !m_names[column].ends_with("version")) shown_anywhere.insert(*mark);
    }
  });
  for (const std::set<char>& own : shown) {
    // Between commas, a quoted 1,5 in another column is more likely a list.
    const std::set<char>& marks = own.empty() && m_separator != ',' ? shown_anywhere : own;
    m_decimal_marks.push_back(marks.size() == 1 ? std::optional(*marks.begin()) : std::nullopt);
  }
}

bool TableReader::holds_its_kind(std::size_t column, const UsualColumn& meaning) const {
  std::size_t fitting = 0, others = 0;
  sample_rows([&](const std::vector<std::string_view>& cells) {
    const std::string_view cell = column < cells.size() ? trim(cells[column]) : "";
    if (!cell.empty() && !means_unknown(cell) && cell != trim(m_cells[column]))
      ++(meaning.could_hold(cell) ? fitting : others);
  });
  // Under a plain heading, a cell that does not fit is a mistake to report.
  return others == 0 || (fitting > 0 && !meaning.is_guess);
}

void TableReader::name_columns(bool is_final) {
  if (m_cells.size() > kMostColumns) fail(fmt::format("there are over {} columns", kMostColumns));
  m_names.clear();
  m_renamings.clear();
  for (const std::string_view cell : m_cells) m_names.push_back(plain_column_name(cell));
  m_meanings.assign(m_names.size(), {});
  if (m_naming != Names::usual) return;
  // NumPy puts a # before its header.
  const auto heading = [&](std::size_t at) {
    return trim(m_cells[at]).substr(at == 0 && trim(m_cells[0]).starts_with('#') ? 1 : 0);
  };
  std::vector<std::pair<UsualColumn, std::size_t>> renamed;
  for (std::size_t at = 0; at < m_names.size(); ++at) {
    UsualColumn usual = usual_column(heading(at));
    if (!column(usual.name)) renamed.emplace_back(std::move(usual), at);
  }
  std::ranges::stable_sort(renamed, {}, [](const auto& one) { return one.first.distance; });
  for (const auto& [usual, at] : renamed) {
    const auto rival = column(usual.name);
    if (rival && (m_meanings[*rival].distance < usual.distance || m_meanings[*rival].scale == 0))
      continue;
    if (is_final && usual.holds != UsualColumn::Holds::anything && !holds_its_kind(at, usual))
      continue;
    if (rival) {
      m_meanings[*rival].doubt =
          fmt::format("column {} could be meant instead: name the right one {}", quote(heading(at)),
                      usual.name);
      m_meanings[*rival].scale = 0;
      continue;
    }
    m_names[at] = usual.name;
    m_meanings[at] = usual;
    // These two count only where others follow from them.
    if (usual.name != plain_column_name(heading(at)) && usual.doubt.empty() &&
        usual.name != "size" && usual.name != "tflops")
      m_renamings.push_back(
          fmt::format("reading column {} as {}", quote(heading(at)), printable(usual.name)));
  }
}

void TableReader::derive_columns(const std::vector<std::string_view>& required) {
  m_header.assign(m_cells.begin(), m_cells.end());
  m_width = m_header.size();
  m_size_column = m_rate_column = std::nullopt;
  if (m_naming != Names::usual || std::ranges::count(required, "m") == 0) return;
  const auto derive = [&](const char* name) {
    if (column(name)) return;
    m_names.emplace_back(name);
    m_header.emplace_back(name);
    m_meanings.emplace_back();
  };
  if (!column("m") && !column("k") && !(column("size") && column("n")) &&
      !missing_of({"m"}).empty())
    m_size_column = column("size") ? column("size") : column("n");
  if (m_size_column) {
    std::ranges::for_each(std::array{"m", "n", "k"}, derive);
    m_renamings.push_back(fmt::format("reading column {} as MxNxK, or as a square GEMM's size",
                                      quote(trim(m_header[*m_size_column]))));
  }
  if (column("m") && !column("runtime_ms")) m_rate_column = column("tflops");
  if (!m_rate_column) return;
  derive("runtime_ms");
  m_renamings.push_back(
      fmt::format("taking runtime_ms from column {}", quote(trim(m_header[*m_rate_column]))));
}

bool TableReader::is_of_other_kind() const {
  const auto has = [&](std::string_view name) { return column(name).has_value(); };
  return !has("m") && std::ranges::none_of(m_instead_of_shape, has) &&
         std::ranges::any_of(m_instead_of_all, has);
}

std::vector<std::string_view> TableReader::missing_of(
    std::vector<std::string_view> required) const {
  if (is_of_other_kind()) return {};
  const auto has = [&](std::string_view name) { return column(name).has_value(); };
  const bool needs_no_shape = !has("m") && std::ranges::any_of(m_instead_of_shape, has);
  std::erase_if(required, [&](std::string_view name) {
    return has(name) || (needs_no_shape && (name == "m" || name == "n" || name == "k"));
  });
  return required;
}

void TableReader::find_header(const std::vector<std::string_view>& required,
                              const std::vector<std::string_view>& any_of) {
  m_name = m_source->name();
  const bool is_json = starts_json(m_source->peek(4096));
  if (is_json)
    m_source = std::make_unique<TextSource>(m_name, csv_of_json(m_name, m_source->read_rest()));
  std::vector<std::string_view> fewest_missing = required;
  std::int64_t likeliest_line = 1;
  bool is_utf8 = true;
  const auto is_header = [&](bool is_final) {
    name_columns(is_final);
    derive_columns(required);
    const std::vector<std::string_view> missing = missing_of(required);
    if (missing.size() < fewest_missing.size() && (is_final || !missing.empty()))
      std::tie(fewest_missing, likeliest_line) = std::tie(missing, m_line);
    return missing.empty() &&
           (any_of.empty() || std::ranges::any_of(any_of, [&](std::string_view name) {
              return column(name).has_value();
            }));
  };
  for (m_record.clear(); m_lines_read < kMostTitleLines && m_source->append_line(m_record);
       m_record.clear()) {
    m_line = ++m_lines_read;
    is_utf8 = is_utf8 && as_utf8(m_record) == m_record;
    for (const char separator : {',', ';', '\t'}) {
      m_separator = separator;
      if (!split_record(m_record, separator, m_unquoted, m_cells)) continue;
      while (!m_cells.empty() && is_blank(m_cells.back())) m_cells.pop_back();
      m_has_pending_row =
          m_cells.size() == 1 && !parse_number(m_cells[0]) &&
          UsualColumn{.holds = UsualColumn::Holds::shapes}.could_hold(trim(m_cells[0]));
      if (m_has_pending_row) m_cells[0] = "shape";
      if (!is_header(false) || !is_header(true)) continue;
      // An object's line is its number.
      if (m_has_pending_row || is_json) --m_lines_read;
      find_decimal_marks();
      return check_header();
    }
  }
  if (m_lines_read == 0) throw InputError(fmt::format("{} is empty", m_name));
  m_line = likeliest_line;
  const char* hint =
      is_utf8 ? "" : ". The file is not UTF-8: if it is Windows-1252, pass --encoding cp1252";
  if (fewest_missing.empty())
    fail(fmt::format("the header must name one of {}{}", fmt::join(any_of, ", "), hint));
  fail(fmt::format("missing column{} {} (the header must name {}){}",
                   fewest_missing.size() > 1 ? "s" : "", fmt::join(fewest_missing, ", "),
                   fmt::join(required, ", "), hint));
}

void TableReader::check_header() const {
  std::vector<std::string> names = m_names;
  std::erase(names, "");
  std::sort(names.begin(), names.end());
  const auto twice = std::adjacent_find(names.begin(), names.end());
  if (twice != names.end()) fail(fmt::format("column {} appears twice", quote(*twice)));
}

void note_unread(const TableReader& table, const std::function<void(const std::string&)>& note,
                 const std::function<bool(const std::string& name)>& is_read) {
  std::vector<std::string> unread;
  for (std::size_t at = 0; at < table.names().size(); ++at) {
    if (!is_read(table.names()[at])) unread.push_back(quote(trim(table.header()[at])));
  }
  if (!unread.empty())
    note(fmt::format("{}: column{} {} {} not read", table.name(), unread.size() > 1 ? "s" : "",
                     fmt::join(unread, ", "), unread.size() > 1 ? "are" : "is"));
}

}  // namespace gemmcast
