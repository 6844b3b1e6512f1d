#pragma once

#include <array>
#include <string>
#include <vector>

#include "lab_ranges.hpp"

namespace gemmcast::learn {

/// The keys of `Model::error_ranges` that an error of this kind belongs to, narrowest first.
std::vector<std::string> error_range_keys(const Model& model, Target target, Basis basis,
                                          const Query& query, Bound bound);

/// The range to use when there were too few held-out rows to measure one.
Interval assumed_error_range(Basis basis);

/// Says how well founded the answers in one context are, and how far to trust them.
class Trust {
 public:
  Trust(const Model& model, const Query& like);

  /// Sets the bases and intervals of a prediction that has its values and its bound. The runtime's
  /// interval holds at least `spanned_ms`.
  void annotate(const Query& query, const Position& position, double least_ms,
                const Interval& spanned_ms, Prediction& prediction) const;

 private:
  static constexpr std::size_t kBounds = 7;

  /// What is known for one target.
  struct Evidence {
    const Envelope* series = nullptr;
    /// Rows of this device and variant in another regime or from another library.
    const Envelope* device = nullptr;
    /// Those of the series' rows whose lab's habits were kept: a user's, or an engine's.
    const Envelope* own = nullptr;
    /// The device has rows of these very kernels, so it is not a guess from others.
    bool has_same_kernels = false;
    /// By basis, then bound.
    std::array<std::array<Interval, kBounds>, 3> ranges{};

    [[nodiscard]] std::pair<Basis, Interval> judge(const Position& position, Bound bound) const;
    /// A range within one lab holds near that lab's own rows. Beyond them, `between_labs` does.
    [[nodiscard]] Interval across_labs(const Interval& between_labs, const Position& position,
                                       Bound bound) const;
  };

  static Evidence evidence_for(const Model& model, Target target, const Query& like);

  Evidence m_runtime;
  Evidence m_power;
  Evidence m_energy;
  std::optional<LabRanges> m_labs;
  bool m_estimates_power;
};

/// Notes in the model that these rows were measured.
void record_coverage(Model& model, const Rows& rows);

}  // namespace gemmcast::learn
