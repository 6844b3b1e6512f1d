#include "links.hpp"

#include "core/text.hpp"

namespace gemmcast {

double pcie_gb_s(const Device* device) {
  if (device == nullptr) return 32;
  const auto link = device->fields.find("link");
  const auto rate = device->fields.find("link_gb_s_per_direction");
  if (link != device->fields.end() && rate != device->fields.end() &&
      link->second.starts_with("pcie"))
    return parse_number(rate->second).value_or(32);
  const int sm = device->architecture.sm_version;
  return sm >= 90 ? 64 : sm >= 80 || sm == 0 ? 32 : 16;
}

std::optional<Link> nominal_link(std::string_view type, const Device* device) {
  const std::string name = to_lower(type);
  const int sm = device == nullptr ? 80 : device->architecture.sm_version;
  if (const auto count = name.starts_with("nv") ? parse_number(name.substr(2)) : std::nullopt;
      count >= 1.0 && count <= 1000.0)
    return Link{*count * (sm >= 100 ? 50 : sm == 86 ? 14 : sm < 70 ? 20 : 25), 2};
  // Peers behind one switch copy directly. Further apart, copies mostly pass through the host.
  if (name == "pix" || name == "pxb") return Link{0.8 * pcie_gb_s(device), 2};
  if (name == "phb" || name == "node") return Link{0.7 * pcie_gb_s(device), 10};
  if (name == "sys" || name == "soc") return Link{0.6 * pcie_gb_s(device), 15};
  return std::nullopt;
}

}  // namespace gemmcast
