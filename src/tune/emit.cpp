#include "gemmcast/tune/emit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cutlass_library.hpp"
#include "gemmcast/core/error.hpp"
#include "gemmcast/core/text.hpp"

namespace gemmcast::tune {
namespace {

void require_family(const Candidate& candidate, std::string_view family) {
  if (candidate.kernel.family != family || !candidate.kernel.has_tile())
    throw InputError(fmt::format("this output is for {} tiles, and {} is not one", family,
                                 quote(candidate.label)));
}

const CutlassSeries& series_of(const Choice& choice) {
  require_family(choice.candidate, "cutlass");
  if (const std::string reason = why_not(choice.query, choice.candidate); !reason.empty())
    throw InputError(reason);
  return *series_for(choice.query, choice.candidate);
}

struct Types {
  std::string_view operand, result, accumulator;
};

Types types_of(const CutlassSeries& series) {
  switch (series.dtype) {
    case Dtype::fp64: return {"double", "double", "double"};
    case Dtype::fp16:
      return {"cutlass::half_t", "cutlass::half_t", series.is_simt() ? "cutlass::half_t" : "float"};
    case Dtype::bf16: return {"cutlass::bfloat16_t", "cutlass::bfloat16_t", "float"};
    case Dtype::fp8: return {"cutlass::float_e4m3_t", "cutlass::bfloat16_t", "float"};
    case Dtype::int8: return {"int8_t", "int32_t", "int32_t"};
    default: return {"float", "float", "float"};
  }
}

std::string layout_type(bool is_row_major) {
  return is_row_major ? "cutlass::layout::RowMajor" : "cutlass::layout::ColumnMajor";
}

/// Results are stored at most 16 bytes at a time.
int result_alignment(const CutlassSeries& series, const Candidate& candidate) {
  return std::min(candidate.alignment, series.dtype == Dtype::int8 ? 4 : 8);
}

std::string universal_type(const Choice& choice, const CutlassSeries& series, std::size_t number) {
  const Gemm& gemm = choice.query.gemm;
  const Kernel& kernel = choice.candidate.kernel;
  const Types types = types_of(series);
  const std::array<int, 3> warps = warps_of(kernel);
  // A thread cannot store more than its share of eight rows of the tile.
  const int stored = std::clamp(*kernel.tile_n * 8 / (32 * warps[1]), 1,
                                result_alignment(series, choice.candidate));
  return fmt::format(
      R"(using Gemm{number} = cutlass::gemm::device::GemmUniversal<
    {operand}, {a}, {operand}, {b},
    {result}, cutlass::layout::RowMajor, {accumulator},
    cutlass::arch::{units}, cutlass::arch::Sm{sm},
    cutlass::gemm::GemmShape<{m}, {n}, {k}>, cutlass::gemm::GemmShape<{warp_m}, {warp_n}, {warp_k}>,
    cutlass::gemm::GemmShape<{instruction}>,
    cutlass::epilogue::thread::LinearCombination<{result}, {stored}, {accumulator}, {accumulator}>,
    cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<8>,
    /*Stages=*/{stages}, /*AlignmentA=*/{alignment}, /*AlignmentB=*/{alignment}, cutlass::arch::{operation}>;
// Pass this as batch_count, in GemmUniversalMode::kGemm.
constexpr int kSplitK{number} = {split};
)",
      fmt::arg("number", number), fmt::arg("operand", types.operand),
      fmt::arg("result", types.result), fmt::arg("accumulator", types.accumulator),
      fmt::arg("a", layout_type(gemm.a_is_row_major())),
      fmt::arg("b", layout_type(gemm.b_is_row_major())),
      fmt::arg("units", series.is_simt() ? "OpClassSimt" : "OpClassTensorOp"),
      fmt::arg("sm", series.least_sm), fmt::arg("m", *kernel.tile_m), fmt::arg("n", *kernel.tile_n),
      fmt::arg("k", *kernel.tile_k), fmt::arg("warp_m", *kernel.tile_m / warps[0]),
      fmt::arg("warp_n", *kernel.tile_n / warps[1]), fmt::arg("warp_k", *kernel.tile_k / warps[2]),
      fmt::arg("instruction", fmt::join(series.instruction, ", ")), fmt::arg("stored", stored),
      fmt::arg("stages", *kernel.stages), fmt::arg("alignment", choice.candidate.alignment),
      fmt::arg("operation",
               series.dtype == Dtype::int8 ? "OpMultiplyAddSaturate" : "OpMultiplyAdd"),
      fmt::arg("split", kernel.split_k.value_or(1)));
}

std::string collective_type(const Choice& choice, const CutlassSeries& series, std::size_t number) {
  const Gemm& gemm = choice.query.gemm;
  const Kernel& kernel = choice.candidate.kernel;
  const Types types = types_of(series);
  const bool is_pingpong = kernel.tile_m < 128;
  return fmt::format(
      R"(using Tile{number} = cute::Shape<cute::Int<{m}>, cute::Int<{n}>, cute::Int<{k}>>;
using Cluster{number} = cute::Shape<cute::_2, cute::_1, cute::_1>;
using Epilogue{number} = typename cutlass::epilogue::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile{number}, Cluster{number},
    cutlass::epilogue::collective::EpilogueTileAuto, float, float,
    {result}, cutlass::layout::RowMajor, {stored}, {result}, cutlass::layout::RowMajor, {stored},
    cutlass::epilogue::{epilogue}>::CollectiveOp;
using Mainloop{number} = typename cutlass::gemm::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp,
    {operand}, {a}, {alignment}, {operand}, {b}, {alignment},
    float, Tile{number}, Cluster{number},
    cutlass::gemm::collective::StageCountAutoCarveout<sizeof(typename Epilogue{number}::SharedStorage)>,
    cutlass::gemm::{schedule}>::CollectiveOp;
using Gemm{number} = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop{number}, Epilogue{number}>>;
)",
      fmt::arg("number", number), fmt::arg("operand", types.operand),
      fmt::arg("result", types.result), fmt::arg("a", layout_type(gemm.a_is_row_major())),
      fmt::arg("b", layout_type(gemm.b_is_row_major())), fmt::arg("m", *kernel.tile_m),
      fmt::arg("n", *kernel.tile_n), fmt::arg("k", *kernel.tile_k),
      fmt::arg("stored", result_alignment(series, choice.candidate)),
      fmt::arg("alignment", choice.candidate.alignment),
      fmt::arg("epilogue", is_pingpong ? "TmaWarpSpecialized" : "TmaWarpSpecializedCooperative"),
      fmt::arg("schedule", is_pingpong ? "KernelTmaWarpSpecializedPingpong"
                                       : "KernelTmaWarpSpecializedCooperative"));
}

