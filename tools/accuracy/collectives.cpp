#include "collectives.hpp"

#include "figures.hpp"
#include "learn/family.hpp"

namespace gemmcast::accuracy {
namespace {

std::string lines_by_operation(const std::string& test, const Outcomes& outcomes) {
  return line_of(test, outcomes) + detail_lines(outcomes, [](const Query& query) {
           return learn::family_of(query).traits(query).variant;
         });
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
  std::string text(kScoreHeader);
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
  Outcomes engines;
  for (const Fold& fold :
       make_folds(bench.read_operations("engine-all-reduce"), Split::device, 0)) {
    const Rows others = where(rows, [&](const Measurement& row) {
      return row.query.device != fold.test.front()->query.device;
    });
    std::ranges::copy(held_out(std::array{Fold{joined(others, fold.training), fold.test}}),
                      std::back_inserter(engines));
  }
  return text + line_of("The engines' all-reduce, each GPU left out", engines) +
         lines_by_device(engines);
}

}  // namespace gemmcast::accuracy
