#pragma once

#include <span>
#include <vector>

#include "candidates.hpp"
#include "gemmcast/predictor.hpp"
#include "gemmcast/tuning.hpp"

namespace gemmcast::tune {

/// Lower is better. Throws InputError where the objective needs a power that is unknown.
double cost_of(const Prediction& prediction, Objective objective);

/// Best first. Ties keep the candidates' order.
std::vector<Ranked> rank(Predictor& predictor, const Query& query,
                         std::span<const Candidate> candidates,
                         Objective objective = Objective::time);

/// At most `most_kernels` that together run the calls at least cost. It stops early when one more
/// would save under 0.1%.
KernelSet choose_kernel_set(Predictor& predictor, std::span<const Call> calls,
                            const SpaceOptions& options, std::size_t most_kernels,
                            Objective objective = Objective::time);

}  // namespace gemmcast::tune
