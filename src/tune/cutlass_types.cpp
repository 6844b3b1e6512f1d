#include "cutlass_types.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.hpp"
#include "cutlass_collective.hpp"
#include "cutlass_library.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast::tune {
namespace {

[[noreturn]] void refuse_name(const Candidate& candidate) {
  throw InputError(fmt::format(
      "cannot write {} as C++: gemmcast knows the names of CUTLASS 4.2's dense, real GEMMs whose "
      "operands have one width",
      quote(candidate.label)));
}

struct Types {
  const Element* operand;
  const Element* result;
  const Element* accumulator;
};

Types types_of(const CutlassSeries& series, const Candidate& candidate) {
  const auto name = split_cutlass_name(
      candidate.label.find("gemm") != std::string::npos ? candidate.label : series.prefix);
  if (!name) refuse_name(candidate);
  const Types types{find_element(name->operand), find_element(name->result),
                    find_element(name->accumulator)};
  if (types.operand == nullptr || types.result == nullptr || types.result->bits == 0)
    refuse_name(candidate);
  return types;
}

std::string_view layout_type(bool is_row_major) {
  return is_row_major ? "cutlass::layout::RowMajor" : "cutlass::layout::ColumnMajor";
}

std::string universal_type(const Choice& choice, std::size_t number) {
  const CutlassSeries& series = *series_for(choice.query, choice.candidate);
  const Gemm& gemm = choice.query.gemm;
  const Kernel& kernel = choice.candidate.kernel;
  const Types types = types_of(series, choice.candidate);
  const std::array<int, 3> warps = warps_of(kernel);
  // A thread stores at most 16 bytes at a time, and its share of eight rows of the tile.
  const int stored = std::clamp(*kernel.tile_n * 8 / (32 * warps[1]), 1,
                                std::min(choice.candidate.alignment, 128 / types.result->bits));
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
      fmt::arg("number", number), fmt::arg("operand", types.operand->type),
      fmt::arg("result", types.result->type), fmt::arg("accumulator", types.accumulator->type),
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

std::string cute_shape(const std::array<int, 3>& sizes) {
  std::vector<std::string> types;
  types.reserve(sizes.size());
  for (const int size : sizes)
    types.push_back(size == 0 ? "int" : fmt::format("cute::Int<{}>", size));
  return fmt::format("cute::Shape<{}>", fmt::join(types, ", "));
}

/// The operand's type and layout, each with that of its scales where the builder wants one.
std::string operand_types(const Collective::Operand& operand, char side, std::size_t number) {
  const std::string_view layout = layout_type(operand.is_row_major);
  if (operand.scale != nullptr)
    return fmt::format("cute::tuple<{}, {}>, {}", operand.element->type, operand.scale->type,
                       layout);
  if (operand.block[0] == 0) return fmt::format("{}, {}", operand.element->type, layout);
  return fmt::format("{}, cute::tuple<{}, decltype(Scales{}::deduce_layoutSF{}())>",
                     operand.element->type, layout, number, side);
}

std::string collective_type(const Choice& choice, std::size_t number) {
  const auto parsed = parse_collective(choice.candidate.label);
  if (!parsed) refuse_name(choice.candidate);
  const Collective& kernel = *parsed;
  const CollectiveSchedule& schedule = *kernel.schedule;
  const Gemm& gemm = choice.query.gemm;
  const bool c_is_row_major = kernel.c_is_row_major || !choice.candidate.is_as_named;
  std::string text = c_is_row_major ? "" : "// C is column-major, as the kernel's name says.\n";
  if (kernel.c->bits == 0) text += "// It reads no C, so beta must be 0.\n";
  if (schedule.scaling == Scaling::blockwise) {
    text +=
        fmt::format("using Scales{} = cutlass::detail::Sm{}BlockwiseScaleConfig<{}, {}, {}>;\n",
                    number, schedule.sm, kernel.a.block[0], kernel.b.block[0], kernel.a.block[1]);
  }
  Collective::Operand a = kernel.a;
  Collective::Operand b = kernel.b;
  a.is_row_major = gemm.a_is_row_major();
  b.is_row_major = gemm.b_is_row_major();
  return text +
         fmt::format(
             R"(using Tile{number} = {tile};
using Cluster{number} = {cluster};
using Epilogue{number} = typename cutlass::epilogue::collective::CollectiveBuilder<
    cutlass::arch::Sm{sm}, cutlass::arch::{units}, Tile{number}, Cluster{number},
    cutlass::epilogue::collective::EpilogueTileAuto, {accumulator}, {accumulator},
    {c}, {c_layout}, {c_alignment}, {d}, {c_layout}, {d_alignment},
    cutlass::epilogue::{epilogue}>::CollectiveOp;
using Mainloop{number} = typename cutlass::gemm::collective::CollectiveBuilder<
    cutlass::arch::Sm{sm}, cutlass::arch::{units},
    {a}, {alignment},
    {b}, {alignment},
    {accumulator}, Tile{number}, Cluster{number},
    cutlass::gemm::collective::{stages},
    cutlass::gemm::{schedule}>::CollectiveOp;
using Gemm{number} = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop{number}, Epilogue{number}{scheduler}>>;
)",
             fmt::arg("number", number), fmt::arg("tile", cute_shape(kernel.tile)),
             fmt::arg("cluster", cute_shape(kernel.cluster)), fmt::arg("sm", schedule.sm),
             fmt::arg("units", schedule.scaling == Scaling::tensor ? "OpClassBlockScaledTensorOp"
                                                                   : "OpClassTensorOp"),
             fmt::arg("accumulator", kernel.accumulator->type), fmt::arg("c", kernel.c->type),
             fmt::arg("d", kernel.d->type), fmt::arg("c_layout", layout_type(c_is_row_major)),
             fmt::arg("c_alignment",
                      std::max(1, kernel.c_alignment() * kernel.d->bits /
                                      (kernel.c->bits > 0 ? kernel.c->bits : kernel.d->bits))),
             fmt::arg("d_alignment", kernel.c_alignment()), fmt::arg("epilogue", kernel.epilogue),
             fmt::arg("a", operand_types(a, 'A', number)),
             fmt::arg("b", operand_types(b, 'B', number)), fmt::arg("alignment", kernel.alignment),
             fmt::arg(
                 "stages",
                 kernel.stages > 0
                     ? fmt::format("StageCount<{}>", kernel.stages)
                     : fmt::format(
                           "StageCountAutoCarveout<sizeof(typename Epilogue{}::SharedStorage)>",
                           number)),
             fmt::arg("schedule", schedule.type),
             fmt::arg("scheduler", kernel.is_stream_k ? ", cutlass::gemm::StreamKScheduler" : ""));
}

}  // namespace

std::string cutlass_type(const Choice& choice, std::size_t number) {
  return is_collective(choice.candidate) ? collective_type(choice, number)
                                         : universal_type(choice, number);
}

}  // namespace gemmcast::tune
