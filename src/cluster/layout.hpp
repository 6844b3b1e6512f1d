#pragma once

#include <vector>

#include "gemmcast/job.hpp"

namespace gemmcast {

inline double real(std::int64_t size) { return static_cast<double>(size); }

/// Throws InputError, naming it, for a size that is not from 1 to 2^24.
void check_sizes(std::initializer_list<std::pair<std::string_view, double>> sizes);

/// Throws InputError unless its degrees are such sizes, and its GPUs make whole replicas.
void check_layout(const ParallelLayout& layout);

/// What a search tries: the given value; or else the powers of two up to `most`, and any other
/// divisors of `multiple`.
std::vector<std::int64_t> choices(std::optional<std::int64_t> given, std::int64_t most,
                                  std::int64_t multiple = 1);

}  // namespace gemmcast
