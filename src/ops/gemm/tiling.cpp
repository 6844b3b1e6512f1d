#include "tiling.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace gemmcast::physics {
namespace {

using Edges = std::array<double, 2>;
constexpr auto kTensorTiles = std::to_array<Edges>({{128, 128},
                                                    {256, 128},
                                                    {128, 256},
                                                    {128, 64},
                                                    {64, 128},
                                                    {64, 64},
                                                    {32, 64},
                                                    {16, 128},
                                                    {128, 16},
                                                    {16, 32}});
constexpr auto kVectorTiles = std::to_array<Edges>(
    {{128, 128}, {128, 64}, {64, 128}, {64, 64}, {128, 32}, {32, 128}, {32, 32}, {4, 64}, {64, 4}});
// Padding one row to four would outlast reading the matrix only on fp64 units, which are so few, or
// where the weights are narrow.
constexpr auto kOneLineTiles = std::to_array<Edges>({{1, 128}, {128, 1}});
// The size that the paper finds best for its kernel.
constexpr auto kThreadPerOutputTiles = std::to_array<Edges>({{16, 16}});

constexpr double kVectorAccessBytes = 16;

double sm_rate(const Query& query, Engine engine) {
  const Device& device = *query.device;
  double tflops = peak_tflops(query);
  if (engine == Engine::vector && query.kernel.simt_only) {
    // Packed arithmetic gives the ordinary cores at most this much on narrow types.
    tflops = std::min(tflops, device.vector_fp32_tflops * 4 / element_bytes(query.gemm.dtype));
  }
  if (triton_lacks_tensor_cores(query)) tflops = std::min(tflops, device.vector_fp32_tflops);
  const double rate = tflops * 1e6 / (device.sm_count * device.boost_mhz);
  // Units do a power of two per cycle; some makers quote the peak at less than the boost clock.
  const double power_of_two = std::exp2(std::ceil(std::log2(rate)));
  return rate > 0.9 * power_of_two ? power_of_two : rate;
}

double allowed_share(const Query& query, Engine engine) {
  if (engine == Engine::vector && query.gemm.dtype != Dtype::fp64) return 1;
  const double built_for_bytes = (engine == Engine::tensor ? 2048 : 512) * sm_width(query);
  return std::min(1.0, sm_rate(query, engine) * element_bytes(query.gemm.dtype) / built_for_bytes);
}

/// Rises from 0 for 16-byte accesses by 1 with each halving of their width.
double misalignment(double access_bytes) {
  return access_bytes >= 16 ? 0 : access_bytes >= 8 ? 1 : access_bytes >= 4 ? 1.5 : 3;
}

/// From 0 for 16-byte accesses to 1 for 2-byte ones: what a kernel's own width costs.
double narrowness(double access_bytes) {
  return access_bytes >= 16 ? 0 : access_bytes >= 8 ? 0.1 : access_bytes >= 4 ? 0.45 : 1;
}

/// A tensor kernel that is built for narrower accesses than the matrices allow makes them all the
/// same.
double needless_narrowness(const Query& query, double allowed_bytes) {
  const auto elements = query.kernel.parameter("p_alignment");
  if (!elements || engine_of(query) != Engine::tensor) return 0;
  return std::max(
      0.0, narrowness(*elements * element_bytes(query.gemm.dtype)) - narrowness(allowed_bytes));
}

/// Luo et al. (arXiv 2402.13499) measured `mma` at 63% of Hopper's peak. Later chips are taken to
/// do as much per cycle.
double warp_mma_cost(const Query& query) {
  return query.kernel.uses_warp_mma && engine_of(query) == Engine::tensor
             ? std::max(1.0, sm_width(query) / (0.63 * 4))
             : 1;
}

/// What a multiply-add costs a kernel that reads both operands from shared memory each time.
double plain_kernel_cost(const Tile& tile, const Constants& c) {
  // A row of A is read four at a time where its length allows.
  const double shared_reads = std::fmod(tile.k, 4) == 0 ? 1.25 : 2;
  // Each step fetches an element of each operand, behind the other warps. Rows that do not divide a
  // 128-byte line straddle them.
  const double fetches = c.small_tile_cost * 64 / tile.k * (std::fmod(32, tile.k) == 0 ? 1 : 1.5) /
                         std::max(tile.occupancy.warp_share, 0.1);
  // While a block waits at its barrier, only other blocks can keep the SM busy.
  return (shared_reads + fetches) *
         (1 + c.exposed_share / std::max(1, tile.occupancy.blocks_per_sm));
}

/// Two costs that run side by side, though never perfectly.
double side_by_side(double left, double right) { return std::sqrt(left * left + right * right); }

double threads_of(const Kernel& kernel, double area, double warp) {
  if (kernel.thread_per_output) return area;
  if (const auto warps = kernel.parameter("p_warps")) return warp * std::max(*warps, 1.0);
  if (const auto warps_m = kernel.parameter("p_warps_m")) {
    return warp * std::max(1.0, *warps_m * kernel.parameter("p_warps_n").value_or(1) *
                                    kernel.parameter("p_warps_k").value_or(1));
  }
  return area >= 128 * 128 ? 256 : 128;
}

/// Triton holds the step that is being multiplied in registers, except for Hopper's `wgmma`, which
/// reads shared memory itself.
double smem_buffers(const Query& query, Engine engine, const Tile& tile) {
  const bool uses_wgmma =
      engine == Engine::tensor && query.device->architecture.has_async_pipeline && tile.m >= 64;
  return query.kernel.family == "triton" && !uses_wgmma ? std::max(1.0, tile.stages - 1)
                                                        : tile.stages;
}

Tile make_tile(const Query& query, Engine engine, double m, double n) {
  const Kernel& kernel = query.kernel;
  const Device& device = *query.device;
  const double bytes = element_bytes(query.gemm.dtype);
  const double step_bytes = engine == Engine::tensor ? 64 : 32;
  Tile tile{.m = m, .n = n, .k = kernel.thread_per_output ? m : step_bytes / bytes};
  if (kernel.tile_k) tile.k = *kernel.tile_k;
  const double stage_bytes = (m + n) * tile.k * bytes;
  const double usual_stages = engine == Engine::tensor ? 4 : kernel.thread_per_output ? 1 : 2;
  tile.stages =
      std::clamp(std::floor(device.smem_per_sm_kib * 1000 / stage_bytes), 1.0, usual_stages);
  if (kernel.stages) tile.stages = *kernel.stages;

  const double warp = device.architecture.warp_size;
  const double threads = threads_of(kernel, m * n, warp);
  // An fp32 accumulator for each output, half as much again for operands, and addressing.
  const double registers = std::min(255.0, 32 + 1.5 * m * n / threads);
  tile.block = {threads, registers, stage_bytes * smem_buffers(query, engine, tile)};
  tile.occupancy = occupancy(device, tile.block);
  tile.warp_fill = threads / (std::ceil(threads / warp) * warp);
  return tile;
}

}  // namespace

