#pragma once

// A `Session` does all that the program does, and a `Predictor` answers kernels in a loop. See
// docs/development.md.

#include "gemmcast/error.hpp"
#include "gemmcast/session.hpp"
