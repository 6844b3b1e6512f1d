#include "constants.hpp"

#include <algorithm>
#include <cmath>

namespace gemmcast::physics {
namespace {

/// How much more of L2 one set of operands may fill than the several that most public loops go
/// over.
constexpr double kOneCopyResidence = 3.5;

double starting_timer_us(const Query& query) {
  const bool is_call = query.regime == Regime::call;
  switch (timer_of(query)) {
    // It sees the whole of a kernel's start and end, which in a loop overlap its neighbours'.
    case Timer::profiler: return query.regime == Regime::cold ? 0 : 1.2;
    // A call takes from about 8 in C++ to 60 for a layer in PyTorch. A flush delays the launch.
    case Timer::events: return is_call ? 12 : query.regime == Regime::cold ? 4.5 : 2.2;
    case Timer::host: return is_call ? 20 : 8;
    case Timer::loop: break;
  }
  return is_call ? 5 : 0;
}

}  // namespace

bool triton_lacks_tensor_cores(const Query& query) {
  const int sm = query.device->architecture.sm_version;
  return sm > 0 && sm < 80 && query.kernel.family == "triton";
}

Engine engine_of(const Query& query) {
  const auto& dtypes = query.device->architecture.tensor_core_dtypes;
  const bool has_tensor_cores =
      std::find(dtypes.begin(), dtypes.end(), query.gemm.dtype) != dtypes.end();
  return has_tensor_cores && !query.kernel.simt_only && !triton_lacks_tensor_cores(query)
             ? Engine::tensor
             : Engine::vector;
}

double sm_width(const Query& query) {
  const Device& device = *query.device;
  if (engine_of(query) == Engine::tensor)
    return device.architecture.tensor_fp16_ops_per_sm_cycle.value_or(1024) / 1024;
  return device.peak_tflops(Dtype::fp32).value() * 1e6 / (device.sm_count * device.boost_mhz) / 128;
}

const std::array<ConstantInfo, learn::kMostConstants>& constant_infos() {
  using enum learn::ConstantKind;
  using C = Constants;
  static constexpr auto kInfos = std::to_array<ConstantInfo>({
      {"launch_us", &C::launch_us, timing_method, 0.3},
      {"quantize_launch_us", &C::quantize_launch_us, kernel, 0.5},
      {"quantize_bandwidth_share", &C::quantize_bandwidth_share, kernel, 0.4},
      {"math_efficiency", &C::math_efficiency, kernel, 0.08},
      {"small_tile_cost", &C::small_tile_cost, kernel, 0.6},
      {"step_cycles", &C::step_cycles, kernel, 0.5},
      {"block_cycles", &C::block_cycles, kernel, 0.5},
      {"sm_bytes_per_cycle", &C::sm_bytes_per_cycle, kernel, 0.3},
      {"l2_bytes_per_cycle", &C::l2_bytes_per_cycle, kernel, 0.3},
      {"store_bytes_per_cycle", &C::store_bytes_per_cycle, kernel, 0.5},
      {"store_burst_cost", &C::store_burst_cost, kernel, 0.8},
      {"store_burst_kept", &C::store_burst_kept, kernel, 1.0, true},
      {"bandwidth_exponent", &C::bandwidth_exponent, scaling_law, 0.2},
      {"beta_cost", &C::beta_cost, kernel, 0.5},
      {"last_wave_cost", &C::last_wave_cost, kernel, 1.0, true},
      {"split_k_us", &C::split_k_us, kernel, 0.4},
      {"most_split_k", &C::most_split_k, kernel, 0.5},
      {"gemv_step_share", &C::gemv_step_share, kernel, 0.7},
      {"default_tile_pull", &C::default_tile_pull, kernel, 1.5, true},
      {"a_column_major_cost", &C::a_column_major_cost, kernel, 0.03},
      {"b_row_major_cost", &C::b_row_major_cost, kernel, 0.03},
      {"misaligned_math_cost", &C::misaligned_math_cost, kernel, 0.7},
      {"misaligned_load_cost", &C::misaligned_load_cost, kernel, 0.7},
      {"misaligned_store_cost", &C::misaligned_store_cost, kernel, 0.7},
      {"exposed_share", &C::exposed_share, kernel, 0.6, true},
      {"miss_stall_cost", &C::miss_stall_cost, kernel, 0.8},
      {"dram_efficiency", &C::dram_efficiency, memory, 0.4, true},
      {"dram_latency_us", &C::dram_latency_us, timing_method, 0.4},
      {"dram_write_cost", &C::dram_write_cost, memory, 0.15},
      {"dram_reread_cost", &C::dram_reread_cost, kernel, 0.4},
      {"l2_panel_share", &C::l2_panel_share, kernel, 0.4},
      {"l2_output_weight", &C::l2_output_weight, timing_method, 0.3},
      {"l2_sharpness", &C::l2_sharpness, memory, 0.5},
      {"l2_resident_share", &C::l2_resident_share, timing_method, 0.6},
      {"math_nj_per_cycle", &C::math_nj_per_cycle, power, 0.15},
      {"padding_energy_share", &C::padding_energy_share, kernel, 0.8, true},
      {"width_exponent", &C::width_exponent, scaling_law, 0.2},
      {"process_exponent", &C::process_exponent, scaling_law, 0.2},
      {"awake_nj_per_cycle", &C::awake_nj_per_cycle, power, 0.25},
      {"l2_pj_per_byte", &C::l2_pj_per_byte, power, 0.4},
      {"dram_pj_per_byte", &C::dram_pj_per_byte, power, 0.3},
      {"limit_overshoot", &C::limit_overshoot, timing_method, 0.5},
      {"limit_response_ms", &C::limit_response_ms, timing_method, 0.6},
      {"timer_us", &C::timer_us, timer, 0.5},
      {"dispatch_us", &C::dispatch_us, habit, 2.0},
      {"boost_share", &C::boost_share, timing_method, 0.8, true},
      // No built-in rows time one kernel at two alignments, so they must not move it far.
      {"narrow_kernel_cost", &C::narrow_kernel_cost, scaling_law, 0.1},
      {"widening_cost", &C::widening_cost, kernel, 0.7},
      {"block_scale_cost", &C::block_scale_cost, kernel, 0.7},
      {"constant_operand_saving", &C::constant_operand_saving, power, 0.3, true},
      {"bf16_saving", &C::bf16_saving, scaling_law, 0.2, true},
      {"leakage_share", &C::leakage_share, scaling_law, 0.1},
      {"time_scale", &C::time_scale, habit, 0.03},
      {"power_scale", &C::power_scale, habit, 0.03},
  });
  return kInfos;
}

Constants starting_constants(const Query& query) {
  const Architecture& chip = query.device->architecture;
  const bool is_tensor = engine_of(query) == Engine::tensor;
  // Triton's plain matmul loads and multiplies in the same warps on any chip.
  const bool is_async = is_tensor && chip.has_async_pipeline && query.kernel.family != "triton";
  // From Volta on a scheduler issues one instruction a cycle, and 128 fp32 lanes per SM can use
  // every one of them. Each load then displaces arithmetic.
  const bool fills_issue_slots = !is_tensor && query.gemm.dtype != Dtype::fp64 &&
                                 chip.warp_size == 32 && !chip.tensor_core_dtypes.empty() &&
                                 sm_width(query) > 1.9;
  Constants constants{
      // The shortest kernels in a graph take about this long.
      .launch_us = 2,
      // A second small kernel.
      .quantize_launch_us = 2.5,
      // It reads twice, to find the scale and to narrow.
      .quantize_bandwidth_share = 0.6,
      // Large GEMMs at a fixed clock come this near the peak.
      .math_efficiency = fills_issue_slots ? 0.82 : 0.97,
      // Asynchronous loads need fewer instructions beside the arithmetic.
      .small_tile_cost = is_async    ? 0.1
                         : is_tensor ? 0.3
                                     : 0.15,
      // A barrier and a load from shared memory; less where warps specialise.
      .step_cycles = is_async    ? 60.0
                     : is_tensor ? 150.0
                                 : 30.0,
      // About two trips to DRAM.
      .block_cycles = 1000,
      // These two are loose bounds, for training to pull in.
      .sm_bytes_per_cycle = 150,
      .l2_bytes_per_cycle = 200,
      // Tensor kernels reorder C through shared memory.
      .store_bytes_per_cycle = is_tensor ? 8.0 : 30.0,
      // Most of the writes overlap other blocks.
      .store_burst_cost = 0.15,
      // Waves drift apart only in part.
      .store_burst_kept = 0.4,
      // Each generation has widened arithmetic more than its loads.
      .bandwidth_exponent = 0.6,
      // Reading C costs what writing it does.
      .beta_cost = 1,
      // Persistent kernels share out the last wave.
      .last_wave_cost = is_async ? 0.3 : 0.75,
      // One more launch.
      .split_k_us = 3,
      // Libraries rarely cut k finer.
      .most_split_k = 32,
      // No gain is assumed.
      .gemv_step_share = 1,
      // Libraries mostly suit the tile to the shape.
      .default_tile_pull = query.gemm.dtype == Dtype::fp64 ? 0.002 : 0.05,
      // No layout is assumed slower.
      .a_column_major_cost = 1,
      .b_row_major_cost = 1,
      // Tensor kernels fall back to narrow loads; others barely notice.
      .misaligned_math_cost = is_tensor ? 0.5 : 0.02,
      .misaligned_load_cost = is_tensor ? 1.0 : 0.1,
      .misaligned_store_cost = is_tensor ? 1.0 : 0.2,
      // Pipelining hides most of it.
      .exposed_share = 0.3,
      // Small, as several stages are in flight.
      .miss_stall_cost = 0.15,
      // What a plain copy reaches.
      .dram_efficiency = 0.87,
      // A trip or two before the stream flows.
      .dram_latency_us = 1,
      // A write counts as a read.
      .dram_write_cost = 1,
      // The ideal order is assumed.
      .dram_reread_cost = 1,
      // The other operand streams through the rest.
      .l2_panel_share = 0.5,
      // C is written once, and not read again.
      .l2_output_weight = 0.2,
      // Partitions, which copy lines, blur the edge.
      .l2_sharpness = chip.l2_partitions > 1 ? 6.0 : 25.0,
      // Most public loops behave as if over six copies.
      .l2_resident_share = chip.l2_partitions > 1 ? 0.2 : 0.18,
      // So that a large GEMM draws about the limit.
      .math_nj_per_cycle = is_tensor ? 2.7 : 2.0,
      // Zeros switch few transistors.
      .padding_energy_share = is_tensor ? 0.3 : 0.7,
      // Wider units share their operands.
      .width_exponent = 0.5,
      // Wires shrink less than logic.
      .process_exponent = is_tensor ? 0.2 : 0.7,
      // Tens of watts for a board whose clock runs.
      .awake_nj_per_cycle = 0.25,
      // A tenth of a trip to HBM.
      .l2_pj_per_byte = 5,
      // GDDR drives longer wires than HBM.
      .dram_pj_per_byte = chip.has_gddr ? 100.0 : 50.0,
      // The limit holds an average, not a peak.
      .limit_overshoot = 0.4,
      // Benchmarks of longer kernels also loop for longer.
      .limit_response_ms = 1,
      .timer_us = starting_timer_us(query),
      // A graph's replay. An eager loop takes several times as long, and a profiler sees none.
      .dispatch_us = timer_of(query) == Timer::profiler ? 0.0 : 1.0,
      // A loaded board runs a little below an idle one's top clock.
      .boost_share = 0.8,
      // CUTLASS's align1 kernels take two to three times as long as its align8 ones.
      .narrow_kernel_cost = 1.5,
      // Each row of the tile shares the conversion, which runs beside the tensor cores.
      .widening_cost = 0.15,
      // The ordinary cores scale each partial sum.
      .block_scale_cost = 0.1,
      // Gregersen et al. measured an A100 at 192 W on constants, against 295 W on random values.
      .constant_operand_saving = 0.5,
      // Its multiplier has half the bits, and the sums and loads are the same.
      .bf16_saving = 0.15,
      // From an A100's published idle power against its clock.
      .leakage_share = 0.5,
      .time_scale = 1,
      .power_scale = 1,
  };
  switch (query.regime) {
    case Regime::burst:
    case Regime::call:
      // Single launches are timed over one copy.
      if (timer_of(query) != Timer::loop) constants.l2_resident_share *= kOneCopyResidence;
      break;
    case Regime::sustained: constants.limit_overshoot = 0.05; break;
    case Regime::cold:
      constants.launch_us = 2.5;
      constants.l2_resident_share = 0.01;
      break;
  }
  // Shared memory serves a quarter of the fp32 lanes, and two barriers take their share.
  if (query.kernel.thread_per_output) constants.math_efficiency = 0.15;
  return constants;
}

}  // namespace gemmcast::physics
