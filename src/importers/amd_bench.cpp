// hipblaslt-bench and rocblas-bench: a header line before each result, amid other text.

#include <algorithm>

#include "gemm_rows.hpp"

namespace gemmcast::importers {
namespace {

bool is_bench_header(std::string_view line) {
  return has(line, "blaslt-gflops") || has(line, "blas-gflops");
}

/// Drops the `[0]:` that numbers a solution, or the `#` of a quotation.
std::string_view without_prefix(std::string_view line) {
  if (line.starts_with('#')) line = trim(line.substr(1));
  if (line.starts_with('[')) line = after(line, "]");
  return line.starts_with(':') ? line.substr(1) : line;
}

/// One result, under its header.
struct BenchRow {
  const std::vector<std::string>& names;
  std::vector<std::string> cells;

  /// The first of that name: `us` comes again for the CPU's check.
  [[nodiscard]] std::string_view text(std::initializer_list<std::string_view> wanted) const {
    for (const std::string_view name : wanted) {
      const auto at = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
      if (at < std::min(names.size(), cells.size())) return cells[at];
    }
    return {};
  }
};

std::optional<Dtype> bench_dtype(std::string_view type, std::string_view compute_type) {
  if (type.ends_with("_c")) return std::nullopt;
  type = until(type, "_");
  if (type == "f8" || type == "bf8") return Dtype::fp8;
  if (type == "f32" && has(compute_type, "xf32")) return Dtype::tf32;
  for (const std::string_view known : {"f64", "f32", "f16", "fp16", "bf16", "i8", "f4"}) {
    if (type == known) return parse_dtype(type);
  }
  return std::nullopt;
}

class BenchReader {
 public:
  explicit BenchReader(Reading& reading) : m_reading(reading) {}

  void read() {
    while (m_reading.next_line()) {
      const std::string line = to_lower(m_reading.line());
      if (line.starts_with("device id ") && m_device.empty()) {
        const std::string_view name = after(m_reading.line(), ":");
        m_device = trim(name.substr(0, name.find(" gfx")));
      } else if (is_bench_header(line)) {
        m_names = cells_of(without_prefix(line));
        m_is_later_solution = line.starts_with('[') && !line.starts_with("[0]");
      } else if (line.starts_with("winner")) {
        m_is_winner = true;
      } else if (has(line, "-bench ")) {
        read_command(line);
      } else if (!m_names.empty()) {
        const BenchRow row{m_names, cells_of(without_prefix(line))};
        if (row.cells.size() + 1 >= m_names.size() && row.cells.size() > 3) take(row);
      }
    }
    emit_best();
    if (m_names.empty()) m_reading.note("it holds no result");
  }

 private:
  struct Timing {
    Gemm gemm;
    bool has_dtype;
    Regime regime;
    double runtime_ms;
    std::optional<double> gflops;
    std::int64_t line;
    bool has_zeros;
  };

  /// rocblas-bench prints no type, but a pasted command line gives it.
  void read_command(std::string_view line) {
    m_command_has_zeros = has(line, "--initialization zero");
    const std::vector<std::string_view> words = words_of(line);
    for (std::size_t at = 0; at + 1 < words.size(); ++at) {
      if (words[at] != "-r" && words[at] != "--precision" && words[at] != "--a_type") continue;
      m_command_type = words[at + 1] == "s"   ? "f32"
                       : words[at + 1] == "d" ? "f64"
                       : words[at + 1] == "h" ? "f16"
                                              : words[at + 1];
    }
  }

  void take(const BenchRow& row) {
    const bool is_repeat = std::exchange(m_is_winner, false);
    if (row.text({"transb"}).empty() || row.text({"m"}).empty() || row.text({"n"}).empty() ||
        row.text({"k"}).empty())
      throw InputError("this is a result of another BLAS routine, not of a GEMM");
    const std::optional<double> time_us =
        loose_number(row.text({"us", "rocblas-us", "hipblas-us", "hipblaslt-us"}));
    if (time_us.value_or(0) <= 0) return m_reading.skip("never ran, and so gave no measurement");
    if (whole_number(row.text({"grouped_gemm"})) > 0)
      return m_reading.skip("left out, as not a plain dense GEMM");
    std::string_view type = row.text({"a_type", "d_type"});
    if (type.empty()) type = m_command_type;
    const std::optional<Dtype> dtype =
        type.empty() ? m_reading.options.dtype : bench_dtype(type, row.text({"compute_type"}));
    if (!type.empty() && !dtype) return m_reading.skip("left out, for a type that is not modelled");

    const Gemm gemm{parse_count(row.text({"m"}), "m"),
                    parse_count(row.text({"n"}), "n"),
                    parse_count(row.text({"k"}), "k"),
                    std::max<std::int64_t>(1, whole_number(row.text({"batch_count"})).value_or(1)),
                    dtype.value_or(Dtype::fp16),
                    blas_layout(row.text({"transa"}) != "n", row.text({"transb"}) != "n"),
                    loose_number(row.text({"alpha"})).value_or(1),
                    loose_number(row.text({"beta"})).value_or(0),
                    std::nullopt,
                    row.text({"compute_type"}) == "f16_r" ? Accumulator::fp16 : Accumulator::fp32};
    const Timing timing{
        gemm,
        dtype.has_value(),
        whole_number(row.text({"rotating_buffer"})) > 0 ? Regime::cold : Regime::burst,
        *time_us / 1000,
        loose_number(row.text({"hipblaslt-gflops", "rocblas-gflops", "hipblas-gflops"})),
        m_reading.line_number(),
        m_command_has_zeros || row.text({"initialization"}) == "zero"};
    // A search times many solutions of one problem, and then repeats the winner.
    const bool is_rival = m_best && m_best->gemm == gemm && (is_repeat || m_is_later_solution);
    if (is_rival && !is_repeat) m_reading.skip("left out, as slower solutions of one search");
    if (!is_rival) emit_best();
    if (!m_best || timing.runtime_ms < m_best->runtime_ms) m_best = timing;
  }

  void emit_best() {
    if (!m_best) return;
    set_origin(m_reading, "amd-blas-bench", m_device, m_best->regime, m_best->line);
    set_shape(m_reading, m_best->gemm);
    if (!m_best->has_dtype)
      m_reading.set("dtype", {})
          .note("it does not give its type: pass --dtype, or it will be taken as fp16");
    m_reading.set_text("kernel", "rocblas")
        .set_text("c_layout", "n")
        .set("alpha", m_best->gemm.alpha)
        .set("runtime_ms", m_best->runtime_ms);
    if (m_best->has_zeros) m_reading.set_text("operands", to_string(OperandValues::constant));
    m_reading.set("x_gflops", cell_of(m_best->gflops)).emit();
    m_best.reset();
  }

  Reading& m_reading;
  std::vector<std::string> m_names;
  std::string m_device;
  std::string m_command_type;
  bool m_command_has_zeros = false;
  bool m_is_winner = false;
  bool m_is_later_solution = false;
  std::optional<Timing> m_best;
};

}  // namespace

FileFormat amd_bench_format() {
  return {
      "amd-blas-bench", Kind::measurements, kTimingColumns + " x_gflops",
      [](std::string_view line) {
        return (is_bench_header(line) && cells_of(line).size() > 3 && !has(line, "runtime_ms")) ||
               line.starts_with("hipblaslt version:");
      },
      [](Reading& reading) { BenchReader(reading).read(); }};
}

}  // namespace gemmcast::importers
