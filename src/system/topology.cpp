#include "gemmcast/system/topology.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "all_reduce.hpp"
#include "data/fabric.hpp"
#include "gemmcast/error.hpp"
#include "ops/registry.hpp"
#include "store/model_file.hpp"

namespace gemmcast::system {

constexpr std::int64_t kMostGpusPerNode = Fabric::kMostGpusPerNode;

Topology::Topology(std::string_view preset, const Device& device)
    : m_device(std::make_shared<const Device>(device)) {
  const Fabric fabric = fabric_of(preset, device);
  const auto pair_of = [](const Fabric::Pair& pair) {
    return Pair{pair.link, pair.type, pair.is_nvlink, pair.is_staged};
  };
  m_name = fabric.name;
  m_preset = fabric.usual_name;
  m_near = pair_of(fabric.near);
  m_far = pair_of(fabric.far);
  m_island = static_cast<std::size_t>(fabric.island);
  m_nvlink_generation = fabric.nvlink_generation;
  m_network = fabric.network;
  set_gpus_per_node(fabric.node_gpus);
}

void Topology::lay_out(std::size_t gpus) {
  const std::size_t island = m_island > 0 ? m_island : (gpus + 1) / 2;
  m_links.assign(gpus, std::vector<Pair>(gpus));
  for (std::size_t from = 0; from < gpus; ++from) {
    for (std::size_t to = 0; to < gpus; ++to)
      m_links[from][to] = from / island == to / island ? m_near : m_far;
  }
}

void Topology::set_gpus_per_node(std::int64_t gpus) {
  const std::int64_t most = m_is_imported ? gpus_per_node() : kMostGpusPerNode;
  if (gpus < 1 || gpus > most)
    throw InputError(fmt::format("a node may have from 1 to {} GPUs", most));
  if (!m_is_imported) return lay_out(static_cast<std::size_t>(gpus));
  m_links.resize(static_cast<std::size_t>(gpus));
}

void Topology::learn_from(TableReader& table) {
  try {
    if (table.column("gpu_from") && table.column("gpu_to")) {
      learn_links(table);
    } else if (table.column("bytes") && table.column("runtime_ms") && table.column("gpus")) {
      learn_all_reduce(table);
    } else {
      throw InputError("it holds neither links between GPUs nor timings of an all-reduce");
    }
  } catch (const InputError& error) {
    table.fail(error.what());
  }
  m_name = table.name();
}

void Topology::learn_links(TableReader& table) {
  if (!std::exchange(m_is_imported, true)) m_links.clear();
  const auto gpu = [&](std::string_view name) {
    const double number = table.number(table.column(name)).value_or(-1);
    if (number < 0 || number >= kMostGpusPerNode)
      throw InputError(fmt::format("{} must be from 0 to 255", name));
    return static_cast<std::size_t>(number);
  };
  while (table.next()) {
    const std::size_t gpus = std::max({gpu("gpu_from") + 1, gpu("gpu_to") + 1, m_links.size()});
    m_links.resize(gpus);
    for (auto& row : m_links) row.resize(gpus);
    Pair& pair = m_links[gpu("gpu_from")][gpu("gpu_to")];
    const bool is_measured = table.text(table.column("basis")) != "nominal";
    if (const std::string_view type = table.text(table.column("link")); !type.empty())
      pair.type = type;
    const std::optional<double> gb_s = table.positive(table.column("bandwidth_gb_s"));
    if (gb_s && (is_measured || !pair.is_measured)) {
      pair.link = {*gb_s, table.number(table.column("latency_us"))
                              .value_or(pair.link.latency_us > 0 ? pair.link.latency_us : 2)};
      pair.is_measured = is_measured;
    }
    pair.is_nvlink = pair.type.empty() ? pair.link.gb_s > 70 : pair.type.starts_with("NV");
    pair.is_staged = !pair.is_nvlink && m_far.is_staged;
  }
  if (m_links.size() < 2) throw InputError("it holds no link between two GPUs");
  for (std::size_t from = 0; from < m_links.size(); ++from) {
    for (std::size_t to = 0; to < m_links.size(); ++to) {
      if (m_links[from][to].link.gb_s == 0) m_links[from][to] = m_links[to][from];
      if (from != to && m_links[from][to].link.gb_s == 0)
        throw InputError(fmt::format("it gives no rate between GPUs {} and {}", from, to));
    }
  }
}

void Topology::learn_all_reduce(TableReader& table) {
  std::map<std::int64_t, std::vector<CollectiveTiming>> by_count;
  while (table.next()) {
    const std::string_view operation = table.text(table.column("op"));
    const auto gpus = table.count(table.column("gpus"));
    const auto bytes = table.number(table.column("bytes"));
    const auto time_ms = table.positive(table.column("runtime_ms"));
    if ((operation == "all_reduce" || !table.column("op")) && gpus > 1 && bytes > 0.0 && time_ms)
      by_count[*gpus].push_back({*bytes, *time_ms});
  }
  if (by_count.empty()) throw InputError("it holds no timing of an all-reduce on two or more GPUs");
  for (const auto& [gpus, timings] : by_count)
    m_measured.emplace_back(gpus, fit_all_reduce(timings));
}

Link Topology::link(std::int64_t from, std::int64_t to) const {
  const std::int64_t node = gpus_per_node();
  return from / node == to / node
             ? m_links[static_cast<std::size_t>(from % node)][static_cast<std::size_t>(to % node)]
                   .link
             : m_network;
}

std::string Topology::link_type(std::int64_t from, std::int64_t to) const {
  const std::int64_t node = gpus_per_node();
  return from / node == to / node
             ? m_links[static_cast<std::size_t>(from % node)][static_cast<std::size_t>(to % node)]
                   .type
             : "NET";
}

const Topology::Pair& Topology::weakest_in_best_ring(std::size_t gpus) const {
  std::vector<std::size_t> ring(gpus);
  std::iota(ring.begin(), ring.end(), 0);
  const Pair* best = nullptr;
  // A preset is laid out in its best order. Of an imported one, every order of up to eight is
  // tried.
  do {
    const Pair* weakest = &m_links[ring.back()][ring.front()];
    for (std::size_t at = 1; at < gpus; ++at) {
      if (m_links[ring[at - 1]][ring[at]].link.gb_s < weakest->link.gb_s)
        weakest = &m_links[ring[at - 1]][ring[at]];
    }
    if (best == nullptr || weakest->link.gb_s > best->link.gb_s) best = weakest;
  } while (m_is_imported && gpus <= 8 && std::next_permutation(ring.begin() + 1, ring.end()));
  return *best;
}

AllReduceCurve Topology::within_node(std::int64_t gpus, const ServerConstants& constants) const {
  const auto count = static_cast<double>(gpus);
  const Pair& weakest = weakest_in_best_ring(static_cast<std::size_t>(gpus));
  if (weakest.is_nvlink) {
    // Behind a switch, a pair has all of a GPU's links. In a mesh, several rings share them out.
    double own_gb_s = 0;
    bool is_mesh = false;
    for (std::size_t to = 1; to < static_cast<std::size_t>(gpus); ++to) {
      own_gb_s += m_links[0][to].is_nvlink ? m_links[0][to].link.gb_s : 0;
      is_mesh = is_mesh || std::abs(m_links[0][to].link.gb_s / weakest.link.gb_s - 1) > 0.3;
    }
    const double rated_gb_s =
        (is_mesh ? own_gb_s : weakest.link.gb_s) / (weakest.is_measured ? 0.9 : 1);
    return usual_all_reduce(fmt::format("nvlink{}", std::max(3, m_nvlink_generation)), count,
                            rated_gb_s);
  }
  if (!weakest.is_staged) return usual_all_reduce("pcie", count, weakest.link.gb_s);
  const double pair_gb_s = weakest.is_measured ? weakest.link.gb_s : constants.staged_gb_s;
  return usual_all_reduce("pcie", count, pair_gb_s * std::pow(2 / count, constants.staged_decay));
}

AllReduceCurve Topology::all_reduce(std::int64_t gpus, const ServerConstants& constants,
                                    std::int64_t stride) const {
  if (gpus < 2) return {0, HUGE_VAL};
  const std::int64_t local = std::clamp<std::int64_t>(gpus_per_node() / stride, 1, gpus);
  const auto measured_near = [&](std::int64_t count) -> std::optional<AllReduceCurve> {
    const std::pair<std::int64_t, AllReduceCurve>* nearest = nullptr;
    for (const auto& entry : m_measured) {
      const bool is_alike =
          entry.first == count || (entry.first > gpus_per_node()) == (count > gpus_per_node());
      if (is_alike &&
          (nearest == nullptr || std::abs(entry.first - count) <= std::abs(nearest->first - count)))
        nearest = &entry;
    }
    if (nearest == nullptr) return std::nullopt;
    return for_other_count(nearest->second, static_cast<double>(nearest->first),
                           static_cast<double>(count));
  };
  if (const auto measured = stride == 1 ? measured_near(gpus) : std::nullopt) return *measured;
  AllReduceCurve curve{0, HUGE_VAL};
  if (local > 1) curve = measured_near(local).value_or(within_node(local, constants));
  if (local == gpus) return curve;

  // Across nodes, each GPU carries its part over its own share of the network, in a tree, and half
  // of the quicker stage hides behind the slower.
  const double nodes = std::ceil(static_cast<double>(gpus) / static_cast<double>(local));
  const double across = ring_traffic(nodes) / (0.9 * m_network.gb_s * static_cast<double>(local));
  const double within = 1 / curve.algorithm_gb_s;
  curve.corrections.clear();
  curve.latency_us += 2 * std::ceil(std::log2(nodes)) * m_network.latency_us;
  curve.algorithm_gb_s = 1 / (std::max(across, within) + 0.5 * std::min(across, within));
  return curve;
}

std::optional<double> Topology::collective_ms(std::string_view operation, double bytes,
                                              std::int64_t gpus) const {
  Predictor predictor(built_in_model());
  return collective_ms(predictor, operation, bytes, gpus);
}

std::optional<double> Topology::collective_ms(Predictor& predictor, std::string_view operation,
                                              double bytes, std::int64_t gpus) const {
  if (gpus < 2) return std::nullopt;
  const AllReduceCurve curve = all_reduce(gpus);
  if (operation == "broadcast" || operation == "reduce")
    return curve.time_ms(bytes / ring_traffic(static_cast<double>(gpus)));
  const auto on_preset_ms = [&](std::string_view name) -> std::optional<double> {
    Query query{.device = m_device};
    query.operation = ops::read_operation({{"op", std::string(name)},
                                           {"gpus", std::to_string(gpus)},
                                           {"bytes", fmt::format("{:.0f}", bytes)},
                                           {"link", m_preset},
                                           {"node_gpus", std::to_string(gpus_per_node())}},
                                          query);
    return query.operation ? std::optional(predictor.predict(query).runtime_ms) : std::nullopt;
  };
  const std::optional<double> preset_ms = on_preset_ms(operation);
  const bool is_preset = !m_is_imported && m_measured.empty() &&
                         m_network.gb_s == fabric_of(m_preset, *m_device).network.gb_s;
  if (!preset_ms || is_preset) return preset_ms;
  // What is known of this machine sets the level, and the model the ratio between collectives.
  return *preset_ms * curve.time_ms(bytes) / on_preset_ms("all_reduce").value();
}

}  // namespace gemmcast::system