Tile given_tile(const Query& query) {
  const Kernel& kernel = query.kernel;
  const auto count = [&](std::string_view name) {
    return std::clamp(kernel.parameter(name).value_or(1), 1.0, 16.0);
  };
  Tile tile = make_tile(query, engine_of(query), kernel.tile_m.value() / count("p_sms"),
                        kernel.tile_n.value());
  tile.cluster_m = count("p_cluster_m");
  tile.cluster_n = count("p_cluster_n");
  return tile;
}

Alignment alignment_of(const Gemm& gemm, double most_bytes) {
  const auto access = [&](std::int64_t leading, double bytes) {
    // A single row or column is one unbroken run of memory.
    return leading == 1 ? most_bytes
                        : std::min(most_bytes, static_cast<double>(leading & -leading) * bytes);
  };
  const double bytes = element_bytes(gemm.dtype);
  return {access(gemm.a_is_row_major() ? gemm.k : gemm.m, bytes),
          access(gemm.b_is_row_major() ? gemm.n : gemm.k, bytes),
          access(gemm.n, output_element_bytes(gemm.dtype))};
}

struct Scheduler::Problem {
  double m, n, k, batch;
  double math_cost;
  /// Added to `math_cost` by narrow accesses.
  double misaligned_cost;
  /// Bytes per element, raised by what narrow accesses waste.
  double load_bytes, store_bytes;
  double element_bytes;
  std::optional<int> split_k;
  /// Fewer stages than a library's four hide less of each step's latency.
  double shallowness;
  /// An element of B, over one of A.
  double weight_share;
};

