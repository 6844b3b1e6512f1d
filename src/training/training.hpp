#pragma once

#include "gemmcast/training.hpp"
#include "program/costs.hpp"

namespace gemmcast {

/// One layout, with its step costed. Its answer for any overheads is then quick.
class TrainingStep {
 public:
  /// Throws InputError for a layout that makes no sense.
  TrainingStep(Costs& costs, const workload::Workload& workload, Training training);

  /// All but the interval.
  [[nodiscard]] TrainingPrediction predict(const Overheads& overheads) const;
  [[nodiscard]] Standing standing() const { return standing_of(m_program, m_training); }

 private:
  Training m_training;
  Program m_program;
};

TrainingPrediction predict_training(Costs& costs, const workload::Workload& workload,
                                    const Training& training);

/// `like` with the goal's values, or else their defaults.
Training as_given(Training like, const TrainingGoal& goal);

TrainingChoice search_training(Costs& costs, const workload::Workload& workload,
                               const Training& like, std::span<const Cluster> clusters,
                               const TrainingGoal& goal);

/// The quickest layout of the same batch on its GPUs, and on each half of them down to a 32nd.
std::vector<TrainingOption> scaling_of(Costs& costs, const workload::Workload& workload,
                                       const Training& best);

}  // namespace gemmcast
