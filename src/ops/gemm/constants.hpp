#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "gemmcast/query.hpp"
#include "learn/constants.hpp"

namespace gemmcast::physics {

/// The units that do a GEMM's arithmetic.
enum class Engine : std::uint8_t { vector, tensor };

Engine engine_of(const Query& query);

/// Since its pull request 5066, Triton multiplies on the ordinary cores, in fp32, below sm_80.
bool triton_lacks_tensor_cores(const Query& query);

/// Operand bytes that an SM's units are built to consume per cycle, over those of a V100's:
/// 1024 fp16 or 128 fp32 operations.
double sm_width(const Query& query);

/// What a specification sheet does not say. Each has a starting value, which training refines.
struct Constants {
  double launch_us;
  double quantize_launch_us;
  double quantize_bandwidth_share;

  double math_efficiency;  ///< Of the largest tile, in its main loop.
  double small_tile_cost;  ///< How fast efficiency falls as a tile's edge grows against its area.
  double step_cycles;      ///< Latency of one step along k, for a block alone on its SM.
  double block_cycles;     ///< Filling and draining a block's pipeline.
  double sm_bytes_per_cycle;     ///< What one SM can pull from L2.
  double l2_bytes_per_cycle;     ///< What L2 can give each SM while all pull.
  double store_bytes_per_cycle;  ///< What one SM can write of C.
  double store_burst_cost;  ///< A wave writes C all at once: the share of its DRAM time that shows.
  double store_burst_kept;  ///< How much of that is left once many waves have drifted apart.
  double bandwidth_exponent;  ///< How the three rates per cycle grow with the width of the SM.
  double beta_cost;           ///< Extra epilogue time to read C.
  double last_wave_cost;      ///< 1 when a part-filled wave costs as much as a full one.
  double split_k_us;          ///< Starting the reduction.
  double most_split_k;
  double gemv_step_share;    ///< Libraries have kernels of their own for one row or column: their
                             ///< latency.
  double default_tile_pull;  ///< 1 when the library keeps to 128x128 whatever the shape.
  double a_column_major_cost;
  double b_row_major_cost;
  double misaligned_math_cost;
  double misaligned_load_cost;
  double misaligned_store_cost;
  double exposed_share;    ///< Of the shorter of memory time and core time, what is not hidden.
  double miss_stall_cost;  ///< Core time lost to DRAM latency when few blocks are there to hide it.

  double dram_efficiency;
  double dram_latency_us;
  double dram_write_cost;
  double dram_reread_cost;   ///< Re-reads of operands that overflow L2, against an ideal order.
  double l2_panel_share;     ///< Of L2, what the re-used operand may fill before re-reads begin.
  double l2_output_weight;   ///< How much C counts toward filling L2, against A and B.
  double l2_sharpness;       ///< How suddenly hits turn to misses as L2 overflows.
  double l2_resident_share;  ///< Of L2, what operands may fill and still be there on the next run.

  double math_nj_per_cycle;     ///< One SM of the reference width and process, at top voltage.
  double padding_energy_share;  ///< What an operation on padding draws, against a real one.
  double width_exponent;        ///< How that grows with the operations an SM does per cycle.
  double process_exponent;      ///< How it grows with the process node.
  double awake_nj_per_cycle;    ///< One SM, clocked but not computing.
  double l2_pj_per_byte;
  double dram_pj_per_byte;
  double limit_overshoot;    ///< How far a short run can pass the limit before the clock falls.
  double limit_response_ms;  ///< The kernel time at which half of that overshoot is gone.

  double timer_us;                 ///< What the timer, and a call's dispatch, add to the launch.
  double dispatch_us;              ///< The host's time for a launch, which a loop cannot outrun.
  double boost_share;              ///< Of the headroom above the nominal clock, what a GEMM gets.
  double narrow_kernel_cost;       ///< For a kernel built for 2-byte accesses, on aligned operands.
  double widening_cost;            ///< Converting narrow weights, against the arithmetic on them.
  double block_scale_cost;         ///< Rescaling the sums after each block along k.
  double constant_operand_saving;  ///< The share of the energy that only changing bits draw.
  double bf16_saving;              ///< What its shorter significand saves of fp16's energy.
  double leakage_share;            ///< What the top voltage adds to the idle power.

  double time_scale;   ///< A lab's times over a typical lab's, beyond what the others explain.
  double power_scale;  ///< What its meter reads, over what is drawn.
};

using ConstantInfo = learn::NamedConstant<Constants>;
const std::array<ConstantInfo, learn::kMostConstants>& constant_infos();

/// Round numbers that give a sensible answer with no measurements at all.
Constants starting_constants(const Query& query);

}  // namespace gemmcast::physics
