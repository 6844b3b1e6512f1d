#include "evaluation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "family.hpp"
#include "forest/random.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

using GroupKey = std::array<std::uint64_t, 3>;

GroupKey group_of(const Measurement& row, std::size_t index, Split split) {
  const auto [varying, fixed] = learn::family_of(row.query).sizes(row.query);
  switch (split) {
    case Split::random: return {index};
    case Split::shape: return {varying, fixed[0], fixed[1]};
    case Split::weights: return {fixed[0], fixed[1]};
    case Split::device: return {forest::Random::stream_of(row.query.device->name)};
  }
  return {};
}

std::optional<double> mean_of_known(const std::vector<Score>& scores, auto Score::*member) {
  double sum = 0;
  double count = 0;
  for (const Score& one : scores) {
    const std::optional<double> value = one.*member;
    sum += value.value_or(0);
    count += value ? 1 : 0;
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

}  // namespace

std::vector<Score> averaged(const std::vector<std::vector<Score>>& repeats) {
  std::vector<Score> all;
  for (const std::vector<Score>& scores : repeats) {
    for (const Score& one : scores) {
      const auto is_alike = [&](const Score& other) {
        return other.target == one.target && other.device == one.device;
      };
      if (std::ranges::any_of(all, is_alike)) continue;
      std::vector<Score> alike;
      for (const std::vector<Score>& repeat : repeats)
        std::ranges::copy_if(repeat, std::back_inserter(alike), is_alike);
      Score& average = all.emplace_back(one);
      for (const auto member : {&Score::r2, &Score::coverage_pct})
        average.*member = mean_of_known(alike, member);
      for (const auto member :
           {&Score::mean_error_pct, &Score::median_error_pct, &Score::p90_error_pct})
        average.*member = mean_of_known(alike, member).value();
    }
  }
  return all;
}

std::vector<Fold> make_folds(const Rows& rows, Split split, std::uint64_t seed) {
  std::map<GroupKey, std::size_t> fold_of_group;
  for (std::size_t index = 0; index < rows.size(); ++index)
    fold_of_group[group_of(*rows[index], index, split)];
  if (fold_of_group.size() < 2) {
    static constexpr std::array<std::string_view, 4> kGroups{"rows", "shapes",
                                                             "weight shapes (n, k)", "devices"};
    throw InputError(fmt::format("this split needs at least 2 {}, and the files have {}",
                                 kGroups[static_cast<std::size_t>(split)], fold_of_group.size()));
  }
  std::vector<Fold> folds(split == Split::device ? fold_of_group.size()
                                                 : std::min<std::size_t>(5, fold_of_group.size()));
  std::vector<std::size_t> places(fold_of_group.size());
  std::iota(places.begin(), places.end(), std::size_t{0});
  forest::Random(seed).shuffle(places);
  auto place = places.begin();
  for (auto& [group, fold] : fold_of_group) fold = *place++ % folds.size();

  for (std::size_t index = 0; index < rows.size(); ++index) {
    const std::size_t tested_in = fold_of_group[group_of(*rows[index], index, split)];
    for (std::size_t fold = 0; fold < folds.size(); ++fold) {
      (fold == tested_in ? folds[fold].test : folds[fold].training).push_back(rows[index]);
    }
  }
  return folds;
}

std::size_t count_twins(const Fold& fold) {
  const auto key = [](const Measurement* row) {
    const Query& query = row->query;
    const learn::Family& family = learn::family_of(query);
    return std::tuple(group_of(*row, 0, Split::shape), family.operations(query),
                      family.traits(query).variant, query.device.get());
  };
  std::set<decltype(key(nullptr))> trained;
  for (const Measurement* row : fold.training) trained.insert(key(row));
  return static_cast<std::size_t>(
      std::count_if(fold.test.begin(), fold.test.end(),
                    [&](const Measurement* row) { return trained.contains(key(row)); }));
}

Evaluation cross_validate(const Rows& rows, const EvaluationOptions& options) {
  Evaluation evaluation;
  std::vector<std::vector<Score>> repeats;
  for (std::size_t repeat = 0; repeat < options.repeats; ++repeat) {
    TrainOptions training = options.training;
    training.seed += repeat;
    std::vector<Fold> folds = make_folds(rows, options.split, training.seed);
    folds.resize(std::min(folds.size(), options.most_folds));
    std::vector<Outcome> outcomes;
    for (std::size_t fold = 0; fold < folds.size(); ++fold) {
      training.progress = [&](std::string_view step) {
        options.training.progress(fmt::format("fold {} of {}: {}", repeat * folds.size() + fold + 1,
                                              options.repeats * folds.size(), step));
      };
      Model model = train(folds[fold].training, training).model;
      const std::vector<Outcome> tested = outcomes_of(model, folds[fold].test);
      outcomes.insert(outcomes.end(), tested.begin(), tested.end());
      if (repeat == 0 && options.split == Split::random)
        evaluation.twins += count_twins(folds[fold]);
      if (repeat == 0 && fold == 0) evaluation.model = std::move(model);
    }
    repeats.push_back(score_by_device(outcomes));
    if (repeat == 0) evaluation.outcomes = std::move(outcomes);
  }
  evaluation.scores = averaged(repeats);
  return evaluation;
}

}  // namespace gemmcast
