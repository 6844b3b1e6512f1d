#include "fabric.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "core/text.hpp"
#include "data/device_facts.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

// By generation, for one GPU in one direction.
constexpr std::array kNvlinkGbS{0.0, 80.0, 150.0, 300.0, 450.0, 900.0};

std::string field_of(const Device& device, std::string_view name) {
  const auto found = device.fields.find(name);
  return found == device.fields.end() ? "" : found->second;
}

bool has_own_fabric(const Device& device) {
  const std::string own = field_of(device, "link");
  return own.starts_with("nvlink") || own == "xgmi";
}

[[noreturn]] void refuse_link(std::string_view name) {
  throw InputError(
      fmt::format("unknown link {}: use pcie, pcie-dual, nvlink, nvswitch or network, or a file "
                  "of nvidia-smi topo -m, p2pBandwidthLatencyTest or nccl-tests",
                  quote(name)));
}

/// `generation` is 0 for the device's own.
Fabric::Pair slot_pair(const char* type, const Device& device, int generation) {
  const Link link = nominal_link(type, &device).value();
  const double share = generation > 0 ? std::exp2(generation + 1) / pcie_gb_s(&device) : 1;
  const bool is_staged = !has_peer_access(device);
  return {{link.gb_s * share, is_staged ? 15 : link.latency_us}, type, false, is_staged};
}

}  // namespace

void Fabric::join_by_nvlink(std::string_view kind, int generation, const Device& device) {
  const std::string own = field_of(device, "link");
  const int sm = device.architecture.sm_version;
  const bool is_own =
      has_own_fabric(device) && (generation == 0 || own == fmt::format("{}{}", kind, generation));
  // A card in a slot has a bridge to one neighbour at most.
  const bool is_bridged =
      kind == "nvlink-bridge" || (!has_own_fabric(device) && kind == "nvlink" && generation == 0);
  generation = generation > 0 ? std::min(generation, 5) : sm >= 100 ? 5 : sm >= 90 ? 4 : 3;
  const double usual_gb_s = is_bridged && sm == 86  ? 56
                            : is_bridged && sm < 80 ? 50
                                                    : kNvlinkGbS.at(generation);
  const auto own_gb_s =
      is_own ? parse_number(field_of(device, "link_gb_s_per_direction")) : std::nullopt;
  m_near = {{own_gb_s.value_or(usual_gb_s), 2}, own == "xgmi" ? "XGMI" : "NV", true};
  m_island = is_bridged ? 2 : kMostGpusPerNode;
  const bool is_unnumbered = is_own && !own.starts_with("nvlink");
  m_usual_name = is_bridged      ? "nvlink-bridge"
                 : is_unnumbered ? "nvswitch"
                 : is_own        ? own
                                 : fmt::format("nvlink{}", generation);
  m_is_rack = is_own && !is_bridged && device.fields.contains("link_domain");
  if (m_is_rack) m_gpus_per_node = parse_count(field_of(device, "link_domain"), "link_domain");
}

Fabric::Fabric(std::string_view preset, const Device& device) : m_name(to_lower(trim(preset))) {
  const int sm = device.architecture.sm_version;
  m_network = {sm >= 90 ? 50.0 : sm >= 80 ? 25.0 : 12.5, 10};
  if (m_name == "auto" || m_name == "none") {
    const bool stands_alone = device.is_cpu() || has_unified_memory(device);
    m_name = stands_alone ? "network" : has_own_fabric(device) ? "nvswitch" : "pcie";
  }
  const std::size_t plus = std::min(m_name.find('+'), m_name.size());
  std::string kind = m_name.substr(0, plus);
  const std::string beyond = m_name.substr(plus);
  int generation = 0;
  if (kind.size() > 4 && kind.back() >= '1' && kind.back() <= '6') {
    generation = kind.back() - '0';
    kind.pop_back();
  }
  m_near = m_far = slot_pair("PIX", device, kind == "pcie" ? generation : 0);
  if (kind == "pcie" || kind == "single-root") {
    const bool is_own = m_near.link.gb_s == slot_pair("PIX", device, 0).link.gb_s;
    m_usual_name = is_own ? "pcie" : fmt::format("pcie{}", generation);
  } else if (kind == "pcie-dual" || kind == "dual-root") {
    m_far = slot_pair("SYS", device, 0);
    m_usual_name = "pcie-dual";
  } else if (kind == "nvlink" || kind == "nvswitch" || kind == "nvlink-bridge") {
    join_by_nvlink(kind, generation, device);
  } else if (kind == "network") {
    m_gpus_per_node = 1;
    m_usual_name = kind;
  } else {
    refuse_link(preset);
  }

  if (beyond == "+ethernet") {
    m_network = {2.5 / 8, 50};
    m_usual_name += beyond;
  } else if (beyond.starts_with("+network-") && beyond.ends_with("-per-node") &&
             beyond.size() > 18) {
    m_is_rack = false;
    set_nodes(parse_count(beyond.substr(9, beyond.size() - 18), "a node's GPUs"), {});
  } else if (!beyond.empty() && beyond != "+pcie" && beyond != "+network") {
    refuse_link(preset);
  }
}

void Fabric::set_nodes(std::optional<std::int64_t> gpus, std::optional<double> network_gbps) {
  const std::int64_t most = m_imported.empty() ? kMostGpusPerNode : std::ssize(m_imported);
  const std::int64_t stated = gpus.value_or(m_gpus_per_node);
  if (stated < 1 || stated > most)
    throw InputError(fmt::format("a node may have from 1 to {} GPUs", most));
  // Launchers and nccl-tests count a rack's trays as nodes, but NVLink joins those too.
  m_is_rack = m_is_rack && (stated == kTrayGpus || stated == m_gpus_per_node);
  if (!m_is_rack) m_gpus_per_node = stated;
  if (network_gbps) m_network.gb_s = *network_gbps / 8 / static_cast<double>(stated);
}

std::string Fabric::rack_note() const {
  return fmt::format(
      "NVLink joins this device's trays of {0} GPUs, so gpus_per_node stays its rack's {1}. For "
      "nodes that only a network joins, use --link nvswitch+network-{0}-per-node",
      kTrayGpus, m_gpus_per_node);
}

Fabric::Pair Fabric::between(std::int64_t from, std::int64_t to) const {
  if (from / m_gpus_per_node != to / m_gpus_per_node) return {m_network, "NET"};
  from %= m_gpus_per_node;
  to %= m_gpus_per_node;
  if (!m_imported.empty())
    return m_imported[static_cast<std::size_t>(from)][static_cast<std::size_t>(to)];
  const std::int64_t island = m_island > 0 ? m_island : (m_gpus_per_node + 1) / 2;
  return from / island == to / island ? m_near : m_far;
}

Fabric::Pair Fabric::slowest_among(std::int64_t gpus) const {
  return m_imported.empty() ? between(0, gpus - 1)
                            : m_imported_rings[static_cast<std::size_t>(gpus - 1)];
}

}  // namespace gemmcast
