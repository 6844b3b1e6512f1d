#include "paper.hpp"

#include <algorithm>

#include "forest/random.hpp"
#include "gemmcast/error.hpp"
#include "learn/statistics.hpp"
#include "learn/trust.hpp"

namespace gemmcast {
namespace {

using namespace learn;

constexpr std::array<std::string_view, PaperModel::kFeatureCount> kPaperFeatureNames{
    "m", "n", "k", "block_m", "block_n", "block_k", "flops", "bytes", "arithmetic_intensity"};

forest::Matrix raw_features(const Rows& rows) {
  forest::Matrix features(rows.size(), kPaperFeatureNames.size());
  for (std::size_t index = 0; index < rows.size(); ++index) {
    if (rows[index]->query.operation) throw InputError("the paper's method knows only GEMMs");
    const Gemm& gemm = rows[index]->query.gemm;
    const Kernel& kernel = rows[index]->query.kernel;
    const auto m = static_cast<double>(gemm.m);
    const auto n = static_cast<double>(gemm.n);
    const auto k = static_cast<double>(gemm.k);
    // Outside the paper's own log the tile stands in, and -1 for no tile.
    const auto edge = [](std::optional<int> size) {
      return static_cast<double>(size.value_or(-1));
    };
    const auto& paper = rows[index]->paper;
    const std::array block =
        paper ? paper->requested_block
              : std::array{edge(kernel.tile_m), edge(kernel.tile_n), edge(kernel.tile_k)};
    const double bytes = 4 * (m * k + k * n + m * n) * static_cast<double>(gemm.batch);
    const std::array values{
        m, n, k, block[0], block[1], block[2], gemm.operations(), bytes, gemm.operations() / bytes};
    std::transform(values.begin(), values.end(), features.row(index).begin(),
                   [](double value) { return static_cast<float>(std::clamp(value, -1e30, 1e30)); });
  }
  return features;
}

forest::Matrix clipped_features(const PaperModel& model, const Rows& rows) {
  forest::Matrix features = raw_features(rows);
  for (std::size_t row = 0; row < features.rows(); ++row) {
    for (std::size_t column = 0; column < kPaperFeatureNames.size(); ++column) {
      features(row, column) =
          std::min(std::max(features(row, column), model.lowest[column]), model.highest[column]);
    }
  }
  return features;
}

Interval clip_range(std::vector<double> values) {
  return {quantile(values, 0.01), quantile(values, 0.99)};
}

}  // namespace

std::span<const std::string_view> paper_feature_names() { return kPaperFeatureNames; }

std::vector<Measurement> paper_rows(std::vector<Measurement> rows) {
  const auto has_reading = [](const Measurement& row) {
    return row.paper && row.paper->power_after_w > 0.0;
  };
  if (std::none_of(rows.begin(), rows.end(), has_reading)) return rows;
  Rows logged;
  for (Measurement& row : rows) {
    if (!row.paper) continue;
    row.power_w = has_reading(row) ? row.paper->power_after_w : std::nullopt;
    logged.push_back(&row);
  }
  // Over the whole log, before any row is dropped or held out: its figures depend on that order.
  const Interval runtimes_ms = paper_clip_range(logged, Target::runtime).value();
  const Interval powers_w = paper_clip_range(logged, Target::power).value();
  std::erase_if(rows, [&](const Measurement& row) { return row.paper && !has_reading(row); });
  for (Measurement& row : rows) {
    if (!row.paper) continue;
    row.runtime_ms = std::clamp(row.runtime_ms, runtimes_ms.low, runtimes_ms.high);
    row.power_w = std::clamp(row.power_w.value(), powers_w.low, powers_w.high);
  }
  return rows;
}

std::optional<Interval> paper_clip_range(const Rows& rows, Target target) {
  std::vector<double> values;
  for (const Measurement* row : rows) {
    if (const auto value = measured_value(*row, target)) values.push_back(*value);
  }
  return values.empty() ? std::nullopt : std::optional(clip_range(std::move(values)));
}

Model fit_paper_model(const Rows& rows, std::uint64_t seed, int threads) {
  if (rows.empty()) throw InputError("there are no rows to train on");
  PaperModel paper;
  const forest::Matrix features = raw_features(rows);
  for (std::size_t column = 0; column < kPaperFeatureNames.size(); ++column) {
    std::vector<double> values(rows.size());
    for (std::size_t row = 0; row < rows.size(); ++row) values[row] = features(row, column);
    const Interval range = clip_range(std::move(values));
    paper.lowest[column] = static_cast<float>(range.low);
    paper.highest[column] = static_cast<float>(range.high);
  }
  for (const Target target : kTargets) {
    const std::optional<Interval> range = paper_clip_range(rows, target);
    if (!range) continue;
    Rows known = rows;
    std::erase_if(known, [&](const Measurement* row) { return !measured_value(*row, target); });
    forest::Matrix targets(known.size(), 1);
    for (std::size_t row = 0; row < known.size(); ++row) {
      targets(row, 0) = static_cast<float>(
          std::clamp(measured_value(*known[row], target).value(), range->low, range->high));
    }
    paper.forests[static_cast<std::size_t>(target)] =
        forest::fit_random_forest(clipped_features(paper, known), targets,
                                  {.trees = 100, .max_depth = 6, .seed = seed, .threads = threads});
  }
  Model model;
  record_coverage(model, rows);
  model.paper = std::move(paper);
  return model;
}

void answer_as_paper(const PaperModel& model, const Rows& rows,
                     std::vector<Prediction>& predictions) {
  const forest::Matrix features = clipped_features(model, rows);
  std::array<std::optional<forest::Matrix>, kTargets.size()> outputs;
  for (std::size_t target = 0; target < outputs.size(); ++target) {
    if (const auto& trees = model.forests[target]) outputs[target] = trees->predict(features);
  }
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const auto value = [&](Target target) -> std::optional<double> {
      const auto& output = outputs[static_cast<std::size_t>(target)];
      return output ? std::optional<double>((*output)(row, 0)) : std::nullopt;
    };
    const Query& query = rows[row]->query;
    const double tflops = value(Target::throughput).value();
    predictions[row] = {.runtime_ms = value(Target::runtime).value(),
                        .tflops = tflops,
                        .peak_share = tflops / query.device->peak_tflops(query.gemm.dtype).value(),
                        .power_w = value(Target::power),
                        .energy_j = value(Target::energy),
                        .basis = predictions[row].basis,
                        .power_basis = predictions[row].power_basis};
  }
}

}  // namespace gemmcast
