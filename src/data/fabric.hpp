#pragma once

#include <string>

#include "links.hpp"

namespace gemmcast {

/// What the name of a link stands for on one device.
struct Fabric {
  static constexpr std::int64_t kMostGpusPerNode = 256;

  struct Pair {
    Link link{};
    /// As `nvidia-smi topo -m` has it.
    std::string type{};
    bool is_nvlink = false;
    /// Its copies pass through the host's memory.
    bool is_staged = false;
  };

  /// As it was given, or what `auto` stands for.
  std::string name{};
  /// The same for all spellings, and with its generation.
  std::string usual_name{};
  /// Within an island of GPUs, and between a node's islands.
  Pair near{}, far{};
  /// GPUs in an island; 0 for half the node.
  std::int64_t island = 0;
  int nvlink_generation = 3;
  std::int64_t node_gpus = 8;
  /// Each GPU's share.
  Link network{};

  [[nodiscard]] std::int64_t island_of(std::int64_t gpus) const {
    return island > 0 ? island : (gpus + 1) / 2;
  }
};

/// `auto`, `pcie`, `pcie-dual`, `nvlink`, `nvlink-bridge`, `nvswitch` or `network`. A generation
/// may follow, as in `pcie4`, and then `+ethernet` or `+network-N-per-node`. Throws InputError for
/// another name.
Fabric fabric_of(std::string_view name, const Device& device);

}  // namespace gemmcast
