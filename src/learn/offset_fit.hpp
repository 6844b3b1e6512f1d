#pragma once

// The one fitter, for a kernel's constants and for a job's overheads alike.

#include <functional>

#include "family.hpp"

namespace gemmcast::learn {

/// A scope whose offsets the rows may move.
struct Prior {
  std::string scope;
  /// By constant: the standard deviation of its offset before any row is seen.
  ConstantOffsets spreads{};
  /// Most labs are alike, and a few are far off.
  bool has_heavy_tails = false;
};

/// Rows that share their constants, and whose errors are alike.
struct Series {
  /// Observations of one figure, whose noise is estimated together.
  struct Figure {
    std::size_t count = 0;
    /// The noise is taken to be so many times their scatter.
    double doubt = 1;
  };

  std::span<const Constant> constants{};
  /// The first series to name a scope gives its prior.
  std::vector<Prior> priors{};
  /// The prior in whose scope sharp edges are searched for.
  std::optional<std::size_t> edge_prior{};
  std::vector<Figure> figures{};
  /// Writes log(measured / predicted), figure by figure, with the constants moved by `shift`.
  std::function<void(const ConstantOffsets& shift, std::span<double>)> write_errors{};
  /// Of each observation.
  double weight = 1;
  double most_noise = HUGE_VAL;
};

/// The most probable offsets of each scope. As each has a prior, what series have in common lands
/// in the scopes that they share, and carries over to those with no rows.
std::map<std::string, ConstantOffsets> fit_offsets(std::vector<Series> series, int most_steps,
                                                   int threads);

}  // namespace gemmcast::learn
