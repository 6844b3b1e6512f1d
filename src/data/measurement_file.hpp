#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/measurement.hpp"
#include "gemmcast/catalogue.hpp"
#include "gemmcast/table.hpp"
#include "kernel_names.hpp"
#include "table_reader.hpp"

namespace gemmcast {

/// Reads the rows that are no GEMMs. `Session::read_options` gives one.
struct OperationReader {
  /// A header that has one of these needs no m, n and k.
  std::vector<std::string> marks{};
  /// Of the table's row, or with no table, of the settings. Null for a GEMM.
  std::function<std::shared_ptr<const Operation>(const TableReader*, const Query& like)> read{};
  /// Those of all operations.
  std::vector<std::string> columns{};
};

struct ReadOptions {
  /// Fills what a file leaves out. Its sizes are not used.
  Query defaults{};
  /// Otherwise rows of a CPU that name no dtype are fp32, whatever `defaults` says.
  bool dtype_was_given = false;
  /// Every row is taken as one for the default device, whatever its device, limit and clock.
  bool on_default_device = false;
  /// Hears of each guess and each skipped row.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
  /// Otherwise a profiler's file keeps the regime of its own method.
  bool regime_was_given = false;
  /// Otherwise rows whose `x_status` is `incorrect` are left out.
  bool keeps_incorrect = false;
  /// Sees each measurement while the table is still at its row.
  std::function<void(const Measurement&)> on_row{};
  OperationReader operations{};
  /// Hears of the columns that are not read.
  std::function<void(const std::string&)> note = [](const std::string&) {};
  /// Of each row's own board, for the rows that state no limit.
  std::optional<double> power_limit_pct{};
};

/// Turns a table's rows into queries. It never reads a measured column.
class QueryReader {
 public:
  /// All three must outlive the reader.
  QueryReader(const TableReader& table, const Catalogue& catalogue, const ReadOptions& options);

  /// The table's current row. Throws InputError with the file and line.
  Query read();

  /// The current row's kernel columns, for a table that may have no shape.
  Kernel read_kernel_alone();
  /// All but the sizes, for a caller that holds those elsewhere.
  Query read_without_sizes();
  /// Whether the row's C is column-major, so that its m and n change places.
  [[nodiscard]] bool is_mirrored() const;

 private:
  using Column = std::optional<std::size_t>;

  Query parse(bool has_sizes);
  [[nodiscard]] char letter_of(Column column, char usual) const;
  const std::shared_ptr<const Device>& device_named(std::string_view name);
  void read_kernel(Query& query);
  void read_layouts(Gemm& gemm) const;
  void read_conditions(Query& query);

  const TableReader& m_table;
  const Catalogue& m_catalogue;
  const ReadOptions& m_options;
  Column m_device, m_dtype, m_kernel, m_regime, m_batch, m_m, m_n, m_k, m_layout, m_tile_m,
      m_tile_n, m_tile_k, m_stages, m_split_k, m_alpha, m_beta, m_clock, m_power_limit,
      m_device_spec, m_c_layout, m_trans_a, m_trans_b;
  bool m_may_hold_operations = false;
  std::vector<std::size_t> m_parameters;
  /// A column such as `timer`, and whether a cell of it has been reported as something else.
  struct ConditionColumn {
    std::size_t column;
    void (*set)(Query&, std::string_view);
    bool was_reported = false;
  };
  std::vector<ConditionColumn> m_conditions;
  std::map<std::string, std::shared_ptr<const Device>, std::less<>> m_devices;
  std::string m_last_label;
  KernelLabel m_last_decoded;
};

/// Reads a measurement file whole. Rows with no runtime are skipped and reported.
std::vector<Measurement> read_measurements(const std::string& path, const Catalogue& catalogue,
                                           const ReadOptions& options = {});

std::vector<Measurement> read_measurements(TableReader& table, const Catalogue& catalogue,
                                           const ReadOptions& options = {});

}  // namespace gemmcast
