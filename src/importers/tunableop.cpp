// PyTorch's TunableOp: `OPERATOR_TYPE_LAYOUT,layout_M_N_K[_B_batch]_ld_...[,solution,ms]`.

#include <algorithm>

#include "gemm_rows.hpp"

namespace gemmcast::importers {
namespace {

/// The cells of a line that names an operator; none for any other.
std::vector<std::string> operator_cells(std::string_view line) {
  if (!has(line, "unableop_") && !has(line, "unableOp_")) return {};
  std::vector<std::string> cells = cells_of(line);
  return cells.size() >= 2 && has(to_lower(cells[0]), "tunableop_") && !has(cells[0], " ")
             ? cells
             : std::vector<std::string>();
}

std::optional<double> time_of(const std::vector<std::string>& cells) {
  return cells.size() > 3 ? loose_number(cells[3]) : std::nullopt;
}

std::optional<Gemm> gemm_of(Reading& reading, const std::vector<std::string>& cells) {
  const std::string name = to_lower(cells[0]);
  const std::string_view type = until(after(name, "tunableop_"), "_");
  const std::string parameters = to_lower(cells[1]);
  const std::vector<std::string_view> parts = split(parameters, '_');
  const bool is_known = std::ranges::any_of(
      std::array{"float", "double", "half", "bfloat16", "tf32", "float8", "float4"},
      [&](const char* known) { return type == known; });
  if (!is_known || !has(name, "gemm")) {
    reading.skip("left out, for an operator or type that is not modelled");
    return std::nullopt;
  }
  if (parts.size() < 4)
    throw InputError(quote(cells[1]) + " does not give a layout and three sizes");
  Gemm gemm{parse_count(parts[1], "m"), parse_count(parts[2], "n"), parse_count(parts[3], "k"), 1,
            parse_dtype(type),          parse_layout(parts[0])};
  if (parts.size() > 5 && parts[4] == "b") gemm.batch = parse_count(parts[5], "the batch");
  // The older signature does not tell tf32 from fp32, but the user can.
  if (gemm.dtype == Dtype::fp32 && reading.options.dtype == Dtype::tf32) gemm.dtype = Dtype::tf32;
  return gemm;
}

void read_results(Reading& reading) {
  std::string gpu;
  while (reading.next_line()) {
    // A build for CUDA writes the GPU's name there.
    if (has(reading.line(), "GCN_ARCH_NAME") && !cells_of(reading.line()).empty())
      gpu = printable(until(cells_of(reading.line()).back(), ":").substr(0, 80));
    if (has(reading.line(), "ROCM_VERSION") && gpu.empty()) gpu = "gfx";
    const std::vector<std::string> cells = operator_cells(reading.line());
    if (cells.empty() && has(reading.line(), "_") && !has(to_lower(reading.line()), "validator"))
      reading.skip("left out, as not understood");
    const std::optional<Gemm> gemm = cells.empty() ? std::nullopt : gemm_of(reading, cells);
    if (!gemm) continue;
    if (time_of(cells).value_or(0) <= 0) {
      reading.skip("never ran, and so gave no measurement");
      continue;
    }
    // By default it rotates through a buffer as large as L2.
    set_origin(reading, "tunableop",
               gpu.starts_with("gfx") || reading.catalogue.find_known(gpu) ? gpu : "",
               Regime::cold);
    set_shape(reading, *gemm);
    reading.set_text("c_layout", "n")
        .set("alpha", 1.0)
        .set("runtime_ms", *time_of(cells))
        .set_text("x_solution", cells[2])
        .emit();
  }
}

void read_untuned(Reading& reading) {
  CallCounter calls;
  while (reading.next_line()) {
    const std::vector<std::string> cells = operator_cells(reading.line());
    if (const auto gemm = cells.empty() ? std::nullopt : gemm_of(reading, cells))
      calls.add(*gemm, true, reading.line_number());
  }
  calls.emit(reading);
}

}  // namespace

FileFormat tunableop_results_format() {
  return {"tunableop-results", Kind::measurements, kTimingColumns + " x_solution",
          [](std::string_view line) {
            return has_cells(line, {"validator", "pt_version"}) ||
                   time_of(operator_cells(line)).has_value();
          },
          read_results};
}

FileFormat tunableop_untuned_format() {
  return {"tunableop-untuned", Kind::calls, kCallColumns,
          [](std::string_view line) { return !operator_cells(line).empty(); }, read_untuned};
}

}  // namespace gemmcast::importers
