#pragma once

#include <vector>

#include "constants.hpp"
#include "gemmcast/prediction.hpp"
#include "gemmcast/query.hpp"
#include "occupancy.hpp"

namespace gemmcast::physics {

/// The tile of a query that has one, with the usual depth and stages where it gives none.
/// Of a tile that two SMs share, it is the half of one.
Tile given_tile(const Query& query);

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
