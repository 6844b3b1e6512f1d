#pragma once

#include "plan_constants.hpp"
#include "plan_costs.hpp"

namespace gemmcast::system {

/// One layout, with its step costed. Its answer for any constants is then quick.
class TrainingPlan {
 public:
  /// Throws InputError for a layout that makes no sense.
  TrainingPlan(PlanCosts& costs, const workload::Workload& workload, Training training);

  [[nodiscard]] TrainingPrediction predict(const FrameworkConstants& constants) const;

 private:
  Training m_training;
  Program m_program;
  Rates m_rates;
};

/// `like` with the goal's values, or else their defaults.
Training layout_of(Training like, const TrainingGoal& goal);

TrainingChoice search_training(PlanCosts& costs, const workload::Workload& workload,
                               const Training& like, std::span<const Machine> machines,
                               const TrainingGoal& goal, const FrameworkConstants& constants);

/// The quickest layout of the same batch on its GPUs, and on each half of them down to a 32nd.
std::vector<TrainingOption> scaling_of(PlanCosts& costs, const workload::Workload& workload,
                                       const Training& best, const FrameworkConstants& constants);

}  // namespace gemmcast::system
