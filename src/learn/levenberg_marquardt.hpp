#pragma once

namespace gemmcast::learn {

struct DescentOptions {
  double damping = 1;
  int most_steps = 20;
  int most_attempts = 8;
  /// It stops when a step gains less than this share of the loss.
  double least_gain = 1e-3;
};

/// Levenberg-Marquardt. `linearise(unknowns)` takes the Gauss-Newton terms there and gives the
/// loss; `step(unknowns, damping)` solves with those terms. Neither Ceres nor Eigen can re-estimate
/// the noise between steps, which robust fits here do.
template <typename Unknowns>
Unknowns descend(Unknowns unknowns, const auto& linearise, const auto& step, const auto& loss_at,
                 DescentOptions options) {
  for (int taken = 0; taken < options.most_steps; ++taken) {
    const double loss = linearise(unknowns);
    double gain = 0;
    for (int attempt = 0; attempt < options.most_attempts && !(gain > 0); ++attempt) {
      const Unknowns trial = unknowns + step(unknowns, options.damping);
      gain = loss - loss_at(trial);
      if (gain > 0) unknowns = trial;
      options.damping = gain > 0 ? options.damping / 3 : 1 + 5 * options.damping;
    }
    if (!(gain > options.least_gain * loss)) break;
  }
  return unknowns;
}

}  // namespace gemmcast::learn
