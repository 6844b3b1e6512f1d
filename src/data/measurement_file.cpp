#include "measurement_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "conditions.hpp"
#include "core/text.hpp"
#include "device_file.hpp"
#include "gemmcast/error.hpp"
#include "text_source.hpp"

namespace gemmcast {
namespace {

struct SkippedLines {
  std::size_t count = 0;
  std::vector<std::int64_t> first;

  void add(std::int64_t line) {
    if (++count <= 5) first.push_back(line);
  }

  void report(const std::string& file, std::string_view reason, const ReadOptions& options) const {
    if (count > 0)
      options.warn(fmt::format("{}: skipped {} rows {} (line {}{})", file, count, reason,
                               fmt::join(first, ", "), count > first.size() ? ", ..." : ""));
  }
};

/// Reads what was observed, as against what was asked for.
class ObservationReader {
 public:
  explicit ObservationReader(const TableReader& table) : m_table(table) {}

  /// False for a row with no runtime.
  bool read(Measurement& row) const {
    const std::optional<double> runtime_ms = m_table.positive(m_runtime);
    if (!runtime_ms) return false;
    row.runtime_ms = *runtime_ms;
    // Loggers write 0 when they have no sensor.
    if (m_table.number(m_power) != 0.0) row.power_w = m_table.positive(m_power);
    row.source = m_table.text(m_source);
    const std::string clean = to_lower(m_table.text(m_clean));
    row.contended = clean == "false" || parse_number(clean) == 0.0;
    if (const std::string_view flags = m_table.text(m_flags); !flags.empty()) {
      row.has_lagging_power = flags.find("lagging-power") != flags.npos;
      row.has_flushed_events = flags.find("flushed-events") != flags.npos;
      row.is_graph_replay = flags.find("graph-replay") != flags.npos;
      row.has_first_launch = flags.find("first-launch") != flags.npos;
    }
    if (m_block_m && m_block_n && m_block_k) {
      // Where a size is absent the paper's forest gets a value below every real one.
      row.paper = {{m_table.number(m_block_m).value_or(-1), m_table.number(m_block_n).value_or(-1),
                    m_table.number(m_block_k).value_or(-1)},
                   m_table.number(m_power_after)};
    }
    return true;
  }

 private:
  using Column = std::optional<std::size_t>;

