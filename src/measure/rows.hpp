#pragma once

#include <string>

#include "sweep.hpp"

namespace gemmcast::measure {

/// A row of `measurement_format`.
Row measurement_row(const Point& point, const PointResult& outcome, const SystemDescription& system,
                    const std::string& device_spec);

/// Empty when unknown, and `none` when nothing held the clock down.
Cell throttle_cell(const Conditions& conditions);
/// ISO 8601, in UTC.
std::string time_stamp();

}  // namespace gemmcast::measure
