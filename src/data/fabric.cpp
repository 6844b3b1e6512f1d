#include "fabric.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "core/text.hpp"
#include "device_facts.hpp"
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

void join_by_nvlink(Fabric& fabric, std::string_view kind, int generation, const Device& device) {
  const std::string own = field_of(device, "link");
  const int sm = device.architecture.sm_version;
  const bool is_own =
      has_own_fabric(device) && (generation == 0 || own == fmt::format("{}{}", kind, generation));
  if (generation > 0) fabric.nvlink_generation = std::min(generation, 5);
  // A card in a slot has a bridge to one neighbour at most.
  const bool is_bridged =
      kind == "nvlink-bridge" || (!has_own_fabric(device) && kind == "nvlink" && generation == 0);
  const double usual_gb_s = is_bridged && sm == 86  ? 56
                            : is_bridged && sm < 80 ? 50
                                                    : kNvlinkGbS.at(fabric.nvlink_generation);
  const auto own_gb_s =
      is_own ? parse_number(field_of(device, "link_gb_s_per_direction")) : std::nullopt;
  fabric.near = {{own_gb_s.value_or(usual_gb_s), 2}, own == "xgmi" ? "XGMI" : "NV", true};
  fabric.island = is_bridged ? 2 : Fabric::kMostGpusPerNode;
  const bool is_unnumbered = is_own && !own.starts_with("nvlink");
  fabric.usual_name = is_bridged      ? "nvlink-bridge"
                      : is_unnumbered ? "nvswitch"
                      : is_own        ? own
                                      : fmt::format("nvlink{}", fabric.nvlink_generation);
}

}  // namespace

Fabric fabric_of(std::string_view name, const Device& device) {
  const int sm = device.architecture.sm_version;
  Fabric fabric{.name = to_lower(trim(name)),
                .nvlink_generation = sm >= 100  ? 5
                                     : sm >= 90 ? 4
                                                : 3,
                .network = {sm >= 90   ? 50.0
                            : sm >= 80 ? 25.0
                                       : 12.5,
                            10}};
  if (fabric.name == "auto" || fabric.name == "none") {
    const bool stands_alone = device.is_cpu() || has_unified_memory(device);
    fabric.name = stands_alone ? "network" : has_own_fabric(device) ? "nvswitch" : "pcie";
  }
  const std::size_t plus = std::min(fabric.name.find('+'), fabric.name.size());
  std::string kind = fabric.name.substr(0, plus);
  const std::string beyond = fabric.name.substr(plus);
  int generation = 0;
  if (kind.size() > 4 && kind.back() >= '1' && kind.back() <= '6') {
    generation = kind.back() - '0';
    kind.pop_back();
  }
  fabric.near = fabric.far = slot_pair("PIX", device, kind == "pcie" ? generation : 0);
  if (kind == "pcie" || kind == "single-root") {
    const bool is_own = fabric.near.link.gb_s == slot_pair("PIX", device, 0).link.gb_s;
    fabric.usual_name = is_own ? "pcie" : fmt::format("pcie{}", generation);
  } else if (kind == "pcie-dual" || kind == "dual-root") {
    fabric.far = slot_pair("SYS", device, 0);
    fabric.usual_name = "pcie-dual";
  } else if (kind == "nvlink" || kind == "nvswitch" || kind == "nvlink-bridge") {
    join_by_nvlink(fabric, kind, generation, device);
  } else if (kind == "network") {
    fabric.node_gpus = 1;
    fabric.usual_name = kind;
  } else {
    refuse_link(name);
  }

  if (beyond == "+ethernet") {
    fabric.network = {2.5 / 8, 50};
    fabric.usual_name += beyond;
  } else if (beyond.starts_with("+network-") && beyond.ends_with("-per-node") &&
             beyond.size() > 18) {
    fabric.node_gpus = parse_count(beyond.substr(9, beyond.size() - 18), "a node's GPUs");
  } else if (!beyond.empty() && beyond != "+pcie" && beyond != "+network") {
    refuse_link(name);
  }
  return fabric;
}

}  // namespace gemmcast
