#pragma once

// The physical model grows only in ways that offsets can undo, so that old models keep their
// answers.

#include "constants.hpp"

namespace gemmcast::physics {

/// Model format 1 knows only this many constants.
inline constexpr std::size_t kFormat1ConstantCount = 43;

void switch_off_later_terms(learn::ConstantOffsets& offsets);
/// Moves the starting values of the regime `call` back to those of format 1.
void restore_format_1_call(learn::ConstantOffsets& offsets);

}  // namespace gemmcast::physics
