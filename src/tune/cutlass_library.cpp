#include "cutlass_library.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "cutlass_collective.hpp"
#include "data/kernel_names.hpp"

namespace gemmcast::tune {
namespace {

constexpr int kAnySm = 1024;

constexpr std::string_view kSimt50 =
    "128x128x8:2:421 128x64x8:2:221 64x128x8:2:221 64x64x8:2:211 128x32x8:2:211 32x128x8:2:121";
constexpr std::string_view kSimt80 =
    "128x128x8:4:421 128x128x8:5:421 256x128x8:4:421 256x128x8:5:421 128x256x8:4:241 "
    "128x256x8:5:241 "
    "128x64x8:5:221 64x128x8:5:221 64x64x8:5:211 128x32x8:5:211 32x128x8:5:121";
constexpr std::string_view kHalf70 =
    "128x128x32:2:221 256x128x32:2:421 128x256x32:2:241 64x256x32:2:141 256x64x32:2:411 "
    "64x128x32:2:221 "
    "128x64x32:2:221 64x64x32:2:221";
constexpr std::string_view kHalf80 =
    "128x128x32:3:221 128x128x32:4:221 128x128x32:5:221 256x128x32:3:421 128x256x32:3:241 "
    "256x64x32:3:411 "
    "256x64x32:4:411 64x256x32:4:141 128x64x32:6:221 64x128x32:6:221 64x64x32:10:221 "
    "256x128x64:3:421 "
    "128x256x64:3:241 256x64x64:3:411 256x64x64:4:411 64x256x64:3:141 64x256x64:4:141 "
    "128x128x64:3:221 "
    "128x128x64:4:221 128x64x64:3:221 64x128x64:3:221 64x64x64:5:221";
constexpr std::string_view kTf32 =
    "128x128x16:3:221 128x128x16:4:221 128x128x16:5:221 256x128x16:3:421 128x256x16:3:241 "
    "256x64x16:4:411 "
    "64x256x16:4:141 128x64x16:6:221 64x128x16:6:221 64x64x16:10:221 256x128x32:3:421 "
    "128x256x32:3:241 "
    "256x64x32:4:411 64x256x32:4:141 128x128x32:3:221 128x128x32:4:221 128x64x32:3:221 "
    "64x128x32:3:221 "
    "64x64x32:5:221";
constexpr std::string_view kDouble80 =
    "128x128x16:3:421 256x64x16:3:421 64x256x16:3:241 256x32x16:3:411 32x256x16:3:141 "
    "128x64x16:3:221 "
    "64x128x16:3:221 64x64x16:4:221 64x32x16:4:221 32x64x16:4:221 32x32x16:5:221 16x32x16:5:121 "
    "32x16x16:5:211";
constexpr std::string_view kByte75 =
    "128x128x64:2:221 256x128x64:2:421 128x256x64:2:241 64x256x64:2:141 256x64x64:2:411 "
    "64x128x64:2:221 "
    "128x64x64:2:221 64x64x64:2:221";
constexpr std::string_view kByte80 =
    "128x128x64:5:221 256x128x64:3:421 128x256x64:3:241 256x64x64:4:411 64x256x64:4:141 "
    "256x32x64:4:411 "
    "32x256x64:4:141 128x64x64:6:221 64x128x64:6:221 128x32x64:6:411 32x128x64:6:141 "
    "64x64x64:10:221 "
    "256x128x128:3:421 128x256x128:3:241 256x64x128:4:411 64x256x128:4:141 128x128x128:4:221 "
    "64x128x128:3:221 "
    "128x64x128:3:221 128x32x128:4:411 32x128x128:4:141 64x64x128:5:221";

// For each dtype, the quickest first.
constexpr auto kSeries = std::to_array<CutlassSeries>({
    {Dtype::fp16,
     80,
     kAnySm,
     "cutlass_tensorop_f16_s16816gemm_f16",
     {16, 8, 16},
     2,
     8,
     false,
     kHalf80},
    {Dtype::fp16,
     75,
     kAnySm,
     "cutlass_tensorop_f16_s1688gemm_f16",
     {16, 8, 8},
     1,
     8,
     false,
     kHalf70},
    {Dtype::fp16, 70, 70, "cutlass_tensorop_f16_s884gemm_f16", {8, 8, 4}, 1, 8, false, kHalf70},
    {Dtype::fp16, 60, kAnySm, "cutlass_simt_hgemm", {1, 1, 1}, 1, 1, false, kSimt50},
    {Dtype::bf16,
     80,
     kAnySm,
     "cutlass_tensorop_bf16_s16816gemm_bf16",
     {16, 8, 16},
     2,
     8,
     false,
     kHalf80},
    {Dtype::tf32, 80, kAnySm, "cutlass_tensorop_s1688tf32gemm", {16, 8, 8}, 1, 4, false, kTf32},
    {Dtype::fp32, 50, kAnySm, "cutlass_simt_sgemm", {1, 1, 1}, 1, 1, false, kSimt50},
    {Dtype::fp32, 80, kAnySm, "cutlass_simt_sgemm", {1, 1, 1}, 1, 1, false, kSimt80},
    {Dtype::fp64, 80, kAnySm, "cutlass_tensorop_d884gemm", {8, 8, 4}, 1, 1, false, kDouble80},
    {Dtype::fp64, 50, kAnySm, "cutlass_simt_dgemm", {1, 1, 1}, 1, 1, false, kSimt50},
    {Dtype::fp8,
     89,
     100,
     "cutlass_tensorop_bf16_s16832gemm_e4m3",
     {16, 8, 32},
     16,
     16,
     true,
     kByte80},
    {Dtype::int8, 80, kAnySm, "cutlass_tensorop_i16832gemm_s8", {16, 8, 32}, 16, 16, true, kByte80},
    {Dtype::int8, 75, 75, "cutlass_tensorop_i8816gemm_s8", {8, 8, 16}, 16, 16, true, kByte75},
});

bool runs_on(const CutlassSeries& series, const Query& query) {
  const int sm = query.device->architecture.sm_version;
  return series.dtype == query.gemm.dtype && sm >= series.least_sm && sm <= series.most_sm &&
         !query.gemm.has_quantised_weights();
}

void set_warps(Kernel& kernel, const std::array<int, 3>& warps) {
  kernel.set_parameter("p_warps", warps[0] * warps[1] * warps[2]);
  kernel.set_parameter("p_warps_m", warps[0]);
  kernel.set_parameter("p_warps_n", warps[1]);
  kernel.set_parameter("p_warps_k", warps[2]);
}

std::vector<Kernel> kernels_of(const CutlassSeries& series) {
  std::vector<Kernel> kernels;
  for (const std::string_view entry : split(series.tiles, ' ')) {
    const auto parts = split(entry, ':');
    Kernel& kernel = kernels.emplace_back(decode_kernel_label(series.prefix).kernel);
    set_tile(kernel, parts[0]);
    kernel.stages = static_cast<int>(parse_count(parts[1], "stages"));
    set_warps(kernel, {parts[2][0] - '0', parts[2][1] - '0', parts[2][2] - '0'});
  }
  return kernels;
}

int widest_alignment(const CutlassSeries& series, const Gemm& gemm) {
  const std::int64_t leading = (gemm.a_is_row_major() ? gemm.k : gemm.m) |
                               (gemm.b_is_row_major() ? gemm.n : gemm.k) | gemm.n;
  return static_cast<int>(
      std::clamp<std::int64_t>(leading & -leading, series.least_alignment, series.most_alignment));
}

/// Slices of k are worth trying only while the tiles leave SMs idle.
std::vector<int> splits_for(const Query& query, const Kernel& kernel) {
  if (query.kernel.split_k) return {*query.kernel.split_k};
  const Gemm& gemm = query.gemm;
  std::vector<int> splits{1};
  const double tiles = std::ceil(static_cast<double>(gemm.m) / *kernel.tile_m) *
                       std::ceil(static_cast<double>(gemm.n) / *kernel.tile_n);
  for (int split = 2; split <= 16 && gemm.batch == 1; split *= 2) {
    if (tiles * split <= 4 * query.device->sm_count && gemm.k / split / *kernel.tile_k >= 4)
      splits.push_back(split);
  }
  return splits;
}

}  // namespace

std::array<int, 3> warps_of(const Kernel& kernel) {
  const auto along = [&](std::string_view name) {
    return static_cast<int>(std::clamp(kernel.parameter(name).value_or(1), 1.0, 1024.0));
  };
  return {along("p_warps_m"), along("p_warps_n"), along("p_warps_k")};
}

std::optional<CutlassName> split_cutlass_name(std::string_view name) {
  // cutlass_UNITS[_RESULT]_{h|s|d|i}[INSTRUCTION][tf32]gemm[_OPERAND][_TILE...]
  const std::vector<std::string_view> words = split(name, '_');
  const auto main = std::ranges::find_if(words, [](auto word) { return word.ends_with("gemm"); });
  const auto place = main - words.begin();
  if (main == words.end() || place < 2 || place > 3 ||
      (words[1] != "simt" && words[1] != "tensorop"))
    return std::nullopt;
  const std::size_t letter = std::string_view("hsdi").find(main->front());
  if (letter == name.npos) return std::nullopt;
  const std::string_view sum = std::array{"f16", "f32", "f64", "s32"}[letter];
  const std::size_t digits_end = main->find_first_not_of("0123456789", 1);
  const std::string_view rest = main->substr(digits_end);
  const auto is_type = [&](auto word) { return word < words.end() && find_element(*word); };
  if ((rest != "gemm" && rest != "tf32gemm") || (is_type(main + 1) && is_type(main + 2)))
    return std::nullopt;
  return CutlassName{is_type(main + 1) ? main[1] : sum, place == 3 ? words[2] : sum, sum,
                     main->substr(1, digits_end - 1)};
}

std::string cutlass_name(const CutlassSeries& series, const Candidate& candidate, Layout layout) {
  const Kernel& kernel = candidate.kernel;
  return fmt::format("{}_{}x{}_{}x{}_{}_align{}", series.prefix, *kernel.tile_m, *kernel.tile_n,
                     *kernel.tile_k, *kernel.stages, to_string(layout), candidate.alignment);
}

void add_cutlass_candidates(const Query& query, Space& space) {
  const std::size_t count_at_start = space.candidates.size();
  bool has_series = add_collective_candidates(query, space);
  // Blackwell runs the older instructions at a small share of its peak.
  if (space.candidates.size() > count_at_start && query.device->architecture.sm_version >= 100)
    return;
  for (const CutlassSeries& series : kSeries) {
    if (!runs_on(series, query) || (query.kernel.simt_only && !series.is_simt())) continue;
    has_series = true;
    const std::size_t count_before = space.candidates.size();
    bool is_first = true;
    for (const Kernel& kernel : kernels_of(series)) {
      for (const int split : splits_for(query, kernel)) {
        Candidate candidate{"", kernel, widest_alignment(series, query.gemm),
                            std::exchange(is_first, false)};
        candidate.kernel.split_k = split;
        candidate.label = cutlass_name(series, candidate, query.gemm.layout);
        // So that a model sees the candidate as it would see the name in a file.
        for (const auto& [name, value] : decode_kernel_label(candidate.label).kernel.parameters)
          candidate.kernel.set_parameter(name, value);
        space.offer(query, std::move(candidate));
      }
    }
    // Older tensor instructions serve only where the newer cannot.
    if (space.candidates.size() > count_before && !series.is_simt()) break;
  }
  if (!has_series)
    space.drop(fmt::format("architecture: CUTLASS's library has no {} kernel{} here for {}",
                           to_string(query.gemm.dtype),
                           query.gemm.has_quantised_weights() ? " with these weights" : "",
                           query.device->name));
}

const CutlassSeries* series_for(const Query& query, const Candidate& candidate) {
  const Kernel& kernel = candidate.kernel;
  const auto name = split_cutlass_name(candidate.label);
  for (const CutlassSeries& series : kSeries) {
    if (!runs_on(series, query) || (kernel.simt_only && !series.is_simt())) continue;
    if (name && name->instruction != split_cutlass_name(series.prefix)->instruction) continue;
    // More than two stages need the asynchronous copies of sm_80.
    const bool is_multistage = series.least_sm >= 80;
    const bool has_two_stage_rival = series.dtype == Dtype::fp16 || series.dtype == Dtype::fp32;
    if (kernel.stages &&
        (is_multistage ? kernel.stages < 3 && has_two_stage_rival : kernel.stages > 2))
      continue;
    return &series;
  }
  return nullptr;
}

void complete_cutlass_candidate(const Query& query, Candidate& candidate) {
  Kernel& kernel = candidate.kernel;
  if (is_collective(candidate)) return set_collective_warps(kernel);
  if (auto own = candidate.is_as_named ? std::nullopt : collective_for_tile(query, kernel)) {
    own->is_default = candidate.is_default;
    candidate = std::move(*own);
    return;
  }
  const CutlassSeries* series = series_for(query, candidate);
  if (series == nullptr || !kernel.has_tile()) return;
  const Kernel usual = kernels_of(*series).front();
  kernel.simt_only = usual.simt_only;
  kernel.uses_warp_mma = usual.uses_warp_mma;
  if (!kernel.tile_k) kernel.tile_k = usual.tile_k;
  if (!kernel.stages) kernel.stages = usual.stages;
  if (candidate.label.find("_align") == std::string::npos)
    candidate.alignment = widest_alignment(*series, query.gemm);
  if (kernel.parameter("p_warps_m")) return set_warps(kernel, warps_of(kernel));
  for (const Kernel& known : kernels_of(*series)) {
    if (known.tile_m == kernel.tile_m && known.tile_n == kernel.tile_n &&
        kernel.parameter("p_warps").value_or(*known.parameter("p_warps")) ==
            known.parameter("p_warps"))
      return set_warps(kernel, warps_of(known));
  }
  // Halves the longer side of a warp's tile until there are enough warps.
  const double area = 1.0 * *kernel.tile_m * *kernel.tile_n;
  const double wanted = std::min(64.0, kernel.parameter("p_warps").value_or(std::clamp(
                                           area / 1024, 1.0, area > 128 * 128 ? 8.0 : 4.0)));
  std::array warps{1, 1, 1};
  while (warps[0] * warps[1] < wanted)
    warps[*kernel.tile_m / warps[0] >= *kernel.tile_n / warps[1] ? 0 : 1] *= 2;
  set_warps(kernel, warps);
}

std::string cutlass_objection(const Query& query, const Candidate& candidate) {
  const Kernel& kernel = candidate.kernel;
  if (const KernelLabel label = decode_kernel_label(candidate.label); candidate.is_as_named) {
    if (label.dtype.value_or(query.gemm.dtype) != query.gemm.dtype)
      return "dtype: the kernel is for other operands";
    if (label.layout.value_or(query.gemm.layout) != query.gemm.layout)
      return "layout: the kernel is for another";
  }
  if (is_collective(candidate)) return collective_objection(query, candidate);
  const CutlassSeries* series = series_for(query, candidate);
  if (series == nullptr)
    return "architecture: the device has no CUTLASS kernel of this dtype and number of stages";
  if (series->is_tn_only && query.gemm.layout != Layout::tn)
    return "layout: these kernels take tn only";
  if (kernel.split_k > 1 && query.gemm.batch > 1) return "split-K: not in a batch";
  if (kernel.split_k > (query.gemm.k + *kernel.tile_k - 1) / *kernel.tile_k)
    return "split-K: more slices than steps along k";
  if (kernel.stages < 2 && kernel.stages) return "stages: CUTLASS needs two or more";
  const std::array<int, 3> warps = warps_of(kernel);
  const std::array tile{*kernel.tile_m, *kernel.tile_n, *kernel.tile_k};
  for (std::size_t axis = 0; axis < tile.size(); ++axis) {
    if (tile[axis] % (warps[axis] * series->instruction[axis]) != 0)
      return "tile: not a whole number of instructions for each warp";
  }
  return "";
}

double cutlass_accumulators(const Query& query, const Candidate& candidate) {
  if (is_collective(candidate)) {
    const auto kernel = parse_collective(candidate.label);
    return kernel ? collective_accumulators(*kernel) : 0;
  }
  const Kernel& kernel = candidate.kernel;
  const std::array<int, 3> warps = warps_of(kernel);
  // fp8 keeps a second set, into which it adds the tensor cores' less precise partial sums.
  const bool is_doubled = query.gemm.dtype == Dtype::fp64 || query.gemm.dtype == Dtype::fp8;
  return 1.0 * *kernel.tile_m * *kernel.tile_n / (32 * warps[0] * warps[1]) * (is_doubled ? 2 : 1);
}

bool is_in_cutlass_library(const CutlassSeries& series, const Candidate& candidate) {
  const Kernel& kernel = candidate.kernel;
  return std::ranges::any_of(kernels_of(series), [&](const Kernel& known) {
    return known.tile_m == kernel.tile_m && known.tile_n == kernel.tile_n &&
           known.tile_k == kernel.tile_k && known.stages == kernel.stages;
  });
}

}  // namespace gemmcast::tune
