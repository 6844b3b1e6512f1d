#pragma once

#include "engines/start.hpp"
#include "plan_constants.hpp"
#include "plan_costs.hpp"

namespace gemmcast::system {

/// A replica at one concurrency, with its steps costed. Its answer for any constants is then quick.
class ServingPlan {
 public:
  /// A rate only says that requests come at random. Without a concurrency, there is one request,
  /// or offline as many as fit. Throws InputError for a plan that makes no sense.
  ServingPlan(PlanCosts& costs, const workload::Workload& workload, const Serving& serving);

  [[nodiscard]] ServingPrediction predict(const EngineConstants& constants) const;

 private:
  /// One microbatch's pass through all stages.
  struct Pass {
    StepCost cost{};
    double exchange_ms = 0, sequences = 0;
    /// What the arithmetic or the weights' traffic alone would take.
    double least_ms = 0;
    /// Of all its traffic and its arithmetic, at their peak rates.
    double traffic_ms = 0, arithmetic_ms = 0;
  };
  struct Cycle;

  Pass cost_pass(PlanCosts& costs, const workload::Workload& workload,
                 std::vector<Sequences> sequences);
  [[nodiscard]] StepTime time_of(const Pass& pass, const EngineConstants& constants,
                                 bool has_prompt) const;
  [[nodiscard]] Cycle cycle_of(const EngineConstants& constants) const;
  void add_power(const Cycle& cycle, const EngineConstants& constants,
                 ServingPrediction& prediction) const;

  Serving m_serving;
  Run m_run;
  Rates m_rates;
  double m_layers = 1;
  /// What does not depend on the constants.
  ServingPrediction m_known;
  /// The batch is divided among so many groups and microbatches.
  double m_lanes = 1;
  /// Of one lane: its steps with a prompt in one cycle, and those of one request.
  double m_prompt_steps = 1, m_own_steps = 1;
  double m_handover_ms = 0;
  Pass m_decode, m_prompt, m_crowded;
};

/// As ServingPlan, but under a rate with no concurrency it finds the one that the rate leads to.
ServingPlan settled_plan(PlanCosts& costs, const workload::Workload& workload, Serving serving,
                         const EngineConstants& constants);
/// The same plan's answer, which says whether that rate overloads it.
ServingPrediction predict_serving(PlanCosts& costs, const workload::Workload& workload,
                                  const Serving& serving, const EngineConstants& constants);

/// `like` has the load, where a rate is that of all replicas together. To save energy, the best
/// plans of machines with no power limit are also tried at lower ones.
ServingChoice search_serving(PlanCosts& costs, const workload::Workload& workload,
                             const Serving& like, std::span<const Machine> machines,
                             const ServingGoal& goal, const EngineConstants& constants);

std::string_view software_of(const Serving& serving);

}  // namespace gemmcast::system
