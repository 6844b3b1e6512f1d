#pragma once

// Reads the output of other tools. docs/importing.md lists the formats and their columns.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "data/measurement_file.hpp"
#include "data/table_writer.hpp"
#include "data/text_source.hpp"
#include "gemmcast/trace.hpp"

namespace gemmcast::importers {

/// What a file becomes.
enum class Kind : std::uint8_t {
  table,  ///< No foreign format: a table with columns by name, or nothing known.
  measurements,
  calls,
  power,
  devices,
  links,
  collectives,
  benchmarks,
  servers,
};

/// Such as `a power log`, for messages.
std::string_view to_string(Kind kind);

struct ImportOptions {
  /// These take the place of what the file says or lacks.
  std::shared_ptr<const Device> device{};
  std::optional<Dtype> dtype{};
  std::optional<Regime> regime{};
  /// Otherwise timings whose GPU is not named are refused.
  bool allows_no_device = false;
  /// A window of a power log: seconds after its first sample, or a time as the log writes it.
  std::optional<std::string> from{};
  std::optional<std::string> to{};
  /// For a power log that has no times.
  std::optional<double> interval_s{};
  /// Hears each power reading in the window. With no times, they count the readings.
  std::function<void(const std::string& gpu, double elapsed_s, double power_w)> on_power{};
  /// Hears of each guess, and of the rows that were left out.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
  /// A table that has one of these columns needs no m, n and k.
  std::vector<std::string> instead_of_shape{};
  /// One of no kernels that has one of these needs no other column.
  std::vector<std::string> instead_of_all{};
  /// Hears of a table's columns that are neither a measurement file's nor among `other_columns`.
  std::function<void(const std::string&)> note = [](const std::string&) {};
  std::vector<std::string> other_columns{};
  /// Also gives the kernels that a profiler listed and did not run.
  bool keeps_untimed = false;
};

struct FileFormat;

/// A file whose format has been told from its content.
class ForeignFile {
 public:
  /// Throws InputError for a look-alike, by name.
  explicit ForeignFile(std::unique_ptr<TextSource> source);
  explicit ForeignFile(const std::string& path) : ForeignFile(std::make_unique<TextSource>(path)) {}
  /// Takes the text as that one of `format_names`, whatever it looks like.
  ForeignFile(std::unique_ptr<TextSource> source, std::string_view format_name);

  [[nodiscard]] const std::string& name() const { return m_name; }
  [[nodiscard]] Kind kind() const;
  [[nodiscard]] std::string_view format_name() const;
  /// A trace is also timings, of those of its operations that have shapes.
  [[nodiscard]] bool is_trace() const;
  /// Empty for Kind::table.
  [[nodiscard]] std::vector<std::string> columns() const;

  // The file can be read once, in one of these ways.

  /// Streams the rows, in the order of `columns`. Not for Kind::table.
  void read(const Catalogue& catalogue, const ImportOptions& options,
            const std::function<void(const Row&)>& take);

  /// A table as it is, or a foreign file converted. Throws InputError, saying what the file is,
  /// when it cannot have the `required` columns.
  std::unique_ptr<TableReader> as_table(const std::vector<std::string_view>& required,
                                        const Catalogue& catalogue, const ImportOptions& options);

  /// The same for a table that is not of GEMMs: it has one of these columns.
  std::unique_ptr<TableReader> as_table_of_any(
      const std::vector<std::string_view>& columns, const Catalogue& catalogue,
      const ImportOptions& options, TableReader::Names naming = TableReader::Names::as_written);

  /// One for each GPU or run. Throws InputError, saying what the file is, when it is no trace.
  std::vector<Trace> read_traces(const Catalogue& catalogue, const ImportOptions& options);

  /// The text itself, for a JSON file.
  std::string as_text();

 private:
  std::unique_ptr<TextSource> converted(const Catalogue& catalogue, const ImportOptions& options);

  std::unique_ptr<TextSource> m_source;
  std::string m_name;
  const FileFormat* m_format = nullptr;
};

std::vector<std::string_view> format_names();

/// What the flags that fill a table's gaps mean for a foreign file.
ImportOptions import_options_of(const ReadOptions& options);

/// A table of shapes, or any foreign file that holds shapes.
std::unique_ptr<TableReader> open_shapes(const std::string& path, const Catalogue& catalogue,
                                         const ReadOptions& options);

/// As `read_measurements`, and takes profilers' output too.
std::vector<Measurement> read_any_measurements(const std::string& path, const Catalogue& catalogue,
                                               const ReadOptions& options = {});

/// As `Catalogue::add_file`, and takes the output of `deviceQuery` too.
std::vector<std::shared_ptr<const Device>> add_any_device_file(Catalogue& catalogue,
                                                               const std::string& path,
                                                               const ImportOptions& options = {});

}  // namespace gemmcast::importers
