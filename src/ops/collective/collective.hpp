#pragma once

#include "learn/family.hpp"

namespace gemmcast::ops {

/// NCCL's collectives among GPUs, within a node and between nodes.
const learn::Family& collective_family();

}  // namespace gemmcast::ops
