#pragma once

#include "data/table_reader.hpp"
#include "learn/model.hpp"

namespace gemmcast {

/// Adds what a table of `constant` and `value` says of the user's software, as its overheads.
/// Throws InputError for an unknown constant.
void read_constants(TableReader& table, JobModel& model);

}  // namespace gemmcast
