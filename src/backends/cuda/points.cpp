#include "points.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <set>

#include "core/text.hpp"
#include "cublas_lt.hpp"
#include "data/kernel_names.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast::cuda {
namespace {

using measure::Point;

Point tiled_point(const Query& query) {
  constexpr int kUsualTile = 16;
  const Kernel& asked = query.kernel;
  Point point{query, "tiled"};
  Kernel& kernel = point.query.kernel = decode_kernel_label("tiled").kernel;
  const int tile = asked.tile_m.value_or(kUsualTile);
  kernel.tile_m = tile;
  kernel.tile_n = asked.tile_n.value_or(tile);
  kernel.tile_k = asked.tile_k.value_or(tile);
  const Gemm& gemm = query.gemm;
  const auto tiles = [&](std::int64_t size) { return std::ceil(static_cast<double>(size) / tile); };
  if (gemm.dtype != Dtype::fp32) {
    point.refusal = "the tiled kernel is fp32 only";
  } else if (kernel.tile_n != tile || kernel.tile_k != tile || tile > kLargestTile) {
    point.refusal = fmt::format("the tiled kernel takes square tiles from 1 to {}", kLargestTile);
  } else if (tiles(gemm.m) * tiles(gemm.n) * static_cast<double>(gemm.batch) >
             std::numeric_limits<int>::max()) {
    point.refusal = "a grid holds fewer than 2^31 blocks";
  }
  return point;
}

Point absent_cutlass_point(const std::vector<CutlassKernel>& table, const Query& query) {
  std::set<std::string> offered;
  for (const CutlassKernel* kernel : matching(table, {query.gemm, query.device}))
    offered.insert(fmt::format("{}x{}x{}", kernel->tile_m, kernel->tile_n, kernel->tile_k));
  return {query, "cutlass",
          fmt::format("no such CUTLASS kernel is in cutlass_kernels.csv, which has {} for {} {}",
                      offered.empty() ? "none" : fmt::format("{}", fmt::join(offered, " ")),
                      to_string(query.gemm.dtype), to_string(query.gemm.layout))};
}

}  // namespace

Problem problem_of(const Query& query) {
  const Gemm& gemm = query.gemm;
  return {gemm.m,
          gemm.n,
          gemm.k,
          gemm.batch,
          gemm.a_is_row_major(),
          gemm.b_is_row_major(),
          static_cast<float>(gemm.alpha),
          static_cast<float>(gemm.beta),
          query.kernel.split_k.value_or(1)};
}

std::vector<const CutlassKernel*> matching(const std::vector<CutlassKernel>& table,
                                           const Query& query) {
  const Kernel& asked = query.kernel;
  const auto allows = [](const auto& wanted, int value) { return !wanted || *wanted == value; };
  std::vector<const CutlassKernel*> found;
  for (const CutlassKernel& kernel : table) {
    if (kernel.dtype == to_string(query.gemm.dtype) && (kernel.is_simt || !asked.simt_only) &&
        kernel.a_is_row_major == query.gemm.a_is_row_major() &&
        kernel.b_is_row_major == query.gemm.b_is_row_major() &&
        allows(asked.tile_m, kernel.tile_m) && allows(asked.tile_n, kernel.tile_n) &&
        allows(asked.tile_k, kernel.tile_k) && allows(asked.stages, kernel.stages) &&
        allows(asked.parameter("p_warps"), kernel.warps)) {
      found.push_back(&kernel);
    }
  }
  return found;
}

Point cutlass_point(const CutlassKernel& kernel, Query query) {
  query.gemm.dtype = parse_dtype(kernel.dtype);
  query.gemm.layout = parse_layout(
      fmt::format("{}{}", kernel.a_is_row_major ? 't' : 'n', kernel.b_is_row_major ? 't' : 'n'));
  const std::string label = fmt::format(
      "cutlass_{}_{}x{}_{}x{}_{}_align{}",
      kernel.is_simt ? "simt_sgemm" : fmt::format("tensorop_{}", kernel.dtype), kernel.tile_m,
      kernel.tile_n, kernel.tile_k, kernel.stages, to_string(query.gemm.layout), kernel.alignment);
  const int split_k = query.kernel.split_k.value_or(1);
  query.kernel = decode_kernel_label(label).kernel;
  query.kernel.split_k = split_k;
  query.kernel.set_parameter("p_warps", kernel.warps);
  const char* refusal = kernel.refusal(problem_of(query));
  return {query, label, refusal != nullptr ? refusal : ""};
}

std::vector<Point> points_for(const std::vector<CutlassKernel>& table, const Query& query) {
  const std::string& family = query.kernel.family;
  if (family == "tiled") return {tiled_point(query)};
  if (family == kVendorFamily) {
    Point point{query, "cublas", cublas_refusal(query.gemm)};
    point.query.kernel = {};
    return {point};
  }
  if (family != "cutlass")
    throw InputError(
        fmt::format("a CUDA GPU has no kernel {}: use cublas, cutlass or tiled", quote(family)));
  std::vector<Point> points;
  for (const CutlassKernel* kernel : matching(table, query))
    points.push_back(cutlass_point(*kernel, query));
  if (points.empty()) points.push_back(absent_cutlass_point(table, query));
  return points;
}

}  // namespace gemmcast::cuda
