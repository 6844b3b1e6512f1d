#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gemmcast/learning.hpp"
#include "scoring.hpp"
#include "training.hpp"

namespace gemmcast {

struct Fold {
  Rows training;
  Rows test;
};

/// Five folds, or one for each device, or fewer when there are fewer groups. Every row is tested
/// in exactly one. Throws InputError when the rows form a single group.
std::vector<Fold> make_folds(const Rows& rows, Split split, std::uint64_t seed);

/// Test rows whose device, dtype and shape are also among the training rows.
std::size_t count_twins(const Fold& fold);

struct EvaluationOptions {
  Split split = Split::shape;
  /// How many of the folds to run.
  std::size_t most_folds = SIZE_MAX;
  /// Scores are averaged over this many splits, with seeds counting up from the training seed.
  std::size_t repeats = 1;
  TrainOptions training{};
};

/// Each target and device once, with the mean of its repeats.
std::vector<Score> averaged(const std::vector<std::vector<Score>>& repeats);

struct Evaluation {
  std::vector<Score> scores;
  /// Of the first repeat.
  std::vector<Outcome> outcomes;
  std::size_t twins = 0;
  /// The model of the first fold.
  Model model;
};

/// Trains on each fold's training rows and scores its test rows. No test row is dropped.
Evaluation cross_validate(const Rows& rows, const EvaluationOptions& options);

}  // namespace gemmcast
