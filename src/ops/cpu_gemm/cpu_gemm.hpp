#pragma once

#include "learn/family.hpp"

namespace gemmcast::ops {

const learn::Family& cpu_gemm_family();

}  // namespace gemmcast::ops
