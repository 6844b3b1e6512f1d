#pragma once

#include <string>
#include <vector>

#include "links.hpp"

namespace gemmcast {

class TableReader;

/// How a cluster's GPUs are joined: within a node, and between nodes.
class Fabric {
 public:
  static constexpr std::int64_t kMostGpusPerNode = 256;
  /// A rack on one switch is one node to its collectives, and trays of so many GPUs to a launcher.
  static constexpr std::int64_t kTrayGpus = 4;

  struct Pair {
    Link link{};
    /// As `nvidia-smi topo -m` has it.
    std::string type{};
    bool is_nvlink = false;
    /// Its copies pass through the host's memory.
    bool is_staged = false;
    bool is_measured = false;
  };

  /// `auto`, `pcie`, `pcie-dual`, `nvlink`, `nvlink-bridge`, `nvswitch` or `network`. A generation
  /// may follow, as in `pcie4`, and then `+ethernet` or `+network-N-per-node`. Throws InputError
  /// for another name.
  Fabric(std::string_view preset, const Device& device);

  /// Takes the rows of an imported topology. Later ones refine earlier ones.
  void import_links(TableReader& table, const Device& device);
  /// Both are of one node. Throws InputError for more GPUs than an imported topology has.
  void set_nodes(std::optional<std::int64_t> gpus, std::optional<double> network_gbps);

  void rename(std::string name) { m_name = std::move(name); }
  /// Why a rack stays one node, though the user gave a tray's GPUs.
  [[nodiscard]] std::string rack_note() const;

  /// As it was given, what `auto` stands for, or an imported file's.
  [[nodiscard]] const std::string& name() const { return m_name; }
  /// The same for all spellings, and with its generation.
  [[nodiscard]] const std::string& usual_name() const { return m_usual_name; }
  [[nodiscard]] std::int64_t gpus_per_node() const { return m_gpus_per_node; }
  /// Of one operating system.
  [[nodiscard]] std::int64_t gpus_per_host() const {
    return m_is_rack ? kTrayGpus : m_gpus_per_node;
  }
  /// Each GPU's share.
  [[nodiscard]] const Link& network() const { return m_network; }

  /// GPUs are numbered on through the nodes.
  [[nodiscard]] Pair between(std::int64_t from, std::int64_t to) const;
  /// What sets the pace of a ring through a node's first GPUs.
  [[nodiscard]] Pair slowest_among(std::int64_t gpus) const;

 private:
  void join_by_nvlink(std::string_view kind, int generation, const Device& device);
  [[nodiscard]] Pair slowest_in_best_ring(std::size_t gpus) const;

  std::string m_name, m_usual_name;
  /// Within an island of GPUs, and between a node's islands.
  Pair m_near, m_far;
  /// GPUs in an island; 0 for half the node.
  std::int64_t m_island = 0;
  std::int64_t m_gpus_per_node = 8;
  bool m_is_rack = false;
  Link m_network;
  /// In place of the islands: every pair, and the slowest for each number of GPUs.
  std::vector<std::vector<Pair>> m_imported;
  std::vector<Pair> m_imported_rings;
};

}  // namespace gemmcast