std::string architecture_of(const Query& query) {
  const int sm = query.device->architecture.sm_version;
  return fmt::format("{}{}", sm, sm >= 90 ? "a" : "");
}

/// The profiler's C is column-major. Its CUTLASS 2 kernels compute the transpose, so the mirrored
/// problem runs the very kernel that a row-major C needs.
Gemm as_the_profiler_sees_it(const Choice& choice) {
  return series_of(choice).is_collective() ? choice.query.gemm : mirrored(choice.query.gemm);
}

std::string library_name(const Choice& choice) {
  const CutlassSeries& series = series_of(choice);
  if (!is_in_cutlass_library(series, choice.candidate))
    throw InputError(fmt::format("cutlass_profiler has no kernel {}: use --emit cutlass",
                                 quote(choice.candidate.description())));
  return cutlass_name(series, choice.candidate, as_the_profiler_sees_it(choice).layout);
}

}  // namespace

std::string emit_cutlass(std::span<const Choice> choices) {
  if (choices.empty()) return "";
  std::set<std::string_view> headers{"cutlass/cutlass.h"};
  std::string types;
  for (std::size_t at = 0; at < choices.size(); ++at) {
    const Choice& choice = choices[at];
    const CutlassSeries& series = series_of(choice);
    if (series.is_collective()) {
      headers.insert({"cutlass/epilogue/collective/collective_builder.hpp",
                      "cutlass/gemm/collective/collective_builder.hpp",
                      "cutlass/gemm/device/gemm_universal_adapter.h",
                      "cutlass/gemm/kernel/gemm_universal.hpp"});
    } else {
      headers.insert("cutlass/gemm/device/gemm_universal.h");
    }
    const Gemm& gemm = choice.query.gemm;
    types += fmt::format("\n// For {} {} {}.\n", shape_text(gemm), to_string(gemm.dtype),
                         to_string(gemm.layout));
    types += series.is_collective() ? collective_type(choice, series, at + 1)
                                    : universal_type(choice, series, at + 1);
  }
  // Without NDEBUG, assertions make ptxas serialise wgmma.
  std::string text = fmt::format(
      "// nvcc -std=c++17 -O3 -DNDEBUG --expt-relaxed-constexpr -gencode "
      "arch=compute_{0},code=sm_{0} -I "
      "CUTLASS/include\n",
      architecture_of(choices.front().query));
  for (const std::string_view header : headers) text += fmt::format("#include <{}>\n", header);
  return text + types + "\nusing Gemm = Gemm1;\n";
}

