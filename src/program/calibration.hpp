#pragma once

// What a model has learnt of jobs like one: their overheads, and how far its answers may be off.

#include "learn/lab_ranges.hpp"
#include "program.hpp"

namespace gemmcast {

/// All that decides what is known of a job, whatever its overheads.
struct Standing {
  Software software{};
  std::shared_ptr<const Device> device{};
  /// Of its kernels.
  Basis basis = Basis::specification;
  /// A step's time at the device's peak rates.
  double least_ms = 0;
  Position position{};
  /// By a limit or a clock of its own.
  bool is_held = false;

  /// Of the ranges of error.
  [[nodiscard]] std::string pool() const { return std::string(to_string(software.kind)); }
  /// A step that is nearer its peak is surer. Servers show no such trend from lab to lab.
  [[nodiscard]] double limit_share(double step_ms) const {
    return software.kind == Software::Kind::serving ? 0.5 : least_ms / step_ms;
  }
  /// As for kernels: how close the nearest measured relative is.
  [[nodiscard]] std::size_t kinship() const {
    return basis == Basis::specification ? learn::kUnrelated : 0;
  }
};

Standing standing_of(const Program& program, const Job& job);

class Calibration {
 public:
  Calibration(const JobModel& model, const Standing& like);

  [[nodiscard]] const Overheads& overheads() const { return m_overheads; }
  /// `calibrated` with the user's metered runs of this board, and `extrapolated` with other labs'.
  [[nodiscard]] Basis power_basis() const { return m_power_basis; }
  /// The 90% interval of a step's time. `remoteness` is 1 for what no measurement checks.
  [[nodiscard]] Interval interval_ms(const Standing& standing, double time_ms,
                                     double remoteness = 0) const;

 private:
  Overheads m_overheads;
  Basis m_power_basis = Basis::specification;
  std::optional<learn::LabRanges> m_labs;
  /// Where the user has measured enough such runs: their range of error, and where they lie.
  std::optional<std::pair<Interval, Envelope>> m_own;
};

}  // namespace gemmcast
