// Figures that no real device comes near were given in another unit.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "device_facts.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {

void check_plausible(const Device& device) {
  const auto figure = [&](std::string_view column) {
    const auto found = device.fields.find(column);
    return found == device.fields.end() ? std::nullopt : parse_number(found->second);
  };
  const auto require = [&](std::string_view column, double least, double most,
                           std::string_view rival = "") {
    const std::optional<double> value = figure(column);
    if (!value || (*value >= least && *value <= most)) return;
    throw InputError(fmt::format(
        "{} of {:g} {}: check its unit", column, *value,
        rival.empty() ? "is far from any real device's" : fmt::format("contradicts {}", rival)));
  };
  require("boost_mhz", 100, 10'000);
  require("sm_count", 1, 2048);
  require("memory_gb", 0.25, device.is_cpu() ? 65536 : 2048);
  require("usable_gib", device.memory_gb / 10, device.memory_gb, "memory_gb");
  require("tdp_w", 2, 20'000);
  require("min_power_limit_w", device.tdp_w / 20, device.tdp_w, "tdp_w");
  require("max_power_limit_w", device.tdp_w / 10, 10 * device.tdp_w, "tdp_w");
  require("reached_mhz", device.boost_mhz / 2, HUGE_VAL, "boost_mhz");
  require("link_gb_s_per_direction", 0.1, 20'000);
  // A CPU's other figures are measured, perhaps in a starved virtual machine.
  if (device.is_cpu()) return;
  require("memory_gb_s", 20, 100'000);
  require("l2_mib", 0.125, 1000);
  require("smem_per_sm_kib", 8, 4096);
  // An SM does from 128 to 512 operations of fp32 in a cycle.
  const double cycles = 1e-6 * device.sm_count * device.boost_mhz;
  require("fp32_tflops", 8 * cycles, 8192 * cycles, "sm_count and boost_mhz");
  const double fp32 = device.vector_fp32_tflops;
  for (const Dtype dtype : kDtypes) {
    const bool is_tensor = dtype != Dtype::fp64 &&
                           std::ranges::count(device.architecture.tensor_core_dtypes, dtype) > 0;
    require(fmt::format("{}_{}", to_string(dtype), dtype == Dtype::int8 ? "tops" : "tflops"),
            fp32 / (is_tensor ? 8 : 256),
            fp32 * (dtype == Dtype::fp64       ? 8
                    : element_bytes(dtype) < 2 ? 900
                                               : 200),
            "fp32_tflops");
  }
  require("memory_gb_s", fp32 / 2, HUGE_VAL, "fp32_tflops");
}

}  // namespace gemmcast
