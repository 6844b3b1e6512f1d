// Questions that have an answer in the model, and none on a real device.

#include <fmt/format.h>

#include "core/text.hpp"
#include "data/device_facts.hpp"
#include "gemmcast/predictor.hpp"
#include "learn/family.hpp"
#include "tiling.hpp"

namespace gemmcast {
namespace {

using Warnings = std::vector<std::string>;

void check_family(const Query& query, Warnings& warnings) {
  constexpr auto kFamilies =
      std::to_array<std::string_view>({"cublas", "cublaslt", "rocblas", "hipblaslt", "cutlass",
                                       "triton", "tiled", "blas", "blocked"});
  const Kernel& kernel = query.kernel;
  const Device& device = *query.device;
  if (kernel.family == kVendorFamily) return;
  if (std::ranges::count(kFamilies, kernel.family) == 0) {
    if (const auto meant = near_spelling(kernel.family, kFamilies))
      warnings.push_back(
          fmt::format("the kernel {} is taken as a family of its own: did you mean {}?",
                      quote(kernel.family), *meant));
  }
  const bool is_for_cpus = kernel.family == "blas" || kernel.family == "blocked";
  const int sm = device.architecture.sm_version;
  if ((kernel.family.starts_with("cutlass") && maker_of(device) != Maker::nvidia) ||
      (is_for_cpus && !device.is_cpu())) {
    warnings.push_back(fmt::format("{} runs on {} only, and so not on {}", kernel.family,
                                   is_for_cpus ? "CPUs" : "NVIDIA's GPUs", device.name));
  } else if (kernel.sm_version >= 90 ? sm / 10 != kernel.sm_version / 10 : sm < kernel.sm_version) {
    // From Hopper on, a kernel uses instructions that later chips dropped.
    warnings.push_back(fmt::format("a kernel for sm_{} cannot run on {}, which is sm_{}",
                                   kernel.sm_version, device.name, sm));
  }
}

void check_tile(const Query& query, Warnings& warnings) {
  const Kernel& kernel = query.kernel;
  if (!kernel.has_tile()) return;
  const physics::Tile tile = physics::given_tile(query);
  if (tile.occupancy.blocks_per_sm == 0) {
    warnings.push_back(fmt::format(
        "tile {}x{}x{} with {} stages seems not to fit on {}: not enough {}", tile.m, tile.n,
        tile.k, tile.stages, query.device->name, to_string(tile.occupancy.limiter)));
  }
  const bool is_a_library =
      kernel.family == kVendorFamily || kernel.family == "cutlass" || kernel.family == "triton";
  if (is_a_library &&
      (*kernel.tile_m % 8 != 0 || *kernel.tile_n % 8 != 0 || kernel.tile_k.value_or(4) % 4 != 0)) {
    warnings.push_back(fmt::format(
        "no such kernel has a tile of {}x{}x{}: m and n come in multiples of 8, and k of 4",
        *kernel.tile_m, *kernel.tile_n, tile.k));
  }
}

void check_sizes(const Query& query, Warnings& warnings) {
  const Gemm& gemm = query.gemm;
  const Kernel& kernel = query.kernel;
  const std::int64_t steps = (gemm.k - 1) / kernel.tile_k.value_or(1) + 1;
  if (kernel.split_k > steps) {
    warnings.push_back(
        fmt::format("k of {} has {} step{} of the tile, so it cannot be split {} ways", gemm.k,
                    steps, steps == 1 ? "" : "s", *kernel.split_k));
  }
  const double alignment = kernel.parameter("p_alignment").value_or(1);
  for (const auto& [name, size] :
       {gemm.a_is_row_major() ? std::pair("k", gemm.k) : std::pair("m", gemm.m),
        gemm.b_is_row_major() ? std::pair("n", gemm.n) : std::pair("k", gemm.k)}) {
    if (alignment <= 1 || std::fmod(static_cast<double>(size), alignment) == 0) continue;
    warnings.push_back(
        fmt::format("this kernel needs {} to be a multiple of {:g}, and so cannot run {}", name,
                    alignment, shape_text(gemm)));
    return;
  }
}

}  // namespace

std::vector<std::string> warnings_for(const Query& query) {
  Warnings warnings;
  const Device& device = *query.device;
  const double bytes = learn::family_of(query).footprint_bytes(query);
  if (bytes > device.usable_bytes()) {
    warnings.push_back(
        fmt::format("the operands of {} need {:.4g} GiB, which exceeds the {:.4g} GiB of memory on "
                    "{}; the answer assumes that they fit",
                    learn::subject_of(query), bytes * 0x1p-30, device.usable_gib, device.name));
  }
  if (auto warning = power_limit_warning(device, query.power_limit_w))
    warnings.push_back(std::move(*warning));
  if (query.operation) return warnings;
  check_family(query, warnings);
  if (device.is_cpu()) return warnings;
  check_tile(query, warnings);
  check_sizes(query, warnings);
  return warnings;
}

}  // namespace gemmcast
