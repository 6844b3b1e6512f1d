#pragma once

#include "data/measurement_file.hpp"
#include "learn/family.hpp"

namespace gemmcast::ops {

/// `op`, then every family's columns.
const std::vector<learn::Column>& operation_columns();

/// What `read_operation` reads back.
Cells cells_of(const Operation& operation);

/// Null where `op` is no family's.
std::shared_ptr<const Operation> read_operation(const Cells& cells, const Query& like);

/// `settings` fill the columns and cells that a table lacks.
OperationReader operation_reader(const Cells& settings);

}  // namespace gemmcast::ops
