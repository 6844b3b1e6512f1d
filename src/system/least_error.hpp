#pragma once

#include <functional>
#include <span>

#include "data/table_reader.hpp"
#include "gemmcast/system/software.hpp"

namespace gemmcast::system {

/// Moves the constants to the least weighed absolute error, with a normal prior on each one's
/// logarithm. `write_errors` gives one for each weight, with the constants as they stand.
void fit_to_least_error(std::vector<SoftwareConstant> constants, std::span<const double> weights,
                        double noise, const std::function<void(std::span<double>)>& write_errors);

/// To the `value` of the table's row.
void set_constant(const std::vector<SoftwareConstant>& constants, const std::string& name,
                  const TableReader& table);

}  // namespace gemmcast::system
