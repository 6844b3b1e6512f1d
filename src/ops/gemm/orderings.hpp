#pragma once

#include "learn/corrector.hpp"

namespace gemmcast::ops {

/// Corrects GEMMs on a GPU, and holds the answers to two orderings that separately learnt contexts
/// could break: no regime is much quicker than a burst, and twice the batch takes at most 2.5 times
/// as long.
std::unique_ptr<learn::Corrector> ordered_corrector(const Model& model, const Query& like);

}  // namespace gemmcast::ops
