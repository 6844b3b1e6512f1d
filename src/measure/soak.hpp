#pragma once

#include <string>
#include <vector>

#include "append_log.hpp"
#include "gemmcast/measuring.hpp"
#include "protocol.hpp"

namespace gemmcast::measure {

const LogFormat& soak_format();

/// Needs at least two samples.
SoakVerdict judge_soak(const Gemm& gemm, const std::vector<SoakSample>& samples);

/// Loops one point, appending a row about each second, and passing it to `show`. Throws
/// OperationError when the point cannot run or its result is wrong.
SoakVerdict run_soak(Protocol& protocol, const Point& point, double duration_s, AppendLog& log,
                     const std::function<void(const Row&, double elapsed_s)>& show);

}  // namespace gemmcast::measure