Scheduler::Scheduler(const Query& like, const Constants& constants)
    : m_constants(constants),
      m_engine(engine_of(like)),
      m_thread_per_output(like.kernel.thread_per_output),
      m_sm_count(like.device->sm_count),
      m_sm_operations_per_cycle(sm_rate(like, m_engine)),
      m_allowed_share(allowed_share(like, m_engine)),
      m_bandwidth_scale(
          m_engine == Engine::tensor ? std::pow(sm_width(like), constants.bandwidth_exponent) : 1),
      m_dram_bytes_per_cycle(like.device->memory_gb_s * 1e3 / like.device->boost_mhz),
      m_split_k_cycles(constants.split_k_us * like.device->boost_mhz) {
  Query plain = like;
  plain.kernel = {.thread_per_output = like.kernel.thread_per_output};
  const std::span<const Edges> shapes =
      like.kernel.thread_per_output ? std::span<const Edges>(kThreadPerOutputTiles)
      : m_engine == Engine::tensor  ? std::span<const Edges>(kTensorTiles)
                                    : std::span<const Edges>(kVectorTiles);
  for (const auto& [m, n] : shapes)
    m_library_tiles.push_back(timed(make_tile(plain, m_engine, m, n)));
  const bool widens = m_engine == Engine::vector && like.gemm.has_quantised_weights();
  if (like.gemm.dtype != Dtype::fp64 && !widens) return;
  for (const auto& [m, n] : kOneLineTiles)
    m_library_tiles.push_back(timed(make_tile(plain, m_engine, m, n)));
}

Tile Scheduler::timed(Tile tile) const {
  if (m_thread_per_output) {
    tile.step_math_cycles =
        2 * tile.m * tile.n * tile.k * plain_kernel_cost(tile, m_constants) /
        (m_sm_operations_per_cycle * m_constants.math_efficiency * tile.warp_fill);
    return tile;
  }
  // Loads per operation, over those of a 256x128 tile.
  const double extra_loads = std::max(0.0, 64 / tile.m + 64 / tile.n - 0.75);
  const double efficiency = m_constants.math_efficiency * tile.warp_fill /
                            (1 + m_constants.small_tile_cost * extra_loads * m_allowed_share);
  tile.step_math_cycles = 2 * tile.m * tile.n * tile.k / (m_sm_operations_per_cycle * efficiency);
  return tile;
}

Scheduler::Problem Scheduler::problem_of(const Query& query) const {
  const Gemm& gemm = query.gemm;
  const Constants& c = m_constants;
  const Alignment access = alignment_of(gemm, kVectorAccessBytes);
  // A kernel has one access width, so the worst matrix chooses it for all three.
  const double allowed_bytes = std::min({access.a_bytes, access.b_bytes, access.c_bytes});
  const double worst = misalignment(allowed_bytes);
  const double kernel_cost = 1 + c.narrow_kernel_cost * needless_narrowness(query, allowed_bytes);
  const double operands = (misalignment(access.a_bytes) + misalignment(access.b_bytes)) / 2;
  return {.m = static_cast<double>(gemm.m),
          .n = static_cast<double>(gemm.n),
          .k = static_cast<double>(gemm.k),
          .batch = static_cast<double>(gemm.batch),
          .math_cost =
              (gemm.a_is_row_major() ? 1 : c.a_column_major_cost) *
              (gemm.b_is_row_major() ? c.b_row_major_cost : 1) * warp_mma_cost(query) *
              kernel_cost *
              (gemm.weights == Weights::fp8_block ? 1 + c.block_scale_cost * m_allowed_share : 1),
          .misaligned_cost = c.misaligned_math_cost * worst,
          .load_bytes =
              element_bytes(gemm.dtype) * (1 + c.misaligned_load_cost * operands) * kernel_cost,
          .store_bytes = output_element_bytes(gemm.dtype) *
                         (1 + c.misaligned_store_cost * misalignment(access.c_bytes)) *
                         (gemm.beta != 0 ? 1 + c.beta_cost : 1),
          .element_bytes = element_bytes(gemm.dtype),
          .split_k = query.kernel.has_tile() || query.kernel.thread_per_output
                         ? query.kernel.split_k.value_or(1)
                         : query.kernel.split_k,
          .shallowness = query.kernel.stages && m_engine == Engine::tensor
                             ? 2.0 / std::min(*query.kernel.stages, 8) + 0.5
                             : 1,
          .weight_share = gemm.weight_bytes() / element_bytes(gemm.dtype)};
}

Schedule Scheduler::schedule(const Query& query) const {
  const Problem problem = problem_of(query);
  if (query.kernel.has_tile()) return best_split(problem, timed(given_tile(query)));

  Schedule best = best_split(problem, m_library_tiles.front());
  const double default_cycles = best.cycles;
  for (const Tile& tile : std::span(m_library_tiles).subspan(1)) {
    // A tile cannot beat its arithmetic spread evenly, which rules most out cheaply.
    const double least_work = std::max(problem.m, tile.m) * std::max(problem.n, tile.n) *
                              problem.k * problem.batch * tile.step_math_cycles * problem.math_cost;
    if (least_work >= best.cycles * m_sm_count * tile.m * tile.n * tile.k) continue;
    const Schedule candidate = best_split(problem, tile);
    if (candidate.cycles < best.cycles) best = candidate;
  }
  best.cycles += m_constants.default_tile_pull * (default_cycles - best.cycles);
  return best;
}

