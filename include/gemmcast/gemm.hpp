#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gemmcast {

enum class Dtype : std::uint8_t { fp64, fp32, tf32, fp16, bf16, fp8, int8, fp4 };
inline constexpr std::array kDtypes{Dtype::fp64, Dtype::fp32, Dtype::tf32, Dtype::fp16,
                                    Dtype::bf16, Dtype::fp8,  Dtype::int8, Dtype::fp4};

/// Storage of A, then B: `t` is row-major, `n` column-major.
enum class Layout : std::uint8_t { nn, nt, tn, tt };

/// The conditions under which a time is taken. See docs/files.md.
enum class Regime : std::uint8_t { burst, sustained, cold, call };

/// What A and B hold. Constant operands switch fewer transistors, and so draw less power.
enum class OperandValues : std::uint8_t { random, constant };

/// How a time is read. See docs/files.md.
enum class Timer : std::uint8_t { profiler, events, loop, host };

/// How B is stored. The `_block` and `mx` formats have a scale for each block of elements.
enum class Weights : std::uint8_t { bf16, fp16, fp8, fp8_block, fp4, mxfp4, int8, int4 };

/// The type in which products are summed.
enum class Accumulator : std::uint8_t { fp32, fp16 };

/// The inference engine whose kernels and dispatch run an operation.
enum class ServingEngine : std::uint8_t { vllm, sglang, trtllm, llama_cpp };
/// Those whose kernels were measured.
inline constexpr std::array kServingEngines{ServingEngine::vllm, ServingEngine::sglang,
                                            ServingEngine::trtllm};

/// C[m,n] = alpha * A[m,k] * B[k,n] + beta * C, `batch` times.
struct Gemm {
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  std::int64_t batch = 1;
  Dtype dtype = Dtype::fp16;
  Layout layout = Layout::tn;
  double alpha = 1;
  double beta = 0;
  /// Empty means as the dtype, which stays the arithmetic's type.
  std::optional<Weights> weights{};
  Accumulator accumulator = Accumulator::fp32;

  bool operator==(const Gemm&) const = default;

  [[nodiscard]] double operations() const;
  /// One element of B, with its share of the scales.
  [[nodiscard]] double weight_bytes() const;
  /// B is stored otherwise than A, so other kernels run than the dtype's plain ones.
  [[nodiscard]] bool has_quantised_weights() const;
  [[nodiscard]] double a_bytes() const;
  [[nodiscard]] double b_bytes() const;
  [[nodiscard]] double c_bytes() const;
  /// Memory that the three matrices occupy.
  [[nodiscard]] double footprint_bytes() const { return a_bytes() + b_bytes() + c_bytes(); }
  /// The least traffic possible: each matrix once, and C twice when beta reads it.
  [[nodiscard]] double compulsory_bytes() const;
  [[nodiscard]] bool a_is_row_major() const { return layout == Layout::tn || layout == Layout::tt; }
  [[nodiscard]] bool b_is_row_major() const { return layout == Layout::nt || layout == Layout::tt; }
};

/// The same product transposed, C' = B' A': what a column-major C is when read as row-major.
Gemm mirrored(Gemm gemm);

double element_bytes(Dtype dtype);
/// Types narrower than 16 bits are taken to write a 16-bit result.
double output_element_bytes(Dtype dtype);

std::string_view to_string(Dtype dtype);
std::string_view to_string(Layout layout);
std::string_view to_string(Regime regime);
std::string_view to_string(OperandValues values);
std::string_view to_string(Timer timer);
std::string_view to_string(Weights weights);
std::string_view to_string(Accumulator accumulator);
std::string_view to_string(ServingEngine engine);
/// `MxNxK`.
std::string shape_text(const Gemm& gemm);

// Each parser accepts the usual spellings in any letter case and throws InputError otherwise.
Dtype parse_dtype(std::string_view text);
Layout parse_layout(std::string_view text);
Regime parse_regime(std::string_view text);
OperandValues parse_operand_values(std::string_view text);
Timer parse_timer(std::string_view text);
Weights parse_weights(std::string_view text);
Accumulator parse_accumulator(std::string_view text);
ServingEngine parse_serving_engine(std::string_view text);
/// Reads `MxNxK`; the other fields keep their defaults.
Gemm parse_shape(std::string_view text);

/// Throws InputError for a size below 1, matrices whose bytes overflow 64 bits, or weights that are
/// wider than the dtype.
void validate(const Gemm& gemm);

/// The family of cuBLAS, rocBLAS and their like, which choose a kernel for themselves.
inline constexpr std::string_view kVendorFamily = "vendor";

/// The threads of a CPU kernel. Absent means one for each core.
inline constexpr std::string_view kThreadsParameter = "p_threads";

/// The code that runs a GEMM. What is left unset is chosen as a library would choose it.
struct Kernel {
  std::string family{kVendorFamily};
  std::optional<int> tile_m{};
  std::optional<int> tile_n{};
  std::optional<int> tile_k{};
  std::optional<int> stages{};
  std::optional<int> split_k{};
  /// Runs on the ordinary cores even where the dtype has tensor cores.
  bool simt_only = false;
  /// Each thread computes one element of C, as in the paper's tiled kernel.
  bool thread_per_output = false;
  /// A pass that converts A from 16 bits to the dtype runs first, and is part of the time.
  bool quantizes_input = false;
  /// Uses the warp-level `mma` of CUTLASS 2, which cannot reach the peak from Hopper on.
  bool uses_warp_mma = false;
  /// Further tuning parameters (`p_warps`), by column name.
  std::vector<std::pair<std::string, double>> parameters{};
  /// The architecture that its name gives, such as 90; 0 for none.
  int sm_version = 0;

  [[nodiscard]] bool has_tile() const { return tile_m && tile_n; }
  [[nodiscard]] std::optional<double> parameter(std::string_view name) const {
    for (const auto& [key, value] : parameters) {
      if (key == name) return value;
    }
    return std::nullopt;
  }
  /// Keeps the parameters in order of name, as files give them.
  void set_parameter(std::string_view name, double value) {
    std::erase_if(parameters, [&](const auto& known) { return known.first == name; });
    parameters.emplace_back(name, value);
    std::sort(parameters.begin(), parameters.end());
  }
};

}  // namespace gemmcast