  const TableReader& m_table;
  Column m_runtime = m_table.column("runtime_ms");
  Column m_power = m_table.column("power_w");
  Column m_source = m_table.column("source");
  Column m_clean = m_table.column("x_clean");
  Column m_flags = m_table.column("x_flags");
  Column m_block_m = m_table.column("x_requested_block_m");
  Column m_block_n = m_table.column("x_requested_block_n");
  Column m_block_k = m_table.column("x_requested_block_k");
  Column m_power_after = m_table.column("x_power_after_w");
};

}  // namespace

QueryReader::QueryReader(const TableReader& table, const Catalogue& catalogue,
                         const ReadOptions& options)
    : m_table(table),
      m_catalogue(catalogue),
      m_options(options),
      m_device(table.column("device")),
      m_dtype(table.column("dtype")),
      m_kernel(table.column("kernel")),
      m_regime(table.column("regime")),
      m_batch(table.column("batch")),
      m_m(table.column("m")),
      m_n(table.column("n")),
      m_k(table.column("k")),
      m_layout(table.column("layout")),
      m_tile_m(table.column("tile_m")),
      m_tile_n(table.column("tile_n")),
      m_tile_k(table.column("tile_k")),
      m_stages(table.column("stages")),
      m_split_k(table.column("split_k")),
      m_alpha(table.column("alpha")),
      m_beta(table.column("beta")),
      m_clock(table.column("sm_clock_mhz")),
      m_power_limit(table.column("power_limit_w")),
      m_device_spec(table.column("device_spec")),
      m_c_layout(table.column("c_layout")),
      m_trans_a(table.column("trans_a")),
      m_trans_b(table.column("trans_b")) {
  if (options.on_default_device) m_device = m_clock = m_power_limit = std::nullopt;
  if (!m_device && !options.defaults.device)
    table.fail("missing column device: add it, or pass --device");
  m_may_hold_operations =
      std::ranges::any_of(options.operations.marks,
                          [&](const std::string& mark) { return table.column(mark).has_value(); });
  for (std::size_t column = 0; column < table.names().size(); ++column) {
    if (table.names()[column].starts_with("p_")) m_parameters.push_back(column);
  }
  for (const Condition& condition : conditions()) {
    if (const Column column = table.column(condition.column))
      m_conditions.push_back({*column, condition.set});
  }
}

Query QueryReader::read() {
  try {
    return parse(true);
  } catch (const InputError& error) {
    m_table.fail(error.what());
  }
}

Query QueryReader::read_without_sizes() { return parse(false); }

Kernel QueryReader::read_kernel_alone() {
  try {
    Query query = m_options.defaults;
    read_kernel(query);
    validate(query);
    return query.kernel;
  } catch (const InputError& error) {
    m_table.fail(error.what());
  }
}

Query QueryReader::parse(bool has_sizes) {
  Query query = m_options.defaults;
  Gemm& gemm = query.gemm;
  gemm.batch = m_table.count(m_batch).value_or(gemm.batch);
  gemm.alpha = m_table.number(m_alpha).value_or(gemm.alpha);
  gemm.beta = m_table.number(m_beta).value_or(gemm.beta);
  read_kernel(query);
  if (const auto text = m_table.text(m_dtype); !text.empty()) gemm.dtype = parse_dtype(text);
  read_layouts(gemm);
  if (const auto text = m_table.text(m_regime); !text.empty()) query.regime = parse_regime(text);
  // A column named gpu may only number the GPUs.
  if (const auto text = m_table.text(m_device);
      text.find_first_not_of("0123456789") != text.npos || text.size() > 2)
    query.device = device_named(text);
  if (!query.device) throw InputError("device is empty: fill it in, or pass --device");
  if (query.device->is_cpu() && !m_options.dtype_was_given && m_table.text(m_dtype).empty())
    gemm.dtype = usual_dtype(*query.device);
  read_conditions(query);
  if (const auto clock_mhz = m_table.positive(m_clock)) query.sm_clock_mhz = clock_mhz;
  const std::string_view limit = m_table.text(m_power_limit);
  const std::optional<double> limit_pct =
      limit.ends_with('%') ? parse_positive(limit.substr(0, limit.size() - 1), "power_limit_w")
      : limit.empty()      ? m_options.power_limit_pct
                           : std::nullopt;
  if (limit_pct) {
    query.power_limit_w = query.device->tdp_w * *limit_pct / 100;
  } else if (!limit.empty()) {
    query.power_limit_w = m_table.positive(m_power_limit);
  }
  if (m_may_hold_operations) query.operation = m_options.operations.read(&m_table, query);
  if (has_sizes && !query.operation) {
    const auto size = [&](Column column, std::string_view name) {
      const std::optional<std::int64_t> value = m_table.count(column);
      if (!value) throw InputError(fmt::format("{} is empty", name));
      return *value;
    };
    gemm.m = size(m_m, "m");
    gemm.n = size(m_n, "n");
    gemm.k = size(m_k, "k");
  }
  // Models take C as row-major, and a column-major C is the mirrored problem's.
  if (is_mirrored()) gemm = mirrored(gemm);
  validate(query);
  return query;
}

void QueryReader::read_conditions(Query& query) {
  for (ConditionColumn& condition : m_conditions) {
    const std::string_view text = m_table.text(condition.column);
    try {
      if (!text.empty()) condition.set(query, text);
    } catch (const InputError& error) {
      // Files of the first release were free to use these names for something else.
      if (std::exchange(condition.was_reported, true)) continue;
      m_options.warn(fmt::format("{}:{}: {}. Such cells of the column {} are not read",
                                 m_table.name(), m_table.line(), error.what(),
                                 m_table.names()[condition.column]));
    }
  }
}

bool QueryReader::is_mirrored() const { return m_c_layout && letter_of(m_c_layout, 't') == 'n'; }

char QueryReader::letter_of(Column column, char usual) const {
  const std::string text = to_lower(m_table.text(column));
  if (text.empty()) return usual;
  if (text == "t" || text == "true" || text == "1") return 't';
  if (text == "n" || text == "false" || text == "0") return 'n';
  throw InputError(fmt::format("{} must be t or n, not {}", m_table.names()[*column], quote(text)));
}

void QueryReader::read_layouts(Gemm& gemm) const {
  if (m_trans_a || m_trans_b)
    gemm.layout = parse_layout(std::string{letter_of(m_trans_a, to_string(gemm.layout)[0]),
                                           letter_of(m_trans_b, to_string(gemm.layout)[1])});
  if (const auto text = m_table.text(m_layout); !text.empty()) gemm.layout = parse_layout(text);
}

const std::shared_ptr<const Device>& QueryReader::device_named(std::string_view name) {
  const auto known = m_devices.find(name);
  if (known != m_devices.end()) return known->second;
  if (const std::string_view spec = m_table.text(m_device_spec); !spec.empty())
    return m_devices[std::string(name)] =
               m_catalogue.find_or_describe(parse_device_spec(name, spec));
  const DeviceMatch match = m_catalogue.find(name);
  if (match.was_ambiguous) {
    m_options.warn(fmt::format("taking {} to mean {}", quote(name), match.device->name));
  }
  return m_devices[std::string(name)] = match.device;
}

void QueryReader::read_kernel(Query& query) {
  Kernel& kernel = query.kernel;
  if (const std::string_view label = m_table.text(m_kernel); !label.empty()) {
    if (label != m_last_label) {
      m_last_decoded = decode_kernel_label(label);
      m_last_label = label;
    }
    kernel = m_last_decoded.kernel;
    if (m_last_decoded.is_vendor_choice) return;
    query.gemm.layout = m_last_decoded.layout.value_or(query.gemm.layout);
    if (!m_options.dtype_was_given)
      query.gemm.dtype = m_last_decoded.dtype.value_or(query.gemm.dtype);
    if (m_last_decoded.weights && !query.gemm.weights) query.gemm.weights = m_last_decoded.weights;
    const Kernel& flags = m_options.defaults.kernel;
    if (!kernel.has_tile() && kernel.family != kVendorFamily) {
      std::tie(kernel.tile_m, kernel.tile_n, kernel.tile_k) =
          std::tie(flags.tile_m, flags.tile_n, flags.tile_k);
      kernel.stages = flags.stages;
      kernel.split_k = flags.split_k;
    }
    for (const auto& [name, value] : flags.parameters) {
      if (!kernel.parameter(name)) kernel.set_parameter(name, value);
    }
  }
  const auto read_size = [&](Column column, std::optional<int>& size) {
    if (const auto value = m_table.count(column)) {
      size = static_cast<int>(std::min<std::int64_t>(*value, std::numeric_limits<int>::max()));
    }
  };
  read_size(m_tile_m, kernel.tile_m);
  read_size(m_tile_n, kernel.tile_n);
  read_size(m_tile_k, kernel.tile_k);
  // CUTLASS 3 writes 0 stages when it chooses the count itself.
  if (m_table.number(m_stages) != 0.0) read_size(m_stages, kernel.stages);
  if (m_table.number(m_split_k) != 0.0) read_size(m_split_k, kernel.split_k);
  for (const std::size_t column : m_parameters) {
    if (const auto value = m_table.number(column))
      kernel.set_parameter(m_table.names()[column], *value);
  }
}

std::vector<Measurement> read_measurements(const std::string& path, const Catalogue& catalogue,
                                           const ReadOptions& options) {
  TableReader table(std::make_unique<TextSource>(path), {"m", "n", "k", "runtime_ms"},
                    options.operations.marks);
  return read_measurements(table, catalogue, options);
}

std::vector<Measurement> read_measurements(TableReader& table, const Catalogue& catalogue,
                                           const ReadOptions& options) {
  constexpr std::size_t kMostRows = 5'000'000;
  QueryReader queries(table, catalogue, options);
  const ObservationReader observations(table);
  const auto file = std::make_shared<const std::string>(table.name());
  std::vector<Measurement> rows;
  const auto status = table.column("x_status");
  SkippedLines untimed;
  SkippedLines incorrect;
  while (table.next()) {
    Measurement row{.file = file, .line = table.line()};
    try {
      if (!observations.read(row)) {
        untimed.add(row.line);
        continue;
      }
    } catch (const InputError& error) {
      table.fail(error.what());
    }
    if (!options.keeps_incorrect && to_lower(table.text(status)) == "incorrect") {
      incorrect.add(row.line);
      continue;
    }
    if (rows.size() == kMostRows)
      table.fail(
          "there are over five million rows, which is the most that one file may have for "
          "learning");
    row.query = queries.read();
    if (options.on_row) options.on_row(row);
    rows.push_back(std::move(row));
  }
  untimed.report(*file, "with no runtime_ms", options);
  incorrect.report(*file, "marked incorrect; --keep-incorrect takes them", options);
  return rows;
}

}  // namespace gemmcast
