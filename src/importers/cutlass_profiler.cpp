// cutlass_profiler's CSV, and its console text.

#include <fmt/format.h>

#include <algorithm>

#include "data/kernel_names.hpp"
#include "gemm_rows.hpp"

namespace gemmcast::importers {
namespace {

/// One result's fields by name, in lower case, as either form gives them.
struct ProfilerResult {
  std::map<std::string, std::string, std::less<>> fields;
  std::int64_t line = 0;

  [[nodiscard]] std::string_view text(std::string_view name) const {
    const auto found = fields.find(name);
    return found == fields.end() ? std::string_view() : found->second;
  }
  [[nodiscard]] std::optional<std::int64_t> size(std::string_view name) const {
    const std::optional<std::int64_t> value = whole_number(text(name));
    return value == 0 ? std::nullopt : value;
  }
};

std::optional<Dtype> operand_dtype(std::string_view operand) {
  const std::string_view type = until(operand, ":");
  if (has(type, "e2m1") || type == "f4") return Dtype::fp4;
  if (has(type, "e4m3") || has(type, "e5m2") || type == "f8") return Dtype::fp8;
  if (type == "u8") return Dtype::int8;
  for (const std::string_view known : {"f64", "f32", "tf32", "f16", "bf16", "s8"}) {
    if (type == known) return parse_dtype(type);
  }
  return std::nullopt;
}

std::optional<Dtype> dtype_of(const ProfilerResult& result, const KernelLabel& label) {
  const std::optional<Dtype> a = operand_dtype(result.text("a"));
  const std::optional<Dtype> b = operand_dtype(result.text("b"));
  if (!a || !b) return result.text("a").empty() ? label.dtype : std::nullopt;
  // Operands of fp32 may be narrowed on their way into the tensor cores, and only the name tells.
  if (a == Dtype::fp32 && label.dtype && result.text("provider") != "cublas") return label.dtype;
  return element_bytes(*a) >= element_bytes(*b) ? a : b;
}

void set_kernel(Reading& reading, const ProfilerResult& result, const KernelLabel& label) {
  const auto either = [&](std::string_view column, std::optional<int> named) {
    return result.size(column) ? count_cell(result.size(column)) : count_cell(named);
  };
  const Kernel& kernel = label.kernel;
  reading.set_text("kernel", result.text("operation"))
      .set("tile_m", either("cta_m", kernel.tile_m))
      .set("tile_n", either("cta_n", kernel.tile_n));
  reading.set("tile_k", either("cta_k", kernel.tile_k))
      .set("stages", either("stages", kernel.stages))
      .set("split_k", result.size("split_k_slices").value_or(1));
  for (const auto& [name, value] : kernel.parameters)
    reading.set(name, static_cast<std::int64_t>(value));
  // For CUTLASS 3 these columns do not count the warps that run.
  if (result.text("operation").starts_with("cutlass3x")) return;
  for (const std::string axis : {"m", "n", "k"})
    reading.set("p_warps_" + axis, count_cell(result.size("warps_" + axis)));
}

void take_result(Reading& reading, const ProfilerResult& result) {
  const auto skip = [&](const char* reason) { reading.skip(reason, result.line); };
  const std::string_view name = result.text("operation");
  const std::string_view kind = result.text("operationkind");
  const std::string_view disposition = result.text("disposition");
  const std::optional<double> runtime_ms = loose_number(until(result.text("runtime"), " "));
  const bool has_failed = disposition == "failed" ||
                          (!result.text("status").empty() && result.text("status") != "success");
  const bool is_timed = !has_failed && runtime_ms > 0.0;
  if (!is_timed && !reading.options.keeps_untimed)
    return skip(has_failed ? "failed, and so gave no measurement"
                           : "never ran, and so gave no measurement");
  const bool is_dense =
      kind.empty() || kind == "gemm" || kind == "block_scaled_gemm" || kind == "blockwise_gemm";
  if (!is_dense || has(name, "spgemm") || has(name, "planar_complex") || has(name, "grouped"))
    return skip("left out, as not a plain dense GEMM");
  const KernelLabel label = decode_kernel_label(name);
  const std::optional<Dtype> dtype = dtype_of(result, label);
  if (!dtype) return skip("left out, for a complex or narrow integer type that is not modelled");

  Gemm gemm{parse_count(result.text("m"), "m"), parse_count(result.text("n"), "n"),
            parse_count(result.text("k"), "k"), result.size("batch_count").value_or(1), *dtype};
  const auto is_row_major = [&](std::string_view operand) {
    return after(result.text(operand), ":") == "row" || after(result.text(operand), ":") == "t";
  };
  gemm.layout = result.text("a").empty() ? label.layout.value_or(Layout::tn)
                                         : blas_layout(is_row_major("a"), is_row_major("b"));
  gemm.beta = loose_number(result.text("beta")).value_or(0);
  if (kind == "blockwise_gemm" && gemm.dtype == Dtype::fp8) gemm.weights = Weights::fp8_block;
  if (result.text("accum") == "f16") gemm.accumulator = Accumulator::fp16;
  // Unless --workspace-count says otherwise, it rotates through more operands than L2 holds.
  set_origin(reading, "cutlass-profiler", "", Regime::cold, result.line);
  set_shape(reading, gemm);
  // For a column-major C, CUTLASS 2 runs the mirrored problem, so that its tile's m lies along n.
  const std::string_view c_layout = after(result.text("c"), ":");
  if (!name.starts_with("cutlass3x") &&
      (c_layout.empty() || c_layout == "column" || c_layout == "n"))
    reading.set_text("c_layout", "n");
  if (result.text("provider") == "cublas") {
    reading.set_text("kernel", "cublas");
  } else {
    set_kernel(reading, result, label);
  }
  const bool is_incorrect = disposition == "incorrect";
  if (is_incorrect) skip("gave an incorrect result, flagged in x_status");
  reading.set("alpha", loose_number(result.text("alpha")).value_or(1))
      .set("runtime_ms", is_timed ? cell_of(runtime_ms) : Cell{})
      .set_text("x_status", is_incorrect ? "incorrect" : "ok");
  reading.set("x_gflops", cell_of(loose_number(until(result.text("gflops"), " ")))).emit();
}

bool is_csv_header(std::string_view line) {
  return has_cells(line, {"provider", "operation", "disposition", "runtime"});
}

void read_csv(Reading& reading) {
  TableReader& table = reading.table({"operation", "runtime"});
  if (!table.column("m") || !table.column("k") || !table.column("n"))
    throw InputError(
        "this is cutlass_profiler's CSV of another operation, such as a convolution: only its "
        ".gemm.csv is read");
  ProfilerResult result;
  while (table.next()) {
    for (std::size_t column = 0; column < table.names().size(); ++column) {
      const std::string& name = table.names()[column];
      const bool is_size = name == "m" || name == "n" || name == "k";
      const std::optional<double> number = is_size ? std::optional<double>(table.count(column))
                                           : name == "runtime" ? table.number(column)
                                                               : std::nullopt;
      result.fields[name] = number ? fmt::format("{}", *number) : to_lower(table.text(column));
    }
    result.line = table.line();
    take_result(reading, result);
  }
}

/// A run prints blocks, and then the same results as CSV.
void read_console(Reading& reading) {
  ProfilerResult block;
  bool has_blocks = false;
  std::vector<std::string> trailer_header;
  const auto end_block = [&] {
    if (block.fields.contains("operation")) take_result(reading, block);
    has_blocks = has_blocks || block.fields.contains("operation");
    block = {};
  };
  while (reading.next_line()) {
    const std::string line = to_lower(reading.line());
    const std::string_view key = until(line, ":");
    if (key == "provider" || key == "problem id" || key == "csv results") end_block();
    if (is_csv_header(line)) {
      end_block();
      trailer_header =
          std::exchange(has_blocks, false) ? std::vector<std::string>() : cells_of(line);
    } else if (has(line, "--")) {
      for (const std::string_view word : words_of(line)) {
        if (word.starts_with("--") && block.fields.contains("operation") &&
            block.fields.size() < 200)
          block.fields.emplace(until(word.substr(2), "="), after(word, "="));
      }
    } else if (key == "provider" || key == "operationkind" || key == "operation" ||
               key == "status" || key == "disposition" || key == "runtime" || key == "math") {
      if (key == "operation") block.line = reading.line_number();
      block.fields[std::string(key == "math" ? "gflops" : key)] = trim(after(line, ":"));
    } else if (const auto cells = cells_of(line);
               !trailer_header.empty() && cells.size() == trailer_header.size()) {
      ProfilerResult row{{}, reading.line_number()};
      for (std::size_t at = 0; at < cells.size(); ++at) row.fields[trailer_header[at]] = cells[at];
      take_result(reading, row);
    }
  }
  end_block();
}

const std::string kProfilerColumns =
    kTimingColumns +
    " p_warps_m p_warps_n p_warps_k p_alignment p_cluster_m p_cluster_n x_status x_gflops";

}  // namespace

FileFormat cutlass_csv_format() {
  return {"cutlass-profiler-csv", Kind::measurements, kProfilerColumns, is_csv_header, read_csv};
}

FileFormat cutlass_console_format() {
  return {"cutlass-profiler-console", Kind::measurements, kProfilerColumns,
          [](std::string_view line) {
            return line.starts_with("operationkind:") || line.starts_with("operation: cutlass") ||
                   line == "csv results:";
          },
          read_console};
}

}  // namespace gemmcast::importers
