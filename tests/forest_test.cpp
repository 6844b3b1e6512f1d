#include "forest/parallel.hpp"
#include "support.hpp"

namespace gemmcast::test {
namespace {

using namespace forest;

struct Sample {
  Matrix features;
  Matrix targets;
  std::vector<float> first_target;
};

/// Two targets of the first three features. The other features are noise.
Sample sample(std::size_t rows, std::uint64_t seed, std::size_t columns = 5) {
  Sample data{Matrix(rows, columns), Matrix(rows, 2), {}};
  Random random(seed);
  for (std::size_t row = 0; row < rows; ++row) {
    const auto x = data.features.row(row);
    for (float& value : x) value = static_cast<float>(random.uniform());
    data.targets(row, 0) = x[0] > 0.5F ? 2 * x[1] : -x[2];
    data.targets(row, 1) = x[1] * x[1];
    data.first_target.push_back(data.targets(row, 0));
  }
  return data;
}

double mean_miss(const std::vector<float>& predicted, const std::vector<float>& targets) {
  double sum = 0;
  for (std::size_t row = 0; row < targets.size(); ++row)
    sum += std::abs(predicted[row] - targets[row]);
  return sum / static_cast<double>(targets.size());
}

/// The layout as the header describes it, with no SIMD.
float walk(const BoostedTrees& trees, std::span<const float> features) {
  constexpr std::size_t kGroup = BoostedTrees::kGroupTrees;
  float sum = 0;
  for (std::size_t group = 0; group < trees.group_scales.size(); ++group) {
    int total = 0;
    for (std::size_t tree = 0; tree < kGroup; ++tree) {
      std::size_t leaf = 0;
      for (std::size_t level = 0; level < trees.depth; ++level) {
        const std::size_t at = (group * trees.depth + level) * kGroup + tree;
        const std::size_t feature = trees.split_features[at];
        const auto bin = std::count_if(trees.edges.begin() + trees.edge_starts[feature],
                                       trees.edges.begin() + trees.edge_starts[feature + 1],
                                       [&](float edge) { return edge < features[feature]; });
        if (bin > trees.split_bins[at]) leaf |= std::size_t{1} << level;
      }
      total += trees.leaves[((group * kGroup + tree) << trees.depth) + leaf];
    }
    sum += trees.group_scales[group] * static_cast<float>(total);
  }
  return sum;
}

}  // namespace

TEST(RandomForest, LearnsSeveralOutputsAndWhichFeaturesMatter) {
  const Sample training = sample(2000, 1);
  const Sample test = sample(200, 2);
  const RandomForest trees = fit_random_forest(training.features, training.targets, {.trees = 20});
  const Matrix predicted = trees.predict(test.features);
  for (std::size_t output = 0; output < 2; ++output) {
    double miss = 0;
    for (std::size_t row = 0; row < 200; ++row)
      miss += std::abs(predicted(row, output) - test.targets(row, output));
    EXPECT_LT(miss / 200, 0.03);
  }
  EXPECT_TRUE(trees.is_well_formed());
  EXPECT_LT(trees.importance[3] + trees.importance[4], 0.01);
}

TEST(RandomForest, DependsOnTheSeedAndNotOnThreads) {
  const Sample data = sample(500, 1);
  const auto leaves = [&](std::uint64_t seed, int threads) {
    return fit_random_forest(data.features, data.targets,
                             {.trees = 9, .feature_share = 0.5, .seed = seed, .threads = threads})
        .leaf_values;
  };
  EXPECT_EQ(leaves(0, 1), leaves(0, 4));
  EXPECT_NE(leaves(0, 1), leaves(1, 1));
}

TEST(BoostedTrees, LearnThroughWildRows) {
  Sample training = sample(3000, 1);
  for (std::size_t row = 0; row < 3000; row += 20) training.first_target[row] += 50;
  const Sample test = sample(300, 2);
  const BoostedTrees trees =
      fit_boosted_trees(training.features, training.first_target, {}, {.trees = 256});
  EXPECT_LT(mean_miss(trees.predict(test.features), test.first_target), 0.06);
}

TEST(BoostedTrees, LeanToTheLeastPercentageError) {
  // Whatever the features, 40% of the times are 1 and the rest 2.5. The median is 2.5, which is
  // off by 60% on average, while 1 is off by 36%.
  const Sample data = sample(3000, 1);
  std::vector<float> log_times(3000, std::log(2.5F));
  std::fill_n(log_times.begin(), 1200, 0.0F);
  const auto mean_log_time = [&](double lean) {
    // A narrow threshold makes the loss the absolute error.
    const BoostedTrees trees = fit_boosted_trees(
        data.features, log_times, {}, {.trees = 256, .depth = 4, .huber_width = 0.1, .lean = lean});
    return mean_miss(trees.predict(sample(300, 2).features), std::vector<float>(300, 0.0F));
  };
  EXPECT_GT(mean_log_time(0), 0.5);
  EXPECT_LT(mean_log_time(1), 0.3);
}

TEST(BoostedTrees, GiveTheSameBitsByRowByBlockAndByHand) {
  const Sample data = sample(291, 1, 70);
  for (int depth = 4; depth <= 8; ++depth) {
    const BoostedTrees trees = fit_boosted_trees(
        data.features, data.first_target, {}, {.trees = 64, .depth = depth, .feature_share = 0.1});
    ASSERT_TRUE(trees.is_well_formed());
    const std::vector<float> together = trees.predict(data.features);
    for (std::size_t row = 0; row < together.size(); row += 5) {
      ASSERT_EQ(together[row], trees.predict(data.features.row(row)));
      ASSERT_EQ(together[row], walk(trees, data.features.row(row)));
    }
  }
}

TEST(BoostedTrees, DoNotDependOnThreads) {
  const Sample data = sample(12000, 1, 24);
  const auto leaves = [&](int threads) {
    return fit_boosted_trees(data.features, data.first_target, {},
                             {.trees = 32, .row_share = 1, .feature_share = 1, .threads = threads})
        .leaves;
  };
  EXPECT_EQ(leaves(1), leaves(3));
}

TEST(Forests, RefuseDataThatIsNotFinite) {
  Sample data = sample(10, 1);
  data.features(3, 1) = NAN;
  EXPECT_THROW(fit_random_forest(data.features, data.targets, {}), std::invalid_argument);
  EXPECT_THROW(fit_boosted_trees(data.features, data.first_target, {}, {}), std::invalid_argument);
}

TEST(ParallelFor, PassesOnAnException) {
  EXPECT_THROW(parallel_for(100, 3, [](std::size_t) { throw std::range_error("job"); }),
               std::range_error);
}

}  // namespace gemmcast::test
