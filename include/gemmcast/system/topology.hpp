#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/links.hpp"
#include "data/table_reader.hpp"
#include "gemmcast/predictor.hpp"
#include "gemmcast/system/software.hpp"

namespace gemmcast::system {

/// The time of an all-reduce on one machine and number of GPUs.
struct AllReduceCurve {
  double latency_us = 0;
  /// Of the buffer, for large ones.
  double algorithm_gb_s = 1;
  /// Large messages take another protocol, which starts more slowly: this much, half of it at
  /// `switch_bytes`.
  double switch_us = 0;
  double switch_bytes = 1;

  /// For a machine that was measured: sizes in order, with the measured time over the curve's. NCCL
  /// changes its algorithm in steps, which no smooth curve follows.
  std::vector<std::pair<double, double>> corrections{};

  [[nodiscard]] double time_ms(double bytes) const;
};

struct CollectiveTiming {
  double bytes = 0;
  double time_ms = 0;
};

/// Least relative error. Throws InputError when there are not two sizes.
AllReduceCurve fit_all_reduce(std::span<const CollectiveTiming> timings);

/// The GPUs of one node and how they are joined, and the network between such nodes.
class Topology {
 public:
  /// `auto` (the device's own), `pcie`, `pcie-dual`, `nvlink`, `nvswitch` or `network`. A
  /// generation may follow, as in `pcie4`. Throws InputError for another name.
  Topology(std::string_view preset, const Device& device);

  /// Takes the rows of an imported topology, or of an imported all-reduce. Later ones refine
  /// earlier ones.
  void learn_from(TableReader& table);

  [[nodiscard]] const std::string& name() const { return m_name; }
  [[nodiscard]] std::int64_t gpus_per_node() const {
    return static_cast<std::int64_t>(m_links.size());
  }
  /// A preset grows or shrinks. Throws InputError for more GPUs than an imported topology has.
  void set_gpus_per_node(std::int64_t gpus);
  /// Each GPU's share of its node's network.
  void set_network_gb_s(double gb_s) { m_network.gb_s = gb_s; }

  /// GPUs are numbered on through the nodes.
  [[nodiscard]] Link link(std::int64_t from, std::int64_t to) const;
  [[nodiscard]] std::string link_type(std::int64_t from, std::int64_t to) const;

  /// Among `gpus` that lie `stride` apart.
  [[nodiscard]] AllReduceCurve all_reduce(
      std::int64_t gpus, const ServerConstants& constants = built_in_software().server,
      std::int64_t stride = 1) const;

  /// Any collective of nccl-tests, by its name; empty for one that is not known.
  [[nodiscard]] std::optional<double> collective_ms(std::string_view operation, double bytes,
                                                    std::int64_t gpus) const;
  [[nodiscard]] std::optional<double> collective_ms(Predictor& predictor,
                                                    std::string_view operation, double bytes,
                                                    std::int64_t gpus) const;

 private:
  struct Pair {
    Link link{};
    std::string type{};
    bool is_nvlink = false;
    /// Its copies pass through the host's memory.
    bool is_staged = false;
    bool is_measured = false;
  };

  void lay_out(std::size_t gpus);
  void learn_links(TableReader& table);
  void learn_all_reduce(TableReader& table);
  [[nodiscard]] AllReduceCurve within_node(std::int64_t gpus,
                                           const ServerConstants& constants) const;
  [[nodiscard]] const Pair& weakest_in_best_ring(std::size_t gpus) const;

  std::shared_ptr<const Device> m_device;
  std::string m_name, m_preset;
  Pair m_near, m_far;
  /// How many GPUs share near links; 0 for half the node.
  std::size_t m_island = 0;
  bool m_is_imported = false;
  int m_nvlink_generation = 3;
  std::vector<std::vector<Pair>> m_links;
  Link m_network;
  /// By the number of GPUs.
  std::vector<std::pair<std::int64_t, AllReduceCurve>> m_measured;
};

}  // namespace gemmcast::system
