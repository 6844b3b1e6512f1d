// Nsight Systems' SQLite export, and its summary of kernels as CSV or as printed.

#include <fmt/format.h>
#include <sqlite3.h>

#include "events.hpp"

namespace gemmcast::importers {
namespace {

class Export {
 public:
  explicit Export(TextSource& source) {
    const std::string path = source.plain_path();
    for (std::string_view chunk; path.empty() && !(chunk = source.take_chunk()).empty();
         m_bytes += chunk) {
      if (m_bytes.size() > 1U << 30U)
        throw InputError("a packed or piped export may have up to 1 GiB: unpack it into a file");
    }
    sqlite3* opened = nullptr;
    const int status = sqlite3_open_v2(path.empty() ? ":memory:" : path.c_str(), &opened,
                                       SQLITE_OPEN_READONLY, nullptr);
    m_database.reset(opened);
    check(status);
    // A view could compute for ever.
    sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
    if (!path.empty()) return;
    check(sqlite3_deserialize(opened, "main", reinterpret_cast<unsigned char*>(m_bytes.data()),
                              std::ssize(m_bytes), std::ssize(m_bytes),
                              SQLITE_DESERIALIZE_READONLY));
  }

  void for_each_row(const std::string& query, const std::function<void()>& take) {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v2(m_database.get(), query.c_str(), -1, &prepared, nullptr));
    m_statement.reset(prepared);
    while (check(sqlite3_step(prepared)) == SQLITE_ROW) take();
  }

  bool has_table(std::string_view name) {
    bool is_found = false;
    for_each_row(
        fmt::format("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = '{}'", name),
        [&] { is_found = true; });
    return is_found;
  }

  // Of the row in hand.
  [[nodiscard]] double number(int column) const {
    return static_cast<double>(sqlite3_column_int64(m_statement.get(), column));
  }
  [[nodiscard]] int small(int column) const {
    return sqlite3_column_int(m_statement.get(), column);
  }
  [[nodiscard]] std::string_view text(int column) const {
    const auto* letters =
        reinterpret_cast<const char*>(sqlite3_column_text(m_statement.get(), column));
    return letters == nullptr ? "" : letters;
  }

 private:
  int check(int status) {
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return status;
    throw InputError(fmt::format("the export is truncated, or is not Nsight Systems': {}",
                                 printable(sqlite3_errmsg(m_database.get()))));
  }

  std::string m_bytes;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)> m_database{nullptr, sqlite3_close_v2};
  std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> m_statement{nullptr, sqlite3_finalize};
};

/// The columns of one table of kernels. A printed one has two spaces or more between its cells.
class KernelTable {
 public:
  explicit KernelTable(std::string_view header)
      : m_separator(has(header, "  ") && !has(header, "\t") ? ' ' : cell_separator(header)),
        m_names(cells(to_lower(header))) {}

  [[nodiscard]] bool is_of_kernels() const {
    return std::max({place_of("instances"), place_of("total time"), place_of("name")}) <
           m_names.size();
  }

  /// Empty at the table's end.
  [[nodiscard]] std::optional<TracedOperation> read(std::string_view line) const {
    const std::vector<std::string> row = cells(line);
    if (row.size() < m_names.size()) return std::nullopt;
    const auto number = [&](std::string_view name) {
      return parse_number(plain_digits(row[place_of(name)], m_separator == ';' ? ';' : ',',
                                       name == "instances" || ms_each() == 1e-6)
                              .value_or(""));
    };
    const std::optional<double> time = number("total time"), count = number("instances");
    if (!time && !count) return std::nullopt;
    if (!time || !count) throw InputError("a kernel's total time or its instances are no number");
    if (*time < 0 || *time > 1e18 || *count < 1 || *count > 1e12)
      throw InputError("a kernel's time or count is out of range");
    const std::string& name = m_separator == ' ' ? row.back() : row[place_of("name")];
    return TracedOperation{.work = work_of_kernel(name),
                           .kernel = name,
                           .calls = std::llround(*count),
                           .kernels = std::llround(*count),
                           .total_ms = *time * ms_each()};
  }

