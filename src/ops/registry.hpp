#pragma once

#include "gemmcast/data/measurement_file.hpp"
#include "learn/family.hpp"

namespace gemmcast::ops {

/// `op`, then every family's columns.
const std::vector<learn::Column>& operation_columns();

/// Null where `op` is no family's.
std::shared_ptr<const Operation> read_operation(const Cells& cells, const Device& device);

/// `settings` fill the columns and cells that a table lacks.
OperationReader operation_reader(const Cells& settings);

}  // namespace gemmcast::ops
