// The log that CUBLASLT_LOG_LEVEL turns on. Each multiplication has one Trace line.

#include <fmt/format.h>

#include "gemm_rows.hpp"

namespace gemmcast::importers {
namespace {

/// The text within `NAME=[...]`; empty when it is absent or cut short.
std::string_view bracketed(std::string_view record, std::string_view opening) {
  const std::string_view rest = after(record, opening);
  const std::size_t end = rest.find(']');
  return end == std::string_view::npos ? std::string_view() : rest.substr(0, end);
}

std::string_view value_in(std::string_view fields, std::string_view key) {
  const std::string_view rest = after(fields, key);
  return rest.substr(0, rest.find(' '));
}

struct Operand {
  std::string_view type;
  std::optional<std::int64_t> rows, columns;
  std::int64_t batch;
  bool is_row_major;

  explicit Operand(std::string_view fields)
      : type(value_in(fields, "type=")),
        rows(whole_number(value_in(fields, "rows="))),
        columns(whole_number(value_in(fields, "cols="))),
        batch(whole_number(value_in(fields, "batchCount=")).value_or(1)),
        is_row_major(has(fields, "ORDER_ROW")) {}
};

std::optional<Dtype> logged_dtype(std::string_view type, std::string_view compute_type) {
  if (type.starts_with("CUDA_")) type.remove_prefix(5);
  if (type == "R_32F") {
    return has(compute_type, "FAST_TF32")   ? Dtype::tf32
           : has(compute_type, "FAST_16F")  ? Dtype::fp16
           : has(compute_type, "FAST_16BF") ? Dtype::bf16
                                            : Dtype::fp32;
  }
  for (const auto& [prefix, dtype] : {std::pair{"R_16BF", Dtype::bf16},
                                      {"R_16F", Dtype::fp16},
                                      {"R_8F", Dtype::fp8},
                                      {"R_4F", Dtype::fp4},
                                      {"R_64F", Dtype::fp64},
                                      {"R_8I", Dtype::int8}}) {
    if (type.starts_with(prefix)) return dtype;
  }
  return std::nullopt;
}

void count_record(Reading& reading, std::string_view record, std::int64_t line,
                  CallCounter& calls) {
  const Operand a(bracketed(record, "Adesc=["));
  const Operand b(bracketed(record, "Bdesc=["));
  const std::string_view compute = bracketed(record, "computeDesc=[");
  if (!a.rows || !a.columns || !b.rows || !b.columns || compute.empty())
    return reading.skip("left out, as incomplete", line);
  const std::optional<Dtype> dtype = logged_dtype(a.type, value_in(compute, "computeType="));
  if (!dtype) return reading.skip("left out, for a type that is not modelled", line);
  const auto transposes = [&](std::string_view key) {
    return !value_in(compute, key).empty() && !value_in(compute, key).ends_with("OP_N");
  };
  const bool transposes_a = transposes("transa=");
  const bool transposes_b = transposes("transb=");
  const Gemm gemm{*(transposes_a ? a.columns : a.rows),
                  *(transposes_b ? b.rows : b.columns),
                  *(transposes_a ? a.rows : a.columns),
                  std::max(a.batch, b.batch),
                  *dtype,
                  blas_layout(transposes_a != a.is_row_major, transposes_b != b.is_row_major),
                  1,
                  parse_number(value_in(record, " beta=")).value_or(0) != 0 ? 1.0 : 0.0,
                  std::nullopt,
                  value_in(compute, "computeType=").ends_with("COMPUTE_16F") ? Accumulator::fp16
                                                                             : Accumulator::fp32};
  if (gemm.k != (transposes_b ? b.columns : b.rows))
    return reading.skip("left out, as A and B do not fit together", line);
  if (std::min({gemm.m, gemm.n, gemm.k, gemm.batch}) == 0)
    return reading.skip("left out, as empty", line);
  calls.add(gemm, !has(bracketed(record, "Ddesc=["), "ORDER_ROW"), line, [&] {
    const std::string_view tile =
        value_in(bracketed(record, "algo=["), "MATMUL_TILE_").substr(0, 20);
    const std::string_view stages =
        value_in(bracketed(record, "algo=["), "MATMUL_STAGES_").substr(0, 20);
    const std::string_view cluster =
        value_in(bracketed(record, "algo=["), "CLUSTER_SHAPE_").substr(0, 20);
    return tile.empty() ? ""
                        : fmt::format("tile {}{}{}{}{}", tile, stages.empty() ? "" : " stages ",
                                      stages, cluster.empty() ? "" : " cluster ", cluster);
  });
}

void read_cublaslt_log(Reading& reading) {
  CallCounter calls;
  std::string record;
  std::int64_t record_line = 0;
  const auto end_record = [&] {
    if (!record.empty()) count_record(reading, record, record_line, calls);
    record.clear();
  };
  while (reading.next_line()) {
    const std::string_view line = reading.line();
    const std::string_view message = after(line, "[cublasLt][");
    if (!message.empty()) end_record();
    // Api lines repeat the call, and others only ask which kernel would run.
    if (const std::string_view call = after(message.substr(0, 40), "[Trace][");
        !call.empty() && until(after(message, "[Trace]["), "]").ends_with("Matmul")) {
      record = message;
      record_line = reading.line_number();
    } else if (!record.empty()) {
      // Someone has wrapped the line.
      record.append(" ").append(line);
    }
    if (line.empty() || has(record, " stream=") || record.size() > 1U << 14U) end_record();
  }
  end_record();
  calls.emit(reading);
  if (reading.rows() == 0)
    reading.note("it holds no Trace line of a multiplication: run with CUBLASLT_LOG_LEVEL=2");
}

}  // namespace

FileFormat cublaslt_log_format() {
  return {"cublaslt-log", Kind::calls, kCallColumns,
          [](std::string_view line) { return has(line, "[cublaslt]["); }, read_cublaslt_log};
}

}  // namespace gemmcast::importers
