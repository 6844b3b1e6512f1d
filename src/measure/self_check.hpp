#pragma once

#include <functional>
#include <memory>
#include <string>

#include "backend.hpp"

namespace gemmcast::measure {

struct CheckResult {
  /// A kernel and dtype, a regime, or the sensors.
  std::string subject{};
  /// `ok`; `unsupported` or `absent`, which are no fault; or `wrong` or `failed`.
  std::string status = "ok";
  std::size_t cases_passed = 0;
  std::size_t cases_unsupported = 0;
  std::string detail{};

  [[nodiscard]] bool is_fault() const { return status == "wrong" || status == "failed"; }
};

/// Checks every kernel on awkward shapes, layouts, batches and scalars; then that the four regimes
/// give sensible times, and that the sensors answer. Stops after a kernel has faulted.
void self_check(Backend& backend, Clock& clock, const std::shared_ptr<const Device>& device,
                const std::function<void(const CheckResult&)>& report);

}  // namespace gemmcast::measure
