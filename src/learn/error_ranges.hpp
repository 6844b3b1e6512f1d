#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "model.hpp"

namespace gemmcast::learn {

inline constexpr std::size_t kLeastErrors = 20;

/// Where 90% of further held-out errors will lie. Empty for too few. Reorders them.
std::optional<Interval> range_of_errors(std::vector<double>& log_errors);

/// Gathers the errors of trial models on rows that they did not see.
class HeldOutErrors {
 public:
  /// Keeps the errors of those rows that the trial answers with this basis.
  void add(const Model& trial, const Rows& held_out, Basis basis);
  /// Writes a 90% range for each key that has enough errors. `series_only` leaves the ranges that
  /// other devices share.
  void store_in(Model& model, bool series_only);

 private:
  struct Sample {
    std::vector<double> log_errors;
    /// Errors are alike within a group, so it is the groups that say how much is known.
    std::set<std::uint64_t> groups;
    Basis basis = Basis::calibrated;
    bool is_one_series = false;
  };

  std::map<std::string, Sample> m_samples;
};

/// For each row, a fold from 0 up to `folds`. Rows that are alike share one, on all devices.
std::vector<std::size_t> shape_folds(const Rows& rows, std::size_t folds, std::uint64_t seed);

}  // namespace gemmcast::learn
