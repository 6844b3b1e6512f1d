#include "figures.hpp"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "bench.hpp"
#include "forest/parallel.hpp"
#include "learn/scopes.hpp"
#include "ops/gemm/estimator.hpp"
#include "ops/gemm/paper.hpp"

namespace gemmcast::accuracy {
namespace {

void append(std::vector<Outcome>& all, const std::vector<Outcome>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

std::map<std::string, Rows> by_device(const Rows& rows) {
  std::map<std::string, Rows> groups;
  for (const Measurement* row : rows) groups[row->query.device->name].push_back(row);
  return groups;
}

/// The plain roofline for time, and "always the limit" for power.
std::vector<Outcome> roofline_outcomes(std::vector<Outcome> outcomes) {
  for (auto& [row, prediction] : outcomes) {
    const double runtime_ms = physics::roofline_ms(row->query);
    const double power_w = row->query.limit_w();
    prediction = {
        .runtime_ms = runtime_ms, .power_w = power_w, .energy_j = power_w * runtime_ms * 1e-3};
  }
  return outcomes;
}

double mean_error_pct(const std::vector<Outcome>& outcomes) {
  return score(outcomes, Target::runtime).value().mean_error_pct;
}

/// The model's features, then the SM count and bandwidth, which tell the devices apart.
forest::Matrix features_of(const Model& model, const Rows& rows, std::vector<double>& physical_ms) {
  const std::size_t count = learn::family_of(rows.front()->query).features().size();
  forest::Matrix features(rows.size(), count + 2);
  physical_ms.resize(rows.size());
  for (const auto& context : learn::group_by_context(rows)) {
    const Query& like = rows[context.front()]->query;
    const auto physics = learn::physics_for(model, like);
    for (const std::size_t index : context) {
      const physics::Estimate estimate = physics->estimate(rows[index]->query);
      physics->describe(rows[index]->query, estimate, features.row(index).first(count));
      physical_ms[index] = estimate.runtime_ms;
      features(index, count) = static_cast<float>(like.device->sm_count);
      features(index, count + 1) = static_cast<float>(like.device->memory_gb_s);
    }
  }
  return features;
}

std::string percent(std::optional<double> value) {
  return value ? fmt::format("{:.{}f}%", *value, *value < 10 ? 2 : *value < 100 ? 1 : 0) : "";
}

}  // namespace

std::string line_of(const std::string& test, const Outcomes& outcomes, Target target) {
  const Score ours = score(outcomes, target).value();
  return fmt::format("| {0} | {1} | {2}{3:.1f}%{2} | {4:.1f}% | {5:.1f}% |\n", test, ours.rows,
                     emphasis(test), ours.mean_error_pct, ours.median_error_pct,
                     ours.coverage_pct.value());
}

std::string detail_lines(const Outcomes& outcomes, std::string (*part_of)(const Query&)) {
  std::map<std::string, Outcomes> parts;
  for (const Outcome& outcome : outcomes) parts[part_of(outcome.row->query)].push_back(outcome);
  std::string text;
  for (const auto& [name, part] : parts) text += line_of("… `" + name + "`", part);
  return text;
}

std::string lines_by_device(const Outcomes& outcomes) {
  return detail_lines(outcomes, [](const Query& query) { return query.device->name; });
}

TrainOptions usual_options() { return {.threads = forest::available_threads()}; }

Model Contest::run(const Fold& fold) {
  Model model = train(fold.training, usual_options()).model;
  append(ours, outcomes_of(model, fold.test));

  // The paper's forest knows nothing of devices, so it gets the test device's rows alone if any.
  const auto training = by_device(fold.training);
  std::optional<Model> pooled;
  for (const auto& [device, test] : by_device(fold.test)) {
    const auto own = training.find(device);
    if (own == training.end() && !pooled)
      pooled = fit_paper_model(fold.training, 0, usual_options().threads);
    append(paper, outcomes_of(own == training.end()
                                  ? pooled.value()
                                  : fit_paper_model(own->second, 0, usual_options().threads),
                              test));
  }
  return model;
}

Figure figure_of(std::string test, const Contest& contest, Target target) {
  const std::optional<Score> paper = score(contest.paper, target);
  return {std::move(test), score(contest.ours, target).value(),
          paper ? std::optional(paper->mean_error_pct) : std::nullopt,
          score(roofline_outcomes(contest.ours), target).value().mean_error_pct};
}

std::vector<Figure> figures_by_device(const Contest& contest, Target target) {
  std::map<std::string, Contest> parts;
  for (const Outcome& outcome : contest.ours)
    parts[outcome.row->query.device->name].ours.push_back(outcome);
  for (const Outcome& outcome : contest.paper)
    parts[outcome.row->query.device->name].paper.push_back(outcome);
  std::vector<Figure> figures;
  figures.reserve(parts.size());
  for (const auto& [device, part] : parts)
    figures.push_back(figure_of("… `" + device + "`", part, target));
  return figures;
}

ResidualTrial try_residual_learners(const Fold& fold, const Model& trained) {
  std::vector<double> physical_ms;
  const forest::Matrix features = features_of(trained, fold.training, physical_ms);
  forest::Matrix residuals(fold.training.size(), 1);
  for (std::size_t row = 0; row < fold.training.size(); ++row) {
    residuals(row, 0) =
        static_cast<float>(std::log(fold.training[row]->runtime_ms / physical_ms[row]));
  }
  const forest::Matrix corrections =
      forest::fit_random_forest(
          features, residuals,
          {.min_rows_per_leaf = 3, .feature_share = 0.33, .threads = usual_options().threads})
          .predict(features_of(trained, fold.test, physical_ms));
  std::vector<Outcome> physics;
  std::vector<Outcome> bagged;
  for (std::size_t row = 0; row < fold.test.size(); ++row) {
    physics.push_back({fold.test[row], {.runtime_ms = physical_ms[row]}});
    bagged.push_back(
        {fold.test[row], {.runtime_ms = physical_ms[row] * std::exp(corrections(row, 0))}});
  }
  return {mean_error_pct(physics), mean_error_pct(bagged),
          mean_error_pct(outcomes_of(trained, fold.test))};
}

std::string markdown_table(const std::vector<Figure>& figures) {
  std::string text =
      "| Test | Rows | gemmcast | Median | In 90% interval | Paper's forest | Roofline |\n"
      "|---|--:|--:|--:|--:|--:|--:|\n";
  for (const auto& [test, ours, paper_error_pct, roofline_error_pct] : figures) {
    text += fmt::format("| {0} | {1} | {2}{3}{2} | {4} | {5} | {6} | {7} |\n", test, ours.rows,
                        emphasis(test), percent(ours.mean_error_pct),
                        percent(ours.median_error_pct), percent(ours.coverage_pct),
                        percent(paper_error_pct), percent(roofline_error_pct));
  }
  return text;
}

}  // namespace gemmcast::accuracy
