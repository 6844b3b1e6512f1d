#pragma once

#include "scopes.hpp"

namespace gemmcast::learn {

/// Their offsets have heavy tails: most labs are alike, and a few are far off.
bool is_lab_scope(Scope scope);

/// Whether rows like this one may move the scope's constants. `device_only` is calibration.
bool may_inform(Scope scope, const Query& query, bool device_only);

/// By constant: the standard deviation of the scope's offset before any row is seen.
ConstantOffsets prior_spreads(Scope scope, const Measurement& row, bool device_only);

}  // namespace gemmcast::learn
