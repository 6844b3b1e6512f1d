#pragma once

#include <span>
#include <vector>

#include "gemmcast/predictor.hpp"
#include "gemmcast/tuning.hpp"

namespace gemmcast::tune {

/// Round values, in watts or MHz, over the range that a driver usually allows. Highest first.
std::vector<double> usual_settings(const Query& query, Knob knob);

/// Throws InputError for a CPU, or a value that the device cannot take.
std::vector<Setting> sweep_settings(Predictor& predictor, const Query& query, Knob knob,
                                    std::span<const double> values,
                                    std::optional<double> most_slowdown_pct);

}  // namespace gemmcast::tune
