#include "collectives.hpp"

#include <fmt/format.h>

#include <map>

#include "figures.hpp"
#include "learn/family.hpp"

namespace gemmcast::accuracy {
namespace {

using Outcomes = std::vector<Outcome>;

std::string line_of(const std::string& test, const Outcomes& outcomes) {
  const Score ours = score(outcomes, Target::runtime).value();
  return fmt::format("| {0} | {1} | {2}{3:.1f}%{2} | {4:.1f}% | {5:.1f}% |\n", test, ours.rows,
                     emphasis(test), ours.mean_error_pct, ours.median_error_pct,
                     ours.coverage_pct.value());
}

std::string lines_by_operation(const std::string& test, const Outcomes& outcomes) {
  std::map<std::string, Outcomes> parts;
  for (const Outcome& outcome : outcomes) {
    const Query& query = outcome.row->query;
    parts[std::string(learn::family_of(query).traits(query).variant)].push_back(outcome);
  }
  std::string text = line_of(test, outcomes);
  for (const auto& [operation, part] : parts) text += line_of("… `" + operation + "`", part);
  return text;
}

Outcomes held_out(std::span<const Fold> folds, bool is_built_in_recipe = true) {
  Outcomes all;
  for (const Fold& fold : folds)
    std::ranges::copy(
        outcomes_of(train(is_built_in_recipe ? trusted_collectives(fold.training) : fold.training,
                          usual_options())
                        .model,
                    fold.test),
        std::back_inserter(all));
  return all;
}

}  // namespace

Rows trusted_collectives(const Rows& rows) {
  // Vidur's profiler counts the wait for a late peer, so within a node its small all-reduces take
  // either their own time or about 40 µs.
  return where(rows, [](const Measurement& row) {
    const learn::Family& family = learn::family_of(row.query);
    const learn::Traits traits = family.traits(row.query);
    return row.source != "vidur" || traits.variant != "all_reduce" || traits.unit == "network" ||
           family.sizes(row.query).fixed[0] >= 1U << 23U;
  });
}

std::string test_collectives(Bench& bench) {
  const Rows rows = bench.read_collectives();
  const std::vector<Fold> folds = make_folds(rows, Split::shape, 0);
  std::string text =
      "| Test | Rows | Mean error | Median | In 90% interval |\n|---|--:|--:|--:|--:|\n";
  text +=
      line_of("Message sizes held out: the validation fold", held_out(std::span(folds).first(1)));
  text += lines_by_operation("Message sizes held out: the four test folds",
                             held_out(std::span(folds).subspan(1)));
  for (const std::string lab : {"aiconfigurator", "vidur"}) {
    const auto is_own = [&](const Measurement& row) { return row.source.starts_with(lab); };
    text += lines_by_operation("`" + lab + "` alone, message sizes held out",
                               held_out(make_folds(where(rows, is_own), Split::shape, 0), false));
    text += line_of("All of `" + lab + "` left out", held_out(std::array{split_off(rows, is_own)}));
  }
  return text;
}

}  // namespace gemmcast::accuracy