Schedule Scheduler::best_split(const Problem& problem, const Tile& tile) const {
  const double tiles = std::ceil(problem.m / (tile.m * tile.cluster_m)) * tile.cluster_m *
                       std::ceil(problem.n / (tile.n * tile.cluster_n)) * tile.cluster_n *
                       problem.batch;
  Schedule whole = cost(problem, tile, tiles, problem.split_k.value_or(1));
  if (problem.split_k || problem.batch > 1 || tiles > 2 * m_sm_count ||
      whole.cycles < m_split_k_cycles)
    return whole;
  // As many slices as fill the SMs, each with a few steps to do.
  const double filling = 2 * tiles <= m_sm_count ? m_sm_count / tiles : 3;
  const double slices =
      std::min(std::floor(std::min(filling, problem.k / (4 * tile.k))), m_constants.most_split_k);
  if (slices < 2) return whole;
  const Schedule split = cost(problem, tile, tiles, slices);
  return split.cycles < whole.cycles ? split : whole;
}

Schedule Scheduler::cost(const Problem& problem, const Tile& tile, double tiles,
                         double split_k) const {
  const Constants& c = m_constants;
  const double blocks = tiles * split_k;
  const double even_share = blocks / m_sm_count;
  // Blocks on the busiest SM. Resident blocks share its units, so it is the SMs that quantise.
  const double waves =
      std::max(1.0, even_share + c.last_wave_cost * (std::ceil(even_share) - even_share));
  // A tile that seems not to fit has been measured all the same, so it runs one at a time.
  const double resident = std::clamp<double>(tile.occupancy.blocks_per_sm, 1.0, waves);
  const double block_steps = std::ceil(problem.k / (split_k * tile.k));
  const double steps = waves * block_steps;

  const double rows = std::min(tile.m, problem.m);
  const double columns = std::min(tile.n, problem.n);
  const double depth = std::min(tile.k, problem.k);
  const double step_elements = (rows + columns * problem.weight_share) * depth;
  // Narrow accesses cost nothing for the padding, which is never loaded.
  const double used_share = rows * columns * depth / (tile.m * tile.n * tile.k);
  const double unshared = (rows / tile.cluster_n + columns / tile.cluster_m) / (rows + columns);
  const double cycles_per_byte =
      (1 / c.sm_bytes_per_cycle + unshared * std::min(even_share, 1.0) / c.l2_bytes_per_cycle) /
      m_bandwidth_scale;

  Schedule result{.tile = tile, .split_k = split_k, .blocks = blocks};
  result.math_cycles =
      steps * tile.step_math_cycles * problem.math_cost *
      (1 + problem.misaligned_cost * used_share) *
      (problem.weight_share < 1
           ? 1 + c.widening_cost * (m_engine == Engine::tensor ? 64 * m_allowed_share : 8) / tile.m
           : 1);
  result.load_cycles = steps * step_elements * problem.load_bytes * cycles_per_byte;
  const double step_cycles = c.step_cycles *
                             (std::min(problem.m, problem.n) == 1 ? c.gemv_step_share : 1) *
                             problem.shallowness;
  const double latency_cycles = steps * step_cycles / resident;
  double overhead_cycles = waves * c.block_cycles / resident;
  if (split_k > 1) {
    // Each slice writes its fp32 sums, and the reduction reads them.
    const double partial_bytes = 8 * split_k * problem.m * problem.n * problem.batch;
    overhead_cycles += m_split_k_cycles + partial_bytes * cycles_per_byte / m_sm_count;
  }
  const double drift = (waves - 1) / 16;
  const double burst_share = c.store_burst_cost * (1 + c.store_burst_kept * drift) / (1 + drift);
  const double store_cycles = rows * columns * problem.store_bytes *
                              (waves / (c.store_bytes_per_cycle * m_bandwidth_scale) +
                               tiles * burst_share / m_dram_bytes_per_cycle);
  result.cycles = side_by_side(result.math_cycles, result.load_cycles + latency_cycles) +
                  overhead_cycles + store_cycles;
  result.waiting_cycles = latency_cycles + overhead_cycles;
  result.l2_bytes = blocks * block_steps * step_elements * problem.element_bytes;
  result.padded_operations = 2 * blocks * block_steps * tile.m * tile.n * tile.k;
  return result;
}

}  // namespace gemmcast::physics
