#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gemmcast/gemmcast.hpp"
#include "learn/evaluation.hpp"
#include "learn/model.hpp"
#include "learn/scoring.hpp"
#include "learn/training.hpp"

namespace gemmcast::accuracy {

/// Ours and the rivals' answers for the same held-out rows.
struct Contest {
  std::vector<Outcome> ours;
  std::vector<Outcome> paper;

  /// Trains both on the fold, and returns our model.
  Model run(const Fold& fold);
};

/// One line of the table.
struct Figure {
  std::string test;
  Score ours;
  std::optional<double> paper_error_pct;
  double roofline_error_pct = 0;
};

Figure figure_of(std::string test, const Contest& contest, Target target = Target::runtime);
/// A line for each device of the contest.
std::vector<Figure> figures_by_device(const Contest& contest, Target target = Target::runtime);

/// Mean errors on one fold of three ways to treat the physical model's residual.
struct ResidualTrial {
  double physics_pct = 0;
  double bagged_pct = 0;
  double boosted_pct = 0;
};
ResidualTrial try_residual_learners(const Fold& fold, const Model& trained);

std::string markdown_table(const std::vector<Figure>& figures);

using Outcomes = std::vector<Outcome>;

inline constexpr std::string_view kScoreHeader =
    "| Test | Rows | Mean error | Median | In 90% interval |\n|---|--:|--:|--:|--:|\n";
/// A line under that header.
std::string line_of(const std::string& test, const Outcomes& outcomes,
                    Target target = Target::runtime);
std::string detail_lines(const Outcomes& outcomes, std::string (*part_of)(const Query&));
std::string lines_by_device(const Outcomes& outcomes);

TrainOptions usual_options();

}  // namespace gemmcast::accuracy
