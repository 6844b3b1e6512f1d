#include "candidates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>
#include <span>

#include "core/text.hpp"
#include "cutlass_collective.hpp"
#include "cutlass_library.hpp"
#include "data/measurement_file.hpp"
#include "data/text_source.hpp"
#include "gemmcast/error.hpp"
#include "ops/gemm/tiling.hpp"

namespace gemmcast::tune {
namespace {

struct TritonConfig {
  int m, n, k, stages, warps;
};

// Those that PyTorch's Inductor tried in the public measurements, and last the one that Triton's
// tutorial starts with. The first is the default.
constexpr auto kTritonConfigs = std::to_array<TritonConfig>(
    {{128, 128, 32, 3, 4}, {16, 32, 16, 3, 2},   {16, 32, 32, 4, 2},   {16, 32, 32, 5, 2},
     {32, 32, 16, 1, 2},   {32, 32, 128, 2, 4},  {32, 64, 32, 5, 8},   {64, 32, 32, 5, 8},
     {64, 32, 128, 5, 4},  {64, 64, 16, 2, 4},   {64, 64, 32, 2, 4},   {64, 64, 64, 3, 8},
     {64, 64, 128, 3, 4},  {64, 64, 128, 5, 4},  {64, 128, 32, 3, 4},  {64, 128, 32, 4, 8},
     {64, 128, 64, 3, 4},  {64, 128, 128, 4, 4}, {128, 64, 32, 2, 2},  {128, 64, 32, 3, 4},
     {128, 64, 32, 4, 8},  {128, 64, 64, 3, 8},  {128, 64, 128, 4, 8}, {128, 128, 32, 2, 8},
     {128, 128, 32, 4, 4}, {128, 128, 64, 3, 4}, {128, 128, 64, 3, 8}, {128, 128, 64, 5, 4},
     {128, 128, 64, 5, 8}, {128, 256, 64, 3, 8}});
// AMD's back end pipelines through registers, so two stages need one buffer of its small LDS.
constexpr auto kAmdTritonConfigs = std::to_array<TritonConfig>({{256, 256, 64, 2, 8},
                                                                {256, 256, 32, 2, 8},
                                                                {256, 128, 64, 2, 8},
                                                                {128, 256, 64, 2, 8},
                                                                {256, 128, 32, 2, 8},
                                                                {128, 256, 32, 2, 8},
                                                                {128, 128, 128, 2, 8},
                                                                {128, 128, 64, 2, 4},
                                                                {128, 64, 64, 2, 4},
                                                                {64, 128, 64, 2, 4},
                                                                {64, 64, 128, 2, 4},
                                                                {32, 32, 256, 2, 4}});
constexpr auto kWideTritonConfigs = std::to_array<TritonConfig>({{256, 128, 64, 3, 8},
                                                                 {128, 256, 64, 4, 8},
                                                                 {128, 256, 32, 4, 8},
                                                                 {256, 128, 32, 4, 8},
                                                                 {64, 256, 32, 4, 4},
                                                                 {256, 64, 32, 4, 4},
                                                                 {128, 256, 128, 3, 8},
                                                                 {256, 128, 128, 3, 8},
                                                                 {128, 128, 128, 4, 4}});

bool is_amd(const Device& device) {
  return device.architecture.compute_capability.starts_with("gfx");
}

Candidate with_tile(Candidate candidate, int m, int n, int k) {
  candidate.kernel.tile_m = m;
  candidate.kernel.tile_n = n;
  candidate.kernel.tile_k = k;
  return candidate;
}

/// A block is never larger than the next power of two above the size, as Inductor has it.
int shrunk(int edge, std::int64_t size) {
  return static_cast<int>(std::clamp<std::uint64_t>(std::bit_ceil(static_cast<std::uint64_t>(size)),
                                                    16, static_cast<std::uint64_t>(edge)));
}

void add_triton(const Query& query, std::span<const TritonConfig> configs, Space& space) {
  const Gemm& gemm = query.gemm;
  for (const TritonConfig& config : configs) {
    const int m = shrunk(config.m, gemm.m);
    const int n = shrunk(config.n, gemm.n);
    Candidate candidate = with_tile(candidate_named("triton"), m, n, shrunk(config.k, gemm.k));
    candidate.kernel.stages = config.stages;
    candidate.kernel.set_parameter("p_warps", std::min(config.warps, m * n / 256));
    candidate.is_default = &config == kTritonConfigs.data();
    space.offer(query, std::move(candidate));
  }
}

void add_tiled(const Query& query, Space& space) {
  for (int tile = 1; tile <= 32; ++tile) {
    Candidate candidate = with_tile(candidate_named("tiled"), tile, tile, tile);
    candidate.is_default = tile == 16;
    space.offer(query, std::move(candidate));
  }
}

int lanes_of(const Query& query) {
  return std::max(1,
                  query.device->architecture.warp_size / (query.gemm.dtype == Dtype::fp64 ? 2 : 1));
}

void add_blocked(const Query& query, Space& space) {
  Candidate automatic = candidate_named("blocked");
  automatic.is_default = true;
  space.offer(query, automatic);

  const Gemm& gemm = query.gemm;
  const auto cut = [](int edge, std::int64_t size, int unit) {
    return static_cast<int>((std::min<std::int64_t>(edge, size) + unit - 1) / unit * unit);
  };
  using Registers = std::array<std::array<int, 2>, 2>;
  const bool has_32_registers = query.device->architecture.registers_per_sm >= 32;
  for (const auto& [rows, vectors] :
       has_32_registers ? Registers{{{6, 4}, {6, 3}}} : Registers{{{6, 2}, {4, 3}}}) {
    const int columns = vectors * lanes_of(query);
    for (const int m : {4096, 384, 96}) {
      for (const int n : {96, 192, 384, 768}) {
        for (const int k : {128, 256, 512}) {
          Candidate candidate = with_tile(candidate_named("blocked"), cut(m, gemm.m, rows),
                                          cut(n, gemm.n, columns), cut(k, gemm.k, 4));
          candidate.kernel.set_parameter("p_mr", rows);
          candidate.kernel.set_parameter("p_nr", columns);
          space.offer(query, std::move(candidate));
        }
      }
    }
  }
}

void add_family(const Query& query, const std::string& family, bool is_wide, Space& space) {
  const Device& device = *query.device;
  if (family == kVendorFamily || (family == "blas" && device.is_cpu())) {
    Candidate library = candidate_named(device.is_cpu()                      ? "blas"
                                        : device.architecture.sm_version > 0 ? "cublas"
                                        : is_amd(device)                     ? "rocblas"
                                                                             : "vendor");
    library.is_default = true;
    space.offer(query, library);
  } else if (family == "cutlass") {
    add_cutlass_candidates(query, space);
  } else if (family == "triton") {
    add_triton(query, kTritonConfigs, space);
    if (is_amd(device)) add_triton(query, kAmdTritonConfigs, space);
    if (is_wide) add_triton(query, kWideTritonConfigs, space);
  } else if (family == "tiled") {
    add_tiled(query, space);
  } else if (family == "blocked") {
    add_blocked(query, space);
  } else {
    throw InputError(
        fmt::format("there are no built-in candidates for {}: use cutlass, triton, tiled or "
                    "blocked, or list your own with --candidates",
                    quote(family)));
  }
}

std::string triton_objection(const Query& query, const Kernel& kernel) {
  if (query.device->architecture.sm_version < 70 && !is_amd(*query.device))
    return "architecture: Triton needs compute capability 7.0 or an AMD GPU";
  if (query.gemm.dtype == Dtype::fp4) return "dtype: tl.dot has no fp4";
  for (const int edge : {*kernel.tile_m, *kernel.tile_n, kernel.tile_k.value_or(32)}) {
    if (edge < 16 || !std::has_single_bit(static_cast<unsigned>(edge)))
      return "tile: Triton's blocks are powers of two from 16 up";
  }
  if (element_bytes(query.gemm.dtype) == 1 && kernel.tile_k.value_or(32) < 32)
    return "tile: 8-bit types need a depth of 32";
  return "";
}

std::string cpu_objection(const Query& query, const Kernel& kernel) {
  if (kernel.family == "cutlass" || kernel.family == "triton")
    return "architecture: the device is a CPU";
  const double vectors = kernel.parameter("p_nr").value_or(lanes_of(query)) / lanes_of(query);
  if (vectors != std::floor(vectors)) return "registers: p_nr is not a whole number of vectors";
  const bool fits = (kernel.parameter("p_mr").value_or(1) + 1) * vectors <
                    query.device->architecture.registers_per_sm;
  return fits ? "" : "registers: the register block does not fit";
}

std::string resource_objection(const Query& query, const Candidate& candidate) {
  const Device& device = *query.device;
  const physics::Tile tile = physics::given_tile(query);
  const double accumulators = tile.m * tile.n * (query.gemm.dtype == Dtype::fp64 ? 2 : 1) *
                              query.kernel.parameter("p_warps_k").value_or(1);
  if (accumulators / tile.block.threads > 255 && !is_collective(candidate))
    return "registers: the accumulators need over 255 for each thread";
  if (tile.occupancy.blocks_per_sm > 0) return "";
  switch (tile.occupancy.limiter) {
    case physics::OccupancyLimiter::shared_memory:
      return fmt::format("shared memory: over the {:g} KiB that a block may have",
                         physics::most_smem_per_block_bytes(device) / 1024);
    case physics::OccupancyLimiter::threads: return "threads: over 1024 in a block";
    default: return "registers: more than an SM has";
  }
}

bool is_ruled_out_by_flags(const Kernel& asked, const Kernel& kernel) {
  const auto differs = [](std::optional<int> wanted, std::optional<int> size) {
    return wanted && wanted != size;
  };
  return differs(asked.tile_m, kernel.tile_m) || differs(asked.tile_n, kernel.tile_n) ||
         differs(asked.tile_k, kernel.tile_k) || differs(asked.stages, kernel.stages) ||
         differs(asked.split_k, kernel.split_k.value_or(1));
}

}  // namespace

std::string Candidate::description() const {
  std::string text = label;
  if (kernel.has_tile()) text += fmt::format(" {}x{}", *kernel.tile_m, *kernel.tile_n);
  if (kernel.tile_k) text += fmt::format("x{}", *kernel.tile_k);
  if (kernel.stages) text += fmt::format(" stages={}", *kernel.stages);
  if (kernel.split_k > 1) text += fmt::format(" split_k={}", *kernel.split_k);
  for (const auto& [name, value] : kernel.parameters)
    text += fmt::format(" {}={:g}", printable(name.substr(2)), value);
  return text;
}

Query with_candidate(const Query& query, const Candidate& candidate) {
  Query result = query;
  result.kernel = candidate.kernel;
  for (const auto& [name, value] : query.kernel.parameters) {
    if (!candidate.kernel.parameter(name)) result.kernel.set_parameter(name, value);
  }
  return result;
}

std::string why_not(const Query& query, const Candidate& candidate) {
  const Gemm& gemm = query.gemm;
  const Kernel& kernel = candidate.kernel;
  if (query.device->is_cpu()) return cpu_objection(query, kernel);
  if (kernel.family == "blocked" || kernel.family == "blas")
    return "architecture: this kernel is for a CPU";
  if (!kernel.has_tile()) return "";
  if (kernel.thread_per_output && gemm.dtype != Dtype::fp32)
    return "dtype: the tiled kernel is fp32 only";
  std::string objection = kernel.family == "cutlass"  ? cutlass_objection(query, candidate)
                          : kernel.family == "triton" ? triton_objection(query, kernel)
                                                      : "";
  if (!objection.empty()) return objection;
  for (const auto& [name, size] :
       {gemm.a_is_row_major() ? std::pair{'k', gemm.k} : std::pair{'m', gemm.m},
        gemm.b_is_row_major() ? std::pair{'n', gemm.n} : std::pair{'k', gemm.k},
        std::pair{'n', gemm.n}}) {
    if (size % candidate.alignment != 0)
      return fmt::format("alignment: {} = {} is not a multiple of {}", name, size,
                         candidate.alignment);
  }
  return resource_objection(with_candidate(query, candidate), candidate);
}

bool spills_registers(const Query& query, const Candidate& candidate) {
  // Of a thread's 255 or fewer, operands and addresses need the rest.
  constexpr double kMostAccumulators = 208;
  return candidate.kernel.family == "cutlass" && candidate.kernel.has_tile() &&
         cutlass_accumulators(query, candidate) > kMostAccumulators;
}

Candidate candidate_named(std::string_view label) {
  const KernelLabel decoded = decode_kernel_label(label);
  return {.label = printable(trim(label)),
          .kernel = decoded.kernel,
          .alignment = decoded.alignment.value_or(1),
          .is_as_named = decoded.kernel.has_tile()};
}

void Space::offer(const Query& query, Candidate candidate) {
  if (is_ruled_out_by_flags(query.kernel, candidate.kernel))
    return drop("not the tile, stages or split that was asked for");
  if (const std::string reason = why_not(query, candidate); !reason.empty()) return drop(reason);
  candidates.push_back(std::move(candidate));
}

void Space::drop(const std::string& reason, std::size_t count) {
  const auto known =
      std::ranges::find(dropped, reason, [](const auto& entry) { return entry.first; });
  (known != dropped.end() ? *known : dropped.emplace_back(reason, 0)).second += count;
}

void Space::require_any(const Query& query) const {
  if (!candidates.empty()) return;
  std::string message =
      fmt::format("no candidate can run {} {} {} on {}", shape_text(query.gemm),
                  to_string(query.gemm.dtype), to_string(query.gemm.layout), query.device->name);
  for (const auto& [reason, count] : dropped)
    message += fmt::format("; {} ({} dropped)", reason, count);
  throw InputError(message);
}

Space space_for(const Query& query, const SpaceOptions& options) {
  validate(query);
  std::vector<std::string> families = options.families;
  Space space;
  for (Candidate candidate : options.own) {
    if (!families.empty() &&
        std::ranges::find(families, candidate.kernel.family) == families.end()) {
      space.drop("not of the family that was asked for");
      continue;
    }
    if (candidate.kernel.family == "cutlass") complete_cutlass_candidate(query, candidate);
    space.offer(query, std::move(candidate));
  }
  if (options.own.empty()) {
    if (families.empty() && query.device->is_cpu()) families = {"blas", "blocked"};
    if (families.empty()) families = {std::string(kVendorFamily), "cutlass", "triton"};
    for (const std::string& family : families) add_family(query, family, options.is_wide, space);
  }
  std::set<std::string> seen;
  std::erase_if(space.candidates, [&](const Candidate& candidate) {
    return !seen.insert(candidate.description()).second;
  });
  const auto spills = [&](const Candidate& candidate) {
    return spills_registers(query, candidate);
  };
  if (!std::ranges::all_of(space.candidates, spills)) {
    if (const std::size_t count = std::erase_if(space.candidates, spills); count > 0)
      space.drop("registers: the accumulators would spill", count);
  }
  return space;
}

std::vector<Candidate> read_candidates(const std::string& path, const Query& usual) {
  TableReader table(std::make_unique<TextSource>(path), {}, TableReader::Names::usual,
                    {"kernel", "tile_m"});
  return read_candidates(table, usual);
}

std::vector<Candidate> read_candidates(TableReader& table, const Query& usual) {
  const Catalogue catalogue;
  const ReadOptions options{.defaults = usual, .on_default_device = true};
  QueryReader reader(table, catalogue, options);
  std::vector<Candidate> candidates;
  std::set<std::string> seen;
  while (table.next()) {
    if (candidates.size() == 100'000) table.fail("there may be up to 100,000 candidates");
    Candidate candidate = candidate_named(table.text(table.column("kernel")));
    candidate.kernel = reader.read_kernel_alone();
    if (candidate.kernel.family == kVendorFamily && candidate.kernel.has_tile())
      table.fail("a tile needs a kernel family: add a kernel column, or pass --kernel");
    if (candidate.label.empty()) candidate.label = candidate.kernel.family;
    candidate.is_default = candidates.empty();
    if (seen.insert(candidate.description()).second) candidates.push_back(std::move(candidate));
  }
  if (candidates.empty()) throw InputError(fmt::format("{} lists no candidates", table.name()));
  return candidates;
}

}  // namespace gemmcast::tune
