#include "gemmcast/gemm.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "gemmcast/error.hpp"
#include "text.hpp"

namespace gemmcast {
namespace {

constexpr std::array<std::string_view, 8> kDtypeNames{"fp64", "fp32", "tf32", "fp16",
                                                      "bf16", "fp8",  "int8", "fp4"};
constexpr std::array<std::string_view, 4> kLayoutNames{"nn", "nt", "tn", "tt"};
constexpr std::array<std::string_view, 4> kRegimeNames{"burst", "sustained", "cold", "call"};
constexpr std::array<std::string_view, 2> kOperandNames{"random", "constant"};
constexpr std::array<std::string_view, 4> kTimerNames{"profiler", "events", "loop", "host"};
constexpr std::array<std::string_view, 8> kWeightNames{"bf16", "fp16",  "fp8",  "fp8-block",
                                                       "fp4",  "mxfp4", "int8", "int4"};
constexpr std::array<std::string_view, 2> kAccumulatorNames{"fp32", "fp16"};
constexpr std::array<std::string_view, 4> kEngineNames{"vllm", "sglang", "trtllm", "llama.cpp"};

constexpr auto kDtypeSpellings = std::to_array<std::pair<std::string_view, Dtype>>({
    {"float64", Dtype::fp64},    {"f64", Dtype::fp64},        {"double", Dtype::fp64},
    {"float32", Dtype::fp32},    {"f32", Dtype::fp32},        {"float", Dtype::fp32},
    {"single", Dtype::fp32},     {"tfloat32", Dtype::tf32},   {"tensorfloat32", Dtype::tf32},
    {"float16", Dtype::fp16},    {"f16", Dtype::fp16},        {"half", Dtype::fp16},
    {"bfloat16", Dtype::bf16},   {"float8", Dtype::fp8},      {"f8", Dtype::fp8},
    {"e4m3", Dtype::fp8},        {"e5m2", Dtype::fp8},        {"fp8_e4m3", Dtype::fp8},
    {"fp8_e5m2", Dtype::fp8},    {"float8_e4m3", Dtype::fp8}, {"float8_e4m3fn", Dtype::fp8},
    {"float8_e5m2", Dtype::fp8}, {"i8", Dtype::int8},         {"s8", Dtype::int8},
    {"float4", Dtype::fp4},      {"f4", Dtype::fp4},          {"e2m1", Dtype::fp4},
    {"nvfp4", Dtype::fp4},       {"mxfp4", Dtype::fp4},
});

template <typename Enum, std::size_t Count>
Enum parse_name(std::string_view text, const std::array<std::string_view, Count>& names,
                std::string_view what) {
  const auto found = std::find(names.begin(), names.end(), to_lower(trim(text)));
  if (found == names.end()) {
    throw InputError(
        fmt::format("unknown {} {}: use one of {}", what, quote(text), fmt::join(names, ", ")));
  }
  return static_cast<Enum>(found - names.begin());
}

/// `float16` and `torch.half` give `fp16`. Any other word is only put in lower case.
std::string usual_type_name(std::string_view text) {
  std::string name = to_lower(trim(text));
  if (name.starts_with("torch.")) name.erase(0, name.find('.') + 1);
  for (const auto& [spelling, dtype] : kDtypeSpellings) {
    if (name == spelling) return std::string(to_string(dtype));
  }
  return name;
}

double bare_bytes(Weights weights) {
  static constexpr std::array kBytes{2.0, 2.0, 1.0, 1.0, 0.5, 0.5, 1.0, 0.5};
  return kBytes[static_cast<std::size_t>(weights)];
}

double elements(std::int64_t rows, std::int64_t columns, std::int64_t batch) {
  return static_cast<double>(rows) * static_cast<double>(columns) * static_cast<double>(batch);
}

}  // namespace

double Gemm::operations() const { return 2 * elements(m, n, batch) * static_cast<double>(k); }
double Gemm::a_bytes() const { return elements(m, k, batch) * element_bytes(dtype); }
double Gemm::b_bytes() const { return elements(k, n, batch) * weight_bytes(); }
double Gemm::c_bytes() const { return elements(m, n, batch) * output_element_bytes(dtype); }
double Gemm::compulsory_bytes() const { return footprint_bytes() + (beta != 0 ? c_bytes() : 0); }

bool Gemm::has_quantised_weights() const {
  return weights && (weights == Weights::fp8_block || bare_bytes(*weights) != element_bytes(dtype));
}

double Gemm::weight_bytes() const {
  if (!weights || !has_quantised_weights()) return element_bytes(dtype);
  // An fp32 scale for 128x128 elements; a byte for 16, or for 32; and 16 bits for 128.
  static constexpr std::array kScaleBytes{0.0,      0.0,      0.0, 4.0 / 16384,
                                          1.0 / 16, 1.0 / 32, 0.0, 2.0 / 128};
  return bare_bytes(*weights) + kScaleBytes[static_cast<std::size_t>(*weights)];
}

Gemm mirrored(Gemm gemm) {
  std::swap(gemm.m, gemm.n);
  if (gemm.a_is_row_major() == gemm.b_is_row_major())
    gemm.layout = gemm.a_is_row_major() ? Layout::nn : Layout::tt;
  return gemm;
}

double element_bytes(Dtype dtype) {
  static constexpr std::array kBytes{8.0, 4.0, 4.0, 2.0, 2.0, 1.0, 1.0, 0.5};
  return kBytes[static_cast<std::size_t>(dtype)];
}

double output_element_bytes(Dtype dtype) { return std::max(2.0, element_bytes(dtype)); }

std::string_view to_string(Dtype dtype) { return kDtypeNames[static_cast<std::size_t>(dtype)]; }
std::string_view to_string(Layout layout) { return kLayoutNames[static_cast<std::size_t>(layout)]; }
std::string_view to_string(Regime regime) { return kRegimeNames[static_cast<std::size_t>(regime)]; }

std::string_view to_string(OperandValues values) {
  return kOperandNames[static_cast<std::size_t>(values)];
}

std::string_view to_string(Timer timer) { return kTimerNames[static_cast<std::size_t>(timer)]; }

std::string_view to_string(Weights weights) {
  return kWeightNames[static_cast<std::size_t>(weights)];
}

std::string_view to_string(Accumulator accumulator) {
  return kAccumulatorNames[static_cast<std::size_t>(accumulator)];
}

std::string_view to_string(ServingEngine engine) {
  return kEngineNames[static_cast<std::size_t>(engine)];
}

std::string shape_text(const Gemm& gemm) { return fmt::format("{}x{}x{}", gemm.m, gemm.n, gemm.k); }

Dtype parse_dtype(std::string_view text) {
  return parse_name<Dtype>(usual_type_name(text), kDtypeNames, "dtype");
}

Layout parse_layout(std::string_view text) {
  return parse_name<Layout>(text, kLayoutNames, "layout");
}

Regime parse_regime(std::string_view text) {
  return parse_name<Regime>(text, kRegimeNames, "regime");
}

OperandValues parse_operand_values(std::string_view text) {
  return parse_name<OperandValues>(text, kOperandNames, "operands");
}

Timer parse_timer(std::string_view text) { return parse_name<Timer>(text, kTimerNames, "timer"); }

Weights parse_weights(std::string_view text) {
  std::string name = to_lower(trim(text));
  std::ranges::replace(name, '_', '-');
  // As a dtype, mxfp4 is only a spelling of fp4.
  if (std::ranges::count(kWeightNames, name) == 0) name = usual_type_name(text);
  return parse_name<Weights>(name, kWeightNames, "weights");
}

Accumulator parse_accumulator(std::string_view text) {
  return parse_name<Accumulator>(usual_type_name(text), kAccumulatorNames, "accumulate");
}

ServingEngine parse_serving_engine(std::string_view text) {
  const std::string name = to_lower(trim(text));
  if (name == "tensorrt-llm") return ServingEngine::trtllm;
  if (name == "llama-cpp" || name == "llama_cpp" || name == "llamacpp")
    return ServingEngine::llama_cpp;
  return parse_name<ServingEngine>(text, kEngineNames, "engine");
}

Gemm parse_shape(std::string_view text) {
  std::string shape = to_lower(text);
  constexpr std::string_view kTimesSign = "\xC3\x97";
  for (std::size_t at = 0; (at = shape.find(kTimesSign, at)) != std::string::npos;) {
    shape.replace(at, kTimesSign.size(), "x");
  }
  const auto sizes = split(shape, 'x');
  if (sizes.size() != 3) {
    throw InputError(
        fmt::format("{} is not a shape: write MxNxK, such as 4096x11008x4096", quote(text)));
  }
  try {
    return {.m = parse_count(sizes[0], "size m"),
            .n = parse_count(sizes[1], "size n"),
            .k = parse_count(sizes[2], "size k")};
  } catch (const InputError& error) {
    throw InputError(fmt::format("shape {}: {}", quote(text), error.what()));
  }
}

void validate(const Gemm& gemm) {
  if (std::min({gemm.m, gemm.n, gemm.k, gemm.batch}) < 1) {
    throw InputError(
        fmt::format("sizes must be positive, not {} with batch {}", shape_text(gemm), gemm.batch));
  }
  if (gemm.footprint_bytes() >= 0x1p63) {
    throw InputError(
        fmt::format("{} with batch {} is too large: its size in bytes overflows 64 bits",
                    shape_text(gemm), gemm.batch));
  }
  if (gemm.weights && bare_bytes(*gemm.weights) > element_bytes(gemm.dtype)) {
    throw InputError(
        fmt::format("weights of {} are wider than the dtype {}, which is the arithmetic's type",
                    to_string(*gemm.weights), to_string(gemm.dtype)));
  }
  if (!std::isfinite(gemm.alpha) || !std::isfinite(gemm.beta)) {
    throw InputError("alpha and beta must be finite numbers");
  }
}

}  // namespace gemmcast
