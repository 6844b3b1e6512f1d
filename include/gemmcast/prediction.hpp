#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gemmcast {

/// How well founded a prediction is.
enum class Basis : std::uint8_t {
  calibrated,     ///< Rows like this one were measured on this device.
  extrapolated,   ///< This device, outside what was measured.
  specification,  ///< No such rows of this device.
};

/// What the time is mostly spent on.
enum class Bound : std::uint8_t {
  launch,   ///< Starting the kernel.
  latency,  ///< Waiting: too few blocks to fill the device.
  memory,   ///< DRAM bandwidth.
  l2,       ///< Moving operands from L2 into the SMs.
  compute,  ///< Arithmetic.
  power,    ///< Arithmetic, at a clock that the power limit holds down.
  link,     ///< Moving data between GPUs.
};

/// A 90% interval.
struct Interval {
  double low = 0;
  double high = 0;

  [[nodiscard]] bool contains(double value) const { return low <= value && value <= high; }
};

/// What a model cannot give is empty. That is much for the paper preset, and
/// power and energy for a CPU whose power was never measured.
struct Prediction {
  double runtime_ms = 0;
  /// Both 0 for an operation that does no arithmetic.
  double tflops = 0;
  double peak_share = 0;
  std::optional<double> power_w{};
  std::optional<double> energy_j{};
  std::optional<Interval> runtime_interval_ms{};
  std::optional<Interval> power_interval_w{};
  std::optional<Interval> energy_interval_j{};
  std::optional<Bound> bound{};
  Basis basis = Basis::specification;
  Basis power_basis = Basis::specification;
};

/// A power limit or a clock, against the one that was asked about.
struct Tradeoff {
  double time_ratio = 1, energy_ratio = 1;
  /// With the model's error in such savings.
  double most_energy_ratio = 1;
  // Of those that surely save energy, or else the one that was asked about.
  bool is_least_energy = false;
  /// The same, within the slowdown that is allowed.
  bool is_best = false;
};

inline std::string_view to_string(Basis basis) {
  static constexpr std::array<std::string_view, 3> kNames{"calibrated", "extrapolated",
                                                          "specification"};
  return kNames[static_cast<std::size_t>(basis)];
}

inline std::string_view to_string(Bound bound) {
  static constexpr std::array<std::string_view, 7> kNames{"launch",  "latency", "memory", "l2",
                                                          "compute", "power",   "link"};
  return kNames[static_cast<std::size_t>(bound)];
}

namespace physics {

/// What one thread block needs.
struct BlockResources {
  double threads = 0;
  double registers_per_thread = 0;
  double smem_bytes = 0;
};

enum class OccupancyLimiter : std::uint8_t { blocks, threads, registers, shared_memory };

struct Occupancy {
  /// 0 when the block does not fit.
  int blocks_per_sm = 0;
  /// Resident warps over the most that an SM can hold.
  double warp_share = 0;
  OccupancyLimiter limiter = OccupancyLimiter::blocks;
};

/// A thread block's tile, with what follows from it on one device.
struct Tile {
  double m = 0;
  double n = 0;
  double k = 0;
  double stages = 0;
  Occupancy occupancy{};
  /// Of the lanes in the block's warps, the share that hold a thread.
  double warp_fill = 1;
  /// Arithmetic for one step along k. A Scheduler sets it.
  double step_math_cycles = 0;
  /// The registers are an estimate, as the compiler settles them.
  BlockResources block{};
  /// The blocks along m and n that are launched together, and read their operands from L2 once.
  double cluster_m = 1;
  double cluster_n = 1;
};

/// How a GEMM is laid over the SMs, and what that costs in core cycles.
struct Schedule {
  Tile tile{};
  double split_k = 1;
  double blocks = 0;
  /// On the busiest SM.
  double cycles = 0;
  // The parts of `cycles`, before they overlap.
  double math_cycles = 0;
  double load_cycles = 0;
  double waiting_cycles = 0;
  double l2_bytes = 0;
  /// With the zeros that fill part-used tiles.
  double padded_operations = 0;
};

/// The physical model's answer, with its working.
struct Estimate {
  double runtime_ms = 0;
  double power_w = 0;
  /// The clock that the power limit leaves.
  double clock_mhz = 0;
  /// What the kernel would draw if there were no limit.
  double unlimited_power_w = 0;
  double launch_ms = 0;
  double core_ms = 0;
  double dram_ms = 0;
  double dram_bytes = 0;
  Schedule schedule{};
  Bound bound = Bound::launch;
  /// Of the runtime, what the timer and the wait for the host add.
  double overhead_ms = 0;
};

}  // namespace physics

/// A prediction with its working.
struct Explanation {
  Prediction prediction{};
  physics::Estimate estimate{};
  /// The factors by which the trees changed the physical estimate.
  double runtime_correction = 1;
  double power_correction = 1;
};

}  // namespace gemmcast
