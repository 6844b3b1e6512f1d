#pragma once

// Tiles were timed on few boards. This carries what is known to the others.

#include "learn/corrector.hpp"

namespace gemmcast::ops {

/// Notes each chip's largest sweep in `model.tile_references`.
void record_tile_references(Model& model, const Rows& rows);

/// The context's own answers, or where it has no rows of its kernels, borrowed ones.
std::unique_ptr<learn::Corrector> gemm_corrector(const Model& model, const Query& like);

}  // namespace gemmcast::ops
