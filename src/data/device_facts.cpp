#include "device_facts.hpp"

#include <tuple>

#include "core/text.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {

Maker maker_of(const Device& device) {
  const std::string& capability = device.architecture.compute_capability;
  return device.architecture.sm_version > 0 ? Maker::nvidia
         : capability.starts_with("gfx")    ? Maker::amd
         : capability.starts_with("xe")     ? Maker::intel
         : capability.starts_with("apple")  ? Maker::apple
                                            : Maker::other;
}

bool has_unified_memory(const Device& device) {
  const auto link = device.fields.find("link");
  return link != device.fields.end() && link->second == "unified";
}

bool same_figures(const Device& left, const Device& right) {
  const auto figures = [](const Device& device) {
    return std::tie(device.architecture, device.sm_count, device.boost_mhz, device.memory_gb,
                    device.memory_gb_s, device.l2_mib, device.smem_per_sm_kib, device.tdp_w,
                    device.max_power_limit_w, device.idle_w, device.peaks_tflops,
                    device.vector_fp32_tflops, device.boost_headroom);
  };
  return figures(left) == figures(right);
}

bool is_cut_down(const Device& device) {
  const double chip_tflops = device.architecture.tensor_fp16_ops_per_sm_cycle.value_or(0) *
                             device.sm_count * device.boost_mhz * 1e-6;
  return device.peak_tflops(Dtype::fp16) < 0.75 * chip_tflops;
}

bool has_peer_access(const Device& device) {
  const auto stated = device.fields.find("peer_access");
  // GeForce boards lack it, or lose it in most hosts.
  if (stated == device.fields.end()) return !(device.architecture.has_gddr && is_cut_down(device));
  const std::string word = to_lower(stated->second);
  if (word != "yes" && word != "true" && word != "no" && word != "false")
    throw InputError("peer_access must be yes or no, not " + quote(stated->second));
  return word == "yes" || word == "true";
}

bool is_placeholder(const Device& device) { return device.fields.contains("stands_for"); }

}  // namespace gemmcast
