#pragma once

#include "gemmcast/job.hpp"

namespace gemmcast::power {

/// Throws InputError for a figure that no site has.
void check_site(const Site& site);

/// Of that many of the cluster's GPUs, each of which draws that much. No price is built in.
Bill hourly_bill(const Cluster& cluster, double gpus, std::optional<double> gpu_power_w);

inline std::optional<double> mean_w_of(const std::optional<GpuPower>& power) {
  return power ? std::optional(power->mean_w) : std::nullopt;
}

}  // namespace gemmcast::power
