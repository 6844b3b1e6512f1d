#pragma once

#include <map>

#include "program.hpp"

namespace gemmcast::system {

/// What a device gives kernels that are not GEMMs, judged from GEMMs that are like them.
struct Rates {
  double bytes_per_ms = 0;
  double vector_operations_per_ms = 0;
  double cache_bytes = 0;
  /// Zero where power is unknown.
  double streaming_w = 0, idle_w = 0, limit_w = 0;
  bool is_cpu = false;

  /// A GPU that waits for the host or its peers stays awake, and draws more than at rest.
  [[nodiscard]] double waiting_w() const { return idle_w + 0.25 * (streaming_w - idle_w); }
};

/// Asks the operations' models about the tasks of runs on one device, once for each distinct task.
class ModelCosts {
 public:
  /// Of the run, only the device, the dtype and the power limit count.
  ModelCosts(Predictor& predictor, Run run, std::optional<ServingEngine> engine = {});

  [[nodiscard]] const Rates& rates() const { return m_rates; }
  /// The distinct tasks so far.
  [[nodiscard]] std::size_t size() const { return m_asked.size(); }
  /// Fills in the tasks' times and powers, and the program's error and basis.
  void apply(Program& program);

 private:
  struct Asked {
    Explanation answer;
    /// At the run's power limit.
    double slowdown = 1;
    double power_w = 0;
  };

  const Asked& ask(const Gemm& gemm, const Task::Fused& fused = {});
  Asked predict(const Gemm& gemm, const Task::Fused& fused);
  const Asked& ask_quickest(const Gemm& gemm, const Task::Fused& fused);
  const Prediction& cost(Task& task);

  Predictor& m_predictor;
  Run m_run;
  std::optional<ServingEngine> m_engine;
  Rates m_rates;
  std::map<std::pair<std::array<std::int64_t, 7>, Task::Fused>, Asked> m_asked;
};

/// The weakest basis that is needed to cover three quarters of the time.
Basis prevailing(const std::array<double, 3>& time_ms);

/// Of all of a task's instances.
double task_ms(const Task& task, const Rates& rates, const StackConstants& constants);

/// One figure for each kind of work.
struct ByWork {
  double gemm = 0, attention = 0, experts = 0, other = 0;

  [[nodiscard]] double& of(const Task& task);
  [[nodiscard]] double total() const { return gemm + attention + experts + other; }
  [[nodiscard]] ByWork times(const ByWork& factors) const {
    return {gemm * factors.gemm, attention * factors.attention, experts * factors.experts,
            other * factors.other};
  }
};

struct StepCost {
  ByWork work_ms{};
  double device_ms = 0;
  // Parts of that.
  double backward_ms = 0, head_ms = 0, optimizer_ms = 0;
  /// With the waits for the host.
  double total_ms = 0;
  /// Above idle.
  double energy_mj = 0;
  /// How long it would take with the SMs, or else the memory bandwidth, wholly busy.
  double saturated_ms = 0;
};

/// `factors` are what a framework makes of each kind of work.
StepCost cost_of(const Program& program, const Rates& rates, const StackConstants& constants,
                 ByWork factors = {1, 1, 1, 1});

}  // namespace gemmcast::system
