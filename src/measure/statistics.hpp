#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "protocol.hpp"

namespace gemmcast::measure {

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// `samples_ms` are times per launch, and must not be empty.
inline Timing summarise(const std::vector<double>& samples_ms, std::size_t launches_per_sample) {
  const auto [least, most] = std::minmax_element(samples_ms.begin(), samples_ms.end());
  Timing timing{median(samples_ms),
                std::nullopt,
                *least,
                *most,
                samples_ms.size(),
                samples_ms.size() * launches_per_sample};
  if (samples_ms.size() < 3) return timing;
  // The median deviation, so that one interrupt does not prolong the run. For normal noise it is
  // the standard deviation over 1.4826, and a median's error is 1.2533 times a mean's.
  std::vector<double> deviations = samples_ms;
  for (double& value : deviations) value = std::abs(value - timing.median_ms);
  timing.standard_error_ms =
      1.2533 * 1.4826 * median(deviations) / std::sqrt(static_cast<double>(samples_ms.size() - 1));
  return timing;
}

}  // namespace gemmcast::measure
