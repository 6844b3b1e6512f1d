#pragma once

#include <string>

#include "emit.hpp"

namespace gemmcast::tune {

/// The C++ that defines the choice's device-level type as `Gemm<number>`. Throws InputError for a
/// name that does not say how to build it.
std::string cutlass_type(const Choice& choice, std::size_t number);

}  // namespace gemmcast::tune
