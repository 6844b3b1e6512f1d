#pragma once

#include <map>

#include "program.hpp"

namespace gemmcast::system {

/// What a device gives kernels that are not GEMMs, judged from GEMMs that are like them.
struct Rates {
  double bytes_per_ms = 0;
  double operations_per_ms = 0;
  double peak_operations_per_ms = 0;
  double vector_operations_per_ms = 0;
  double cache_bytes = 0;
  /// Zero where power is unknown.
  double streaming_w = 0, computing_w = 0, idle_w = 0, limit_w = 0;
  bool is_cpu = false;
};

/// Asks the GEMM model about a run's tasks, once for each distinct GEMM.
class GemmCosts {
 public:
  GemmCosts(Predictor& predictor, const Run& run);

  [[nodiscard]] const Rates& rates() const { return m_rates; }
  /// Fills in the tasks' times and powers, and the program's error and basis.
  void apply(Program& program);

 private:
  struct Asked {
    Explanation answer;
    /// At the run's power limit.
    double slowdown = 1;
    double power_w = 0;
  };

  const Asked& ask(const Gemm& gemm);
  const Prediction& cost(Task& task);

  Predictor& m_predictor;
  const Run& m_run;
  Rates m_rates;
  std::map<std::array<std::int64_t, 7>, Asked> m_asked;
};

/// Of all of a task's instances.
double task_ms(const Task& task, const Rates& rates, const StackConstants& constants);

struct StepCost {
  double device_ms = 0;
  double backward_ms = 0;
  double optimizer_ms = 0;
  /// With the waits for the host.
  double total_ms = 0;
  /// Above idle.
  double energy_mj = 0;
  /// How long it would take with the SMs, or else the memory bandwidth, wholly busy.
  double saturated_ms = 0;
};

StepCost cost_of(const Program& program, const Rates& rates, const StackConstants& constants);

}  // namespace gemmcast::system
