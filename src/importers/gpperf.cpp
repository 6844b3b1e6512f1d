// The files of the paper's own code, GPPerf.

#include "data/kernel_names.hpp"
#include "gemm_rows.hpp"

namespace gemmcast::importers {
namespace {

// The log has no usable header. These are places in a record's first line.
enum LogField : std::uint8_t {
  kM = 1,
  kN,
  kK,
  kKernel,
  kLayout,
  kBlockM,
  kBlockN,
  kBlockK,
  kAlpha = 11,
  kBeta,
  kRuntime,
  kPowerAfter = 15,
  kClockAfter,
  kTempAfter = 18,
  kBusyAfter,
  kMemoryBusyAfter,
  kGpu,
  kLimit = 25,
  kMemoryUsed = 30,
  kBusyBefore,
  kFieldCount = 35,
};

bool is_log_record(std::string_view line) {
  return has(line, ",kernel_name,cutlass") && has(line, " mhz");
}

void read_log(Reading& reading) {
  while (reading.next_line()) {
    if (!has(reading.line(), ",kernel_name,")) continue;
    std::vector<std::string> cells = cells_of(reading.line());
    if (cells.size() < kFieldCount) {
      reading.skip("left out, as incomplete");
      continue;
    }
    // The first record is glued to the header.
    cells.erase(cells.begin(), cells.end() - kFieldCount);
    const auto number = [&](LogField field) { return parse_number(until(cells[field], " ")); };
    if (number(kRuntime).value_or(0) <= 0) {
      reading.skip("never ran, and so gave no measurement");
      continue;
    }
    const KernelLabel label = decode_kernel_label(cells[kKernel]);
    set_origin(reading, "gpperf", cells[kGpu]);
    // The requested layout and block were not flags of the profiler, and changed nothing.
    set_shape(reading, {parse_count(cells[kM], "m"), parse_count(cells[kN], "n"),
                        parse_count(cells[kK], "k"), 1, label.dtype.value_or(Dtype::fp32),
                        label.layout.value_or(Layout::nn), 1, number(kBeta).value_or(0)});
    const Kernel& kernel = label.kernel;
    reading.set_text("kernel", cells[kKernel])
        .set("tile_m", count_cell(kernel.tile_m))
        .set("tile_n", count_cell(kernel.tile_n));
    reading.set("tile_k", count_cell(kernel.tile_k))
        .set("stages", count_cell(kernel.stages))
        .set("split_k", std::int64_t{1});
    for (const auto& [column, field] : {std::pair{"alpha", kAlpha},
                                        {"runtime_ms", kRuntime},
                                        {"power_limit_w", kLimit},
                                        {"x_power_after_w", kPowerAfter},
                                        {"x_clock_after_mhz", kClockAfter},
                                        {"x_temp_after_c", kTempAfter},
                                        {"x_requested_block_m", kBlockM},
                                        {"x_requested_block_n", kBlockN},
                                        {"x_requested_block_k", kBlockK}}) {
      reading.set(column, cell_of(number(field)));
    }
    const bool was_idle = number(kBusyAfter) == 0.0 && number(kMemoryBusyAfter) == 0.0 &&
                          number(kBusyBefore) == 0.0 && number(kMemoryUsed) <= 1.0;
    reading.set_text("x_requested_layout", cells[kLayout])
        .set("x_clean", std::int64_t{was_idle ? 1 : 0})
        .emit();
  }
}

bool is_tile_table_header(std::string_view line) {
  return has_cells(line, {"m", "n", "k", "tile size", "execution time"}) ||
         has_cells(line, {"m", "n", "k", "tile size", "average power usage (w)"});
}

void read_tile_table(Reading& reading) {
  TableReader& table = reading.table({"m", "n", "k", "tile_size"});
  const auto size = [&](std::string_view name) {
    const std::optional<std::int64_t> value = table.count(table.column(name));
    if (!value) throw InputError(std::string(name) + " is empty");
    return *value;
  };
  const auto power_column = table.column("average_power_usage_(w)");
  if (power_column)
    reading.note(
        "its power is a whole process's mean, so it is kept as x_process_power_w and never learnt "
        "from");
  while (table.next()) {
    const std::optional<double> runtime_ms = table.number(table.column("execution_time"));
    const std::optional<double> power_w = table.number(power_column);
    if (runtime_ms.value_or(0) <= 0 && power_w.value_or(0) <= 0) {
      reading.skip("never ran, and so gave no measurement");
      continue;
    }
    set_origin(reading, "gpperf", "", Regime::call);
    set_shape(reading, {size("m"), size("n"), size("k"), 1, Dtype::fp32, Layout::tt});
    for (const char* column : {"tile_m", "tile_n", "tile_k"})
      reading.set(column, size("tile_size"));
    reading.set_text("kernel", "tiled")
        .set("stages", std::int64_t{1})
        .set("split_k", std::int64_t{1})
        .set("alpha", 1.0);
    reading.set("runtime_ms", cell_of(runtime_ms))
        .set("x_process_power_w", cell_of(power_w))
        .set_text("x_flags", "first-launch")
        .emit();
  }
}

}  // namespace

FileFormat gpperf_log_format() {
  return {"gpperf-log", Kind::measurements,
          kTimingColumns +
              " power_limit_w x_power_after_w x_clock_after_mhz x_temp_after_c x_requested_layout "
              "x_requested_block_m x_requested_block_n x_requested_block_k x_clean",
          is_log_record, read_log};
}

FileFormat gpperf_table_format() {
  return {"gpperf-table", Kind::measurements, kTimingColumns + " x_process_power_w x_flags",
          is_tile_table_header, read_tile_table};
}

}  // namespace gemmcast::importers
