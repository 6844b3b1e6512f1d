#pragma once

// The physical model of a collective. docs/model.md has the equation.

#include "collective.hpp"

namespace gemmcast::ops::collective {

/// A collective on the links that its GPUs have.
struct Route : Shape {
  /// Of a node's GPUs, those that are as far apart as the collective's.
  std::int64_t node_gpus = 8;
  /// What sets the pace within a node, and its quickest link.
  Fabric::Pair pair{};
  double quickest_gb_s = 0;
  /// Each GPU's share.
  Link network{};

  /// How many of the GPUs share a node.
  [[nodiscard]] std::int64_t local_gpus() const { return std::min(gpus, node_gpus); }
  [[nodiscard]] double nodes() const;
  /// Engines replace NCCL's all-reduce among a few GPUs that can read one another's memory.
  [[nodiscard]] bool is_engines_to_run() const {
    return kind == Kind::all_reduce && gpus <= std::min<std::int64_t>(node_gpus, 8) &&
           !pair.is_staged;
  }
  /// What each of that many peers sends.
  [[nodiscard]] double sent_bytes(double peers) const;
};

struct Constants {
  double launch_us;
  double peer_exponent;
  double switch_us;
  double switch_bytes;
  double link_share;
  double crowding_exponent;
  double hop_us;
  double network_share;
};

const std::vector<learn::Constant>& constant_list();
Constants constants_for(const Route& like, bool is_under_engine,
                        const learn::ConstantOffsets& offsets);

physics::Estimate estimate_of(const Route& route, const Constants& constants);

}  // namespace gemmcast::ops::collective
