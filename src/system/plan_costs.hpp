#pragma once

#include "gemmcast/system/plans.hpp"
#include "task_costs.hpp"

namespace gemmcast::system {

/// Remembers the operations' times over the many plans of a search or a table.
class PlanCosts {
 public:
  explicit PlanCosts(const Model& model) : m_predictor(model) {}

  /// Times the tasks and, under an engine, the all-reduces that it runs itself.
  const Rates& apply(Program& program, const Run& run, std::optional<ServingEngine> engine = {});

 private:
  Predictor m_predictor;
  std::map<
      std::tuple<const Device*, Dtype, Mode, std::optional<double>, std::optional<ServingEngine>>,
      ModelCosts>
      m_costs;
};

/// Kernels are fused, and attention with them.
Run run_on(const Machine& machine, Dtype dtype, std::int64_t gpus, std::int64_t tensor,
           std::int64_t pipeline);

/// The software that an engine's or a framework's constants are set against.
const Software& plain_software();

/// bf16, or the nearest that the device has.
Dtype usual_model_dtype(const Device& device);

/// The given value; or else the powers of two up to `most`, and any other divisors of `multiple`.
std::vector<std::int64_t> choices(std::optional<std::int64_t> given, std::int64_t most,
                                  std::int64_t multiple = 1);

bool has_experts(const workload::Workload& workload);

/// Throws InputError, naming it, for a size that is not from 1 to 2^24.
void check_sizes(std::initializer_list<std::pair<std::string_view, double>> sizes);

}  // namespace gemmcast::system