std::string emit_cmake(std::span<const Choice> choices) {
  if (choices.empty()) return "";
  std::vector<std::string> names;
  for (const Choice& choice : choices) {
    if (const std::string name = library_name(choice);
        std::ranges::find(names, name) == names.end())
      names.push_back(name);
  }
  return fmt::format("-DCUTLASS_NVCC_ARCHS={} -DCUTLASS_LIBRARY_KERNELS={}\n",
                     architecture_of(choices.front().query), fmt::join(names, ","));
}

std::string emit_profiler(std::span<const Choice> choices) {
  std::string text =
      "# In a checkout of CUTLASS. The profiler's C is column-major, so where m and n are swapped\n"
      "# it runs the kernel that a row-major C needs.\n"
      "cmake -B build " +
      emit_cmake(choices) + "cmake --build build --target cutlass_profiler\n";
  for (const Choice& choice : choices) {
    const Gemm gemm = as_the_profiler_sees_it(choice);
    text += fmt::format(
        "build/tools/profiler/cutlass_profiler --operation=gemm --kernels={} --m={} --n={} --k={} "
        "--alpha={:g} --beta={:g} "
        "--batch_count={} --split_k_slices={}\n",
        library_name(choice), gemm.m, gemm.n, gemm.k, gemm.alpha, gemm.beta, gemm.batch,
        choice.candidate.kernel.split_k.value_or(1));
  }
  return text;
}

std::string emit_triton(std::span<const Choice> choices) {
  std::string text = "import triton\n\nconfigs = [\n";
  for (const Choice& choice : choices) {
    require_family(choice.candidate, "triton");
    const Kernel& kernel = choice.candidate.kernel;
    const std::string line = fmt::format(
        "    triton.Config({{\"BLOCK_M\": {}, \"BLOCK_N\": {}, \"BLOCK_K\": {}, \"GROUP_M\": "
        "8{}}}, num_stages={}, num_warps={:g}),\n",
        *kernel.tile_m, *kernel.tile_n, kernel.tile_k.value_or(32),
        kernel.split_k > 1 ? fmt::format(", \"SPLIT_K\": {}", *kernel.split_k) : "",
        kernel.stages.value_or(3), kernel.parameter("p_warps").value_or(4));
    if (text.find(line) == std::string::npos) text += line;
  }
  return text + "]\n";
}

}  // namespace gemmcast::tune
