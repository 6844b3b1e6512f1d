#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "column_names.hpp"

namespace gemmcast {

class TextSource;

/// Streams the rows of a table, however it was saved: plain or gzip; UTF-8 or UTF-16; commas,
/// semicolons or tabs; any line ending; with title lines, blank rows and repeated headers; or
/// JSON objects, in an array or one to a line.
class TableReader {
 public:
  /// The header is among so many lines.
  static constexpr int kMostTitleLines = 50;

  /// Opens a file, or standard input for `-`. The header is the first line that has all of the
  /// `required` columns. Throws InputError, naming those missing, when there is none.
  TableReader(const std::string& path, const std::vector<std::string_view>& required);

  /// Reads from memory. `name` is for messages.
  TableReader(std::string name, std::string text, const std::vector<std::string_view>& required);
  /// `usual` takes other names and units for our columns: see docs/files.md. The header must also
  /// have one of `any_of`, if that lists any.
  enum class Names : std::uint8_t { usual, as_written };
  TableReader(std::unique_ptr<TextSource> source, const std::vector<std::string_view>& required,
              Names names = Names::usual, const std::vector<std::string_view>& any_of = {});
  /// A header that has one of `instead_of_shape` needs no m, n and k. One that has neither
  /// those nor m, but one of `instead_of_all`, is of another kind, and needs no other column.
  TableReader(std::unique_ptr<TextSource> source, const std::vector<std::string_view>& required,
              std::vector<std::string> instead_of_shape,
              std::vector<std::string> instead_of_all = {});
  ~TableReader();
  TableReader(const TableReader&) = delete;
  TableReader& operator=(const TableReader&) = delete;

  /// As written in the file, and then those that follow from others, as a time does from a rate.
  [[nodiscard]] const std::vector<std::string>& header() const { return m_header; }
  /// In lower case, with underscores for spaces; ours, where the header has another.
  [[nodiscard]] const std::vector<std::string>& names() const { return m_names; }
  [[nodiscard]] std::optional<std::size_t> column(std::string_view name) const;

  [[nodiscard]] bool is_of_other_kind() const;

  /// A sentence for each column that was taken for one of ours.
  [[nodiscard]] const std::vector<std::string>& renamings() const { return m_renamings; }

  /// For a converted file, whose column holds the lines of the original.
  void take_lines_from(std::string_view name) { m_line_column = column(name); }

  /// Moves to the next row; false at the end. Earlier cells are no longer valid.
  bool next();
  /// The row as written, with one cell for each column.
  [[nodiscard]] const std::vector<std::string_view>& cells() const { return m_cells; }
  /// A trimmed cell. Empty when the column is absent, or the cell is blank or says `N/A`.
  [[nodiscard]] std::string_view text(std::optional<std::size_t> column) const;

  /// The same, with a number's separators taken out and its decimal mark a point.
  [[nodiscard]] std::string plain_text(std::optional<std::size_t> column,
                                       bool is_count = true) const;

  // These allow for units, decimal commas and thousands separators, and throw InputError naming the
  // column.
  [[nodiscard]] std::optional<double> number(std::optional<std::size_t> column) const;
  [[nodiscard]] std::optional<double> positive(std::optional<std::size_t> column) const;
  [[nodiscard]] std::optional<std::int64_t> count(std::optional<std::size_t> column) const;

  [[nodiscard]] const std::string& name() const { return m_name; }
  [[nodiscard]] std::int64_t line() const { return m_line; }
  /// Throws InputError with the file and line before `cause`.
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  void find_header(const std::vector<std::string_view>& required,
                   const std::vector<std::string_view>& any_of = {});
  /// `is_final` also looks at the rows that follow.
  void name_columns(bool is_final);
  [[nodiscard]] bool holds_its_kind(std::size_t column, const UsualColumn& meaning) const;
  void derive_columns(const std::vector<std::string_view>& required);
  [[nodiscard]] std::vector<std::string_view> missing_of(
      std::vector<std::string_view> required) const;
  void derive_cells();
  void check_header() const;
  /// Hears the cells of the first rows, and leaves them unread.
  void sample_rows(const std::function<void(const std::vector<std::string_view>&)>& take) const;
  void find_decimal_marks();
  void split_line();
  [[nodiscard]] std::string plain_number(std::size_t column, std::string_view cell,
                                         bool is_count) const;

  std::string m_name;
  std::unique_ptr<TextSource> m_source;
  char m_separator = ',';
  std::vector<std::string> m_header;
  std::vector<std::string> m_names;
  std::vector<std::string> m_instead_of_shape, m_instead_of_all;
  Names m_naming = Names::usual;
  /// By column.
  std::vector<UsualColumn> m_meanings;
  /// By column. Empty where neither it nor the rest of the file shows one.
  std::vector<std::optional<char>> m_decimal_marks;
  std::vector<std::string> m_renamings;
  std::optional<std::size_t> m_line_column;
  /// The columns that the file itself has.
  std::size_t m_width = 0;
  /// Those that give m, n and k, and the time, where the file has none of its own.
  std::optional<std::size_t> m_size_column, m_rate_column;
  std::array<std::string, 4> m_derived;
  /// The first line is a row: a list of shapes needs no header.
  bool m_has_pending_row = false;
  std::string m_record;
  std::string m_unquoted;
  std::vector<std::string_view> m_cells;
  std::int64_t m_line = 0;
  std::int64_t m_lines_read = 0;
};

/// Names, in one sentence, the columns that are carried through unread.
void note_unread(const TableReader& table, const std::function<void(const std::string&)>& note,
                 const std::function<bool(const std::string& name)>& is_read);

/// Splits by RFC 4180, forgiving spaces around quotes. Quoted cells are copied into `unquoted`.
/// Returns false when the record ends inside quotes.
bool split_record(std::string_view record, char separator, std::string& unquoted,
                  std::vector<std::string_view>& cells);

/// A small file's text in UTF-8, with the same care for gzip and encodings.
std::string read_text_file(const std::string& path);

}  // namespace gemmcast
