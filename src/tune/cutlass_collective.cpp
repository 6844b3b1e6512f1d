#include "cutlass_collective.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "core/text.hpp"
#include "data/kernel_names.hpp"

namespace gemmcast::tune {
namespace {

/// The kernels of one pair of operand types on one architecture.
struct CollectiveSeries {
  int sm;
  /// The name's words from the units to the result's type.
  std::string_view types;
  int depth;
  int alignment;
  /// Each is `MxN:clusters along m and n:schedule`. The first is the default.
  std::string_view tiles;
  /// What comes between the alignment and each of those schedules.
  std::string_view infix{};
  /// Those of the nearest kernel in CUTLASS's library, where they differ; empty for none.
  std::optional<std::string_view> library_types{};
};

constexpr std::string_view kHopperHalf =
    "128x128:21,12:cooperative_epi_tma 128x128:21,12:pingpong_epi_tma "
    "128x256:21,12:cooperative_epi_tma 256x128:21,12:cooperative_epi_tma "
    "64x256:21,12:pingpong_epi_tma";
constexpr std::string_view kHopperOther =
    "128x128:21,12:cooperative_epi_tma 128x128:21,12:pingpong_epi_tma "
    "64x256:21,12:pingpong_epi_tma 64x128:21,12:pingpong_epi_tma";
constexpr std::string_view kHopperFp8 = "128x128:21,12:cooperative_epi_tma";
constexpr std::string_view kBlackwell =
    "128x128:11,12:1sm 256x256:21,22:2sm 256x128:21,22:2sm 128x256:21,22:2sm_epi_tma "
    "128x128:21,22:2sm_epi_tma 128x256:11,12:1sm 64x128:11,12:1sm";
constexpr std::string_view kBlackwellBlockwise = "128x128:11:1sm 256x128:21:2sm 64x128:11:1sm";
constexpr std::string_view kBlackwellFp4 =
    "128x128:11,21:1sm 256x256:21,41:2sm 256x192:21,41:2sm 256x128:21,41:2sm 256x64:21:2sm "
    "128x256:11,21:1sm 128x192:11,21:1sm 128x64:11:1sm";

// ptxas spills registers in sm_120's ping-pong kernels, and in sm_100's scaled ones that read a C.
// clang-format off
constexpr auto kCollectiveSeries = std::to_array<CollectiveSeries>({
    {90, "tensorop_gemm_f16_f16_f32_f16_f16", 64, 8, kHopperHalf, "warpspecialized_"},
    {90, "tensorop_gemm_bf16_bf16_f32_bf16_bf16", 64, 8, kHopperHalf, "warpspecialized_"},
    {90, "tensorop_tf32gemm_f32_f32_f32_f32_f32", 32, 4, kHopperOther, "warpspecialized_"},
    {90, "tensorop_gemm_s8_s8_s32_s32_s32", 128, 16, kHopperOther, "warpspecialized_"},
    {90, "tensorop_gemm_e4m3_e4m3_f32_bf16_bf16", 128, 16, kHopperFp8, "warpspecialized_"},
    {90, "tensorop_gemm_1x128f32xe4m3_128x128f32xe4m3_f32_bf16_bf16", 128, 16, kHopperFp8, "warpspecialized_"},
    {100, "tensorop_gemm_f16_f16_f32_f16_f16", 64, 8, kBlackwell},
    {100, "tensorop_gemm_bf16_bf16_f32_bf16_bf16", 64, 8, kBlackwell},
    {100, "tensorop_tf32gemm_f32_f32_f32_f32_f32", 32, 4, kBlackwell},
    {100, "tensorop_gemm_s8_s8_s32_s32_s32", 128, 16, kBlackwell},
    {100, "tensorop_gemm_e4m3_e4m3_f32_bf16_bf16", 128, 16, kBlackwell},
    {100, "tensorop_gemm_1x128f32xe4m3_128x128f32xe4m3_f32_void_bf16", 128, 16, kBlackwellBlockwise, "", ""},
    {100, "bstensorop_gemm_ue4m3xe2m1_ue4m3xe2m1_f32_void_bf16", 256, 32, kBlackwellFp4, "o_vs16_", "bstensorop_gemm_ue4m3xe2m1_ue4m3xe2m1_f32_bf16_bf16"},
    {100, "bstensorop_gemm_ue8m0xe2m1_ue8m0xe2m1_f32_void_bf16", 256, 32, kBlackwellFp4, "o_vs32_", "bstensorop_gemm_ue8m0xe2m1_ue8m0xe2m1_f32_bf16_bf16"},
    {120, "tensorop_gemm_e4m3_e4m3_f32_bf16_bf16", 64, 16, "128x128:11:cooperative 128x64:11:cooperative", "warpspecialized_", ""},
    {120, "tensorop_gemm_1x128f32xe4m3_128x128f32xe4m3_f32_bf16_bf16", 128, 128, "128x128:11:cooperative_q"},
    {120, "bstensorop_gemm_ue4m3xe2m1_ue4m3xe2m1_f32_bf16_bf16", 128, 32, "128x128:11:cooperative_o_vs16 256x128:11:cooperative_o_vs16", "", "bstensorop_gemm_ue4m3xe2m1_ue4m3xe2m1_f32_void_f32"},
    {120, "bstensorop_gemm_ue8m0xe2m1_ue8m0xe2m1_f32_bf16_bf16", 128, 32, "128x128:11:cooperative_o_vs32 256x128:11:cooperative_o_vs32", "", "bstensorop_gemm_ue8m0xe2m1_ue8m0xe2m1_f32_void_f32"},
});
// clang-format on

/// Code for sm_100 also runs on sm_103, and that for sm_120 on sm_121.
int builder_of(const Query& query) { return query.device->architecture.sm_version / 10 * 10; }

/// Whether a kernel with this name multiplies the query's operands.
bool has_types_of(const KernelLabel& label, const Gemm& gemm) {
  const bool is_told_apart = gemm.has_quantised_weights() || gemm.weights == Weights::mxfp4;
  return label.dtype == gemm.dtype &&
         label.weights == (is_told_apart ? gemm.weights : std::nullopt);
}

const CollectiveSeries* collective_series_for(const Query& query) {
  if (query.kernel.simt_only) return nullptr;
  const auto* found = std::ranges::find_if(kCollectiveSeries, [&](const CollectiveSeries& series) {
    return series.sm == builder_of(query) &&
           has_types_of(decode_kernel_label(fmt::format("cutlass3x_{}", series.types)), query.gemm);
  });
  return found == kCollectiveSeries.end() ? nullptr : found;
}

/// A series with no C gets one where beta needs it.
std::string types_for(const CollectiveSeries& series, const Gemm& gemm) {
  std::string types(series.types);
  const std::size_t at = types.find("void");
  return gemm.beta == 0 || at == std::string::npos ? types : types.replace(at, 4, "bf16");
}

/// The library's C is column-major on Hopper.
Candidate candidate_of(const CollectiveSeries& series, const Query& query, std::string_view tile,
                       std::string_view cluster, std::string_view schedule) {
  const std::string name = fmt::format(
      "cutlass3x_sm{}_{}_{}_{}x{}x1_0_{}{}_align{}_{}{}", series.sm, types_for(series, query.gemm),
      tile, cluster[0], cluster[1], to_string(query.gemm.layout), series.sm == 90 ? 'n' : 't',
      series.alignment, series.infix, schedule);
  Candidate candidate{name, decode_kernel_label(name).kernel, series.alignment};
  candidate.kernel.split_k = query.kernel.split_k.value_or(1);
  set_collective_warps(candidate.kernel);
  return candidate;
}

std::vector<Candidate> candidates_of(const CollectiveSeries& series, const Query& query) {
  std::vector<Candidate> candidates;
  for (const std::string_view entry : split(series.tiles, ' ')) {
    const auto parts = split(entry, ':');
    for (const std::string_view cluster : split(parts[1], ','))
      candidates.push_back(candidate_of(series, query, fmt::format("{}x{}", parts[0], series.depth),
                                        cluster, parts[2]));
  }
  candidates.front().is_default = true;
  return candidates;
}

/// From the assertions of the builders, in `sm90_gmma_builder.inl`, `sm100_common.inl` and
/// `sm120_mma_builder.inl`.
std::string shape_objection(const Collective& kernel) {
  const CollectiveSchedule& schedule = *kernel.schedule;
  const auto [m, n, k] = kernel.tile;
  const int sms = schedule.has("2sm") ? 2 : 1;
  const bool is_scaled = schedule.scaling == Scaling::tensor;
  const bool has_rows = schedule.sm == 100 ? m == 128 * sms || (m == 64 * sms && !is_scaled)
                                           : m % (schedule.has("cooperative") ? 128 : 64) == 0;
  const int column_unit = is_scaled ? 64 : schedule.sm == 100 ? 16 * sms : 8;
  if (std::min({m, n, k}) < 1 || !has_rows || n > 256 || n % column_unit != 0 ||
      k * kernel.a.element->bits % 256 != 0)
    return "tile: not a shape that this schedule's instructions have";
  const int blocks = kernel.cluster[0] * kernel.cluster[1] * kernel.cluster[2];
  if (schedule.sm == 120 && blocks != 1) return "cluster: sm_120 has no multicast";
  if (kernel.cluster[0] % sms != 0) return "cluster: a two-SM tile needs an even number along m";
  const bool is_legal =
      blocks == 0 ? schedule.sm == 100 : blocks <= 16 && std::has_single_bit(unsigned(blocks));
  return is_legal ? "" : "cluster: not a power of two up to 16 blocks";
}

}  // namespace

void set_collective_warps(Kernel& kernel) {
  // One group of four warps loads, and two multiply or store.
  kernel.set_parameter("p_warps", 12);
}

bool add_collective_candidates(const Query& query, Space& space) {
  const CollectiveSeries* series = collective_series_for(query);
  if (series == nullptr) return false;
  const std::size_t count_before = space.candidates.size();
  for (Candidate& candidate : candidates_of(*series, query))
    space.offer(query, std::move(candidate));
  if (space.candidates.size() > count_before) return true;
  if (auto asked = collective_for_tile(query, query.kernel)) space.offer(query, std::move(*asked));
  return true;
}

std::optional<Candidate> collective_for_tile(const Query& query, const Kernel& kernel) {
  const CollectiveSeries* series = collective_series_for(query);
  if (series == nullptr || series->sm != 100 || !kernel.has_tile() || kernel.stages ||
      kernel.simt_only || kernel.parameter("p_warps"))
    return std::nullopt;
  const bool is_pair = kernel.tile_m > 128;
  Candidate candidate = candidate_of(*series, query,
                                     fmt::format("{}x{}x{}", *kernel.tile_m, *kernel.tile_n,
                                                 kernel.tile_k.value_or(series->depth)),
                                     is_pair ? "21" : "11", is_pair ? "2sm" : "1sm");
  candidate.kernel.split_k = kernel.split_k.value_or(1);
  const bool runs = parse_collective(candidate.label) && why_not(query, candidate).empty();
  return runs ? std::optional(candidate) : std::nullopt;
}

std::string collective_objection(const Query& query, const Candidate& candidate) {
  const Gemm& gemm = query.gemm;
  if (candidate.kernel.split_k > 1) return "split-K: not for Hopper's and Blackwell's own kernels";
  const auto kernel = parse_collective(candidate.label);
  // A kernel whose name is not known can still be ranked by its tile.
  if (!kernel) return "";
  const CollectiveSchedule& schedule = *kernel->schedule;
  if (schedule.sm != builder_of(query))
    return fmt::format("architecture: the kernel is for sm_{}", schedule.sm);
  if (!has_types_of(decode_kernel_label(candidate.label), gemm))
    return "dtype: the kernel is for other operands";
  const int bits = kernel->a.element->bits;
  if (gemm.dtype == Dtype::int8 && query.device->architecture.sm_version == 103)
    return "architecture: sm_103 has no int8 in its own tensor instructions";
  if (schedule.sm == 120 && bits > 8) return "dtype: sm_120's builder takes 8 bits or fewer";
  const bool is_tn_only = schedule.scaling != Scaling::none || (schedule.sm != 100 && bits != 16);
  if (is_tn_only && gemm.layout != Layout::tn) return "layout: these kernels take tn only";
  if (schedule.scaling == Scaling::blockwise && (gemm.k % 128 != 0 || gemm.m % 4 != 0))
    return "alignment: blockwise scales need k to be a multiple of 128, and m of 4";
  if (candidate.is_as_named && !kernel->c_is_row_major && gemm.m % kernel->c_alignment() != 0)
    return fmt::format("alignment: C is column-major, and m = {} is not a multiple of {}", gemm.m,
                       kernel->c_alignment());
  return shape_objection(*kernel);
}

double collective_accumulators(const Collective& kernel) {
  const CollectiveSchedule& schedule = *kernel.schedule;
  // sm_100 keeps them in tensor memory.
  if (schedule.sm == 100) return 0;
  const bool has_two_groups =
      schedule.has("cooperative") || (schedule.suffix.empty() && kernel.tile[0] > 64);
  // A second set takes the tensor cores' partial sums, to scale them or to keep their precision.
  const bool is_staged =
      schedule.scaling == Scaling::blockwise ||
      (schedule.sm == 90 && kernel.a.element->name.starts_with('e') && !schedule.has("fastaccum"));
  return 1.0 * kernel.tile[0] * kernel.tile[1] / (has_two_groups ? 256 : 128) *
         kernel.accumulator->bits / 32 * (is_staged ? 2 : 1);
}

std::string collective_library_name(const Query& query, const Candidate& candidate) {
  const CollectiveSeries* series = collective_series_for(query);
  if (series == nullptr || series->library_types == "" ||
      std::ranges::count(candidates_of(*series, query), candidate.label, &Candidate::label) == 0)
    return "";
  std::string name = candidate.label;
  return name.replace(name.find(types_for(*series, query.gemm)), series->types.size(),
                      series->library_types.value_or(series->types));
}

}  // namespace gemmcast::tune
