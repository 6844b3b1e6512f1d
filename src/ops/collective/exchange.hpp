#pragma once

// The physical model of a collective. docs/model.md has the equation.

#include "data/fabric.hpp"
#include "learn/family.hpp"

namespace gemmcast::ops {

struct Exchange {
  enum class Kind : std::uint8_t { all_reduce, all_gather, reduce_scatter, all_to_all, send_recv };

  Kind kind = Kind::all_reduce;
  std::int64_t gpus = 2;
  /// Of the whole buffer on one GPU.
  double bytes = 0;
  Fabric fabric{};

  /// How many of the GPUs share a node.
  [[nodiscard]] std::int64_t local_gpus() const { return std::min(gpus, fabric.node_gpus); }
  [[nodiscard]] double nodes() const;
  /// Engines replace NCCL's all-reduce within a node, and leave it the rest.
  [[nodiscard]] bool is_engines_to_run() const { return kind == Kind::all_reduce && nodes() == 1; }
  /// What each of that many peers sends.
  [[nodiscard]] double sent_bytes(double peers) const;
  /// The link that sets the pace within a node.
  [[nodiscard]] const Fabric::Pair& weakest_pair() const;
};

struct ExchangeConstants {
  double launch_us;
  double peer_exponent;
  double switch_us;
  double switch_bytes;
  double link_share;
  double crowding_exponent;
  double hop_us;
  double network_share;
};

const std::vector<learn::Constant>& exchange_constants();
ExchangeConstants exchange_constants(const Exchange& like, bool is_under_engine,
                                     const learn::ConstantOffsets& offsets);

physics::Estimate estimate_exchange(const Exchange& exchange, const ExchangeConstants& constants);

}  // namespace gemmcast::ops
