#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "measure/backend.hpp"

namespace gemmcast::cpu {

/// The logical CPUs that this process may run on.
std::vector<int> allowed_cpus();
/// The same, with one CPU of each core before any second one, starting from the caller's own.
std::vector<int> cpus_by_core();
/// The physical cores among them, or fewer under a container's quota.
int usable_cores();
/// What can be allocated without swapping or passing a container's limit.
double available_memory_bytes();

/// Tells whether other jobs ran on our CPUs while it lived.
class CompanyWatch {
 public:
  CompanyWatch();
  [[nodiscard]] measure::Company company(int own_threads) const;

 private:
  /// Processor time that others have had on our CPUs, plus some constant.
  [[nodiscard]] std::optional<double> others_s() const;

  std::vector<int> m_cpus = allowed_cpus();
  std::chrono::steady_clock::time_point m_start = std::chrono::steady_clock::now();
  std::optional<double> m_others_at_start_s;
};

}  // namespace gemmcast::cpu
