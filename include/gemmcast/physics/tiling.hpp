#pragma once

#include <vector>

#include "gemmcast/core/query.hpp"
#include "gemmcast/physics/constants.hpp"
#include "gemmcast/physics/occupancy.hpp"

namespace gemmcast::physics {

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

/// The tile of a query that has one, with the usual depth and stages where it gives none.
/// Of a tile that two SMs share, it is the half of one.
Tile given_tile(const Query& query);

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

/// The widest aligned access, up to `most_bytes`, that rows or columns of each matrix allow.
struct Alignment {
  double a_bytes = 0;
  double b_bytes = 0;
  double c_bytes = 0;
};
Alignment alignment_of(const Gemm& gemm, double most_bytes);

/// Schedules GEMMs for one device, dtype and kind of kernel.
class Scheduler {
 public:
  Scheduler(const Query& like, const Constants& constants);

  /// Uses the kernel's tile and split, or else the quickest of those that libraries carry.
  [[nodiscard]] Schedule schedule(const Query& query) const;

 private:
  struct Problem;

  [[nodiscard]] Tile timed(Tile tile) const;
  [[nodiscard]] Problem problem_of(const Query& query) const;
  [[nodiscard]] Schedule best_split(const Problem& problem, const Tile& tile) const;
  [[nodiscard]] Schedule cost(const Problem& problem, const Tile& tile, double tiles,
                              double split_k) const;

  Constants m_constants;
  Engine m_engine;
  bool m_thread_per_output;
  double m_sm_count;
  double m_sm_operations_per_cycle;
  /// Of the rate that the units are built for, the share that this device allows.
  double m_allowed_share;
  double m_bandwidth_scale;
  double m_dram_bytes_per_cycle;
  double m_split_k_cycles;
  /// The default tile is first.
  std::vector<Tile> m_library_tiles;
};

}  // namespace gemmcast::physics
