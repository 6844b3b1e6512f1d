#include <fmt/format.h>

#include <algorithm>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "support.hpp"

namespace gemmcast {
namespace {

using importers::ForeignFile;
using importers::Kind;

/// A file to convert. A table that is ours already is tidied: our names and units, and plain
/// numbers.
class Input {
 public:
  Input(const std::string& path, const std::optional<std::string>& format_name,
        const Catalogue& catalogue, const importers::ImportOptions& options)
      : m_file(format_name ? ForeignFile(std::make_unique<TextSource>(path), *format_name)
                           : ForeignFile(path)),
        m_catalogue(catalogue),
        m_options(options) {
    if (m_file.kind() != Kind::table) return;
    try {
      m_table = m_file.as_table({"m", "n", "k"}, catalogue, options);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}. Nor is it in a format that can be imported: {}",
                                   error.what(), fmt::join(importers::format_names(), ", ")));
    }
  }

  [[nodiscard]] Kind kind() const {
    return !m_table                        ? m_file.kind()
           : m_table->column("runtime_ms") ? Kind::measurements
                                           : Kind::calls;
  }
  [[nodiscard]] bool is_ours() const { return m_table != nullptr; }
  [[nodiscard]] const std::string& name() const { return m_file.name(); }

  [[nodiscard]] std::vector<std::string> columns() const {
    if (!m_table) return m_file.columns();
    std::vector<std::string> names = m_table->names();
    if (m_options.device && !m_table->column("device")) names.emplace_back("device");
    return names;
  }

  void read(const Listener& listener, const std::function<void(const Row&)>& take) {
    std::size_t rows = 0;
    const auto counted = [&](const Row& row) {
      ++rows;
      take(row);
    };
    if (m_table) {
      read_table(counted);
    } else {
      m_file.read(m_catalogue, m_options, counted);
    }
    listener.note(fmt::format("{}: {} row{} of {}", name(), rows, rows == 1 ? "" : "s",
                              m_file.format_name()));
  }

 private:
  void read_table(const std::function<void(const Row&)>& take) {
    const std::vector<std::string> names = columns();
    while (m_table->next()) {
      Row row;
      try {
        for (std::size_t at = 0; at < names.size(); ++at) row.push_back(tidy_cell(names[at], at));
      } catch (const InputError& error) {
        m_table->fail(error.what());
      }
      take(row);
    }
  }

  [[nodiscard]] Cell tidy_cell(const std::string& name, std::size_t at) const {
    const auto is_among = [&](std::initializer_list<std::string_view> names) {
      return std::ranges::find(names, name) != names.end();
    };
    if (name == "device" && m_options.device &&
        (at == m_table->names().size() || m_table->text(at).empty()))
      return m_options.device->name;
    if (name == "split_k" && m_table->number(at) == 0.0) return std::int64_t{1};
    if (is_among({"m", "n", "k", "batch", "tile_m", "tile_n", "tile_k", "split_k", "count"}))
      return count_cell(m_table->count(at));
    if (is_among({"runtime_ms", "power_w", "power_limit_w", "sm_clock_mhz", "alpha", "beta"}) ||
        name.starts_with("p_"))
      return cell_of(m_table->number(at));
    return Verbatim{m_table->text(at)};
  }

  ForeignFile m_file;
  const Catalogue& m_catalogue;
  const importers::ImportOptions& m_options;
  std::unique_ptr<TableReader> m_table;
};

}  // namespace

void Session::import_files(const ImportRequest& request, const RowSink& sink) {
  if (request.paths.empty()) throw InputError("give a file to import");
  const importers::ImportOptions options =
      app::import_options(app::read_options(request.settings, *this), request.window);
  std::vector<Input> inputs;
  std::vector<std::string> columns;
  for (const std::string& path : request.paths) {
    const Input& input = inputs.emplace_back(path, request.format_name, m_catalogue, options);
    if (input.kind() != inputs.front().kind())
      throw InputError(fmt::format("{} is {}, and {} is {}: import them apart",
                                   inputs.front().name(), to_string(inputs.front().kind()),
                                   input.name(), to_string(input.kind())));
    for (std::string& column : input.columns()) {
      if (std::ranges::find(columns, column) == columns.end()) columns.push_back(std::move(column));
    }
  }
  if (inputs.front().kind() != Kind::power)
    m_options.listener.unused({"from", "to", "interval"}, "but on a power log");
  if (std::ranges::all_of(inputs, &Input::is_ours))
    m_options.listener.unused({"dtype", "regime"}, "on a table that is only tidied");
  const bool names_files =
      inputs.size() > 1 && std::ranges::find(columns, "x_file") == columns.end();
  if (names_files) columns.emplace_back("x_file");

  sink.begin(columns);
  for (Input& input : inputs) {
    std::vector<std::size_t> places;
    for (const std::string& column : input.columns())
      places.push_back(
          static_cast<std::size_t>(std::ranges::find(columns, column) - columns.begin()));
    input.read(m_options.listener, [&](const Row& cells) {
      Row row(columns.size());
      for (std::size_t at = 0; at < cells.size(); ++at) row[places[at]] = cells[at];
      if (names_files) row.back() = input.name();
      sink.take(row);
    });
  }
}

}  // namespace gemmcast