 private:
  [[nodiscard]] std::vector<std::string> cells(std::string_view line) const {
    if (m_separator != ' ') return cells_of(line, m_separator);
    std::vector<std::string> all;
    for (; !line.empty(); line = trim(after(line, "  ")))
      all.emplace_back(line.substr(0, line.find("  ")));
    return all;
  }

  [[nodiscard]] std::size_t place_of(std::string_view start) const {
    return static_cast<std::size_t>(
        std::ranges::find_if(m_names,
                             [&](const std::string& name) { return name.starts_with(start); }) -
        m_names.begin());
  }

  [[nodiscard]] double ms_each() const {
    const std::string_view unit = until(after(m_names[place_of("total time")], "("), ")");
    return unit.empty() || unit == "ns"   ? 1e-6
           : unit == "ms"                 ? 1
           : unit == "s" || unit == "sec" ? 1e3
                                          : 1e-3;
  }

  char m_separator;
  std::vector<std::string> m_names;
};

}  // namespace

Events read_nsight_events(TextSource& source) {
  Export database(source);
  Events events;
  if (!database.has_table("StringIds"))
    throw InputError("this SQLite database is no export of Nsight Systems");
  if (database.has_table("TARGET_INFO_GPU")) {
    database.for_each_row(
        "SELECT cuDevice, name, computeMajor, computeMinor, smCount, clockRate, totalMemory, "
        "l2CacheSize, memoryBandwidth FROM TARGET_INFO_GPU LIMIT 1024",
        [&] {
          // The listing has a memory's clock and width, and the export their product.
          events.gpus.push_back(
              {database.small(0),
               {std::string(database.text(1)), database.small(2) + database.small(3) / 10.0,
                database.small(4), 1e-6 * database.number(5), database.number(6),
                database.number(7), 1e-6 * database.number(8), 4},
               32});
        });
  }
  if (!database.has_table("CUPTI_ACTIVITY_KIND_KERNEL")) return events;
  std::unordered_map<int, std::uint32_t> names;
  database.for_each_row(
      "SELECT id, value FROM StringIds WHERE id IN (SELECT demangledName FROM "
      "CUPTI_ACTIVITY_KIND_KERNEL)",
      [&] { names[database.small(0)] = events.names.number_of(database.text(1)); });
  const std::uint32_t unnamed = events.names.number_of("");
  // Nanoseconds since 1970 are too many for a double.
  database.for_each_row(
      "SELECT start - (SELECT min(start) FROM CUPTI_ACTIVITY_KIND_KERNEL), max(0, end - start), "
      "deviceId, demangledName FROM CUPTI_ACTIVITY_KIND_KERNEL",
      [&] {
        const auto name = names.find(database.small(3));
        events.kernels.push_back({{1e-3 * database.number(0), 1e-3 * database.number(1)},
                                  0,
                                  database.small(2),
                                  name == names.end() ? unnamed : name->second});
        events.check_size();
      });
  return events;
}

std::vector<Trace> read_nsight_summary(Reading& reading) {
  std::vector<Trace> traces;
  std::optional<KernelTable> table;
  ListedGpu gpu;
  std::size_t rows = 0;
  while (reading.next_line()) {
    const std::string_view line = reading.line();
    // A blank row, or the rule under a printed header, does not end a table.
    if (line.find_first_not_of(" \t,;-") == std::string_view::npos) continue;
    if (const KernelTable next(line); next.is_of_kernels()) {
      table = next;
      traces.emplace_back().device = traced_device(gpu, reading);
    } else if (auto operation = table ? table->read(line) : std::nullopt) {
      traces.back().operations.push_back(std::move(*operation));
    } else {
      table.reset();
      // The profiled program may print its GPU.
      if (gpu.listing.name.empty() && reading.catalogue.find_known(trim(after(line, ":"))))
        gpu.listing.name = trim(after(line, ":"));
    }
    if (table && ++rows > 200'000) throw InputError("a summary may have up to 200,000 rows");
  }
  std::erase_if(traces, [](const Trace& trace) { return trace.operations.empty(); });
  if (traces.empty())
    throw InputError(
        "the summary has no kernels: make it with nsys stats --report cuda_gpu_kern_sum");
  for (std::size_t at = 0; at < traces.size() && traces.size() > 1; ++at)
    traces[at].part = fmt::format("run {}", at + 1);
  return traces;
}

}  // namespace gemmcast::importers
