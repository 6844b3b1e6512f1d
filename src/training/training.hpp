#pragma once

#include "gemmcast/training.hpp"
#include "program/costs.hpp"

namespace gemmcast {

inline constexpr std::int64_t kMostTrainingGpus = 1 << 20;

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

/// Best first; or else the one that needs least memory.
std::vector<TrainingOption> ranked_layouts(Costs& costs, const workload::Workload& workload,
                                           const Training& like, std::span<const Cluster> clusters,
                                           const TrainingGoal& goal);

/// For a job of which `closest` came nearest to fitting.
std::vector<Remedy> remedies_of(Costs& costs, const workload::Workload& workload,
                                const Training& closest, const TrainingGoal& goal);

TrainingLaunch launch_of(const workload::Workload& workload, const Training& training);

/// The quickest layout of the same batch on its GPUs, and on each half of them down to a 32nd.
std::vector<TrainingOption> scaling_of(Costs& costs, const workload::Workload& workload,
                                       const Training& best);

/// With both degrees given, the recipe takes its plain values and is not searched.
inline bool is_laid_out(const TrainingGoal& goal) {
  return goal.layout.tensor && goal.layout.pipeline;
}

}  // namespace gemmcast
