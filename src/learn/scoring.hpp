#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gemmcast/learning.hpp"
#include "model.hpp"

namespace gemmcast {

/// A prediction beside the row that it was for.
struct Outcome {
  const Measurement* row = nullptr;
  Prediction prediction{};
};

std::vector<Outcome> outcomes_of(const Model& model, const Rows& rows);

/// One measured figure, of a kernel or of a whole job, beside its prediction.
struct Trial {
  std::string_view device;
  double measured = 0, predicted = 0;
  /// Empty where the prediction has no interval.
  std::optional<bool> is_covered{};
};

/// Appends the scores of all devices together, and then of each one; or none, for no trials.
void add_scores(std::string_view target, const std::vector<Trial>& trials,
                std::vector<Score>& scores);

/// Empty when no row has both a measured and a predicted value. Power that is known to be unsound
/// (see `has_sound_power`) counts as not measured.
std::optional<Score> score(std::span<const Outcome> outcomes, Target target);

/// For each target: all devices together, and then each one.
std::vector<Score> score_by_device(std::span<const Outcome> outcomes);

/// The runtimes that are off by the largest factor, worst first.
std::vector<Outcome> worst_outcomes(std::vector<Outcome> outcomes, std::size_t count);

}  // namespace gemmcast
