// Our side of bench/compare.py, on one thread. Each command prints its figures as JSON.
//
//   gemmcast-bench bagged  TRAINING TEST TREES DEPTH [PREDICTIONS]
//   gemmcast-bench boosted TRAINING TEST TREES DEPTH [LEARNING RATE]
//   gemmcast-bench predict MEASUREMENTS
//   gemmcast-bench batch   MEASUREMENTS
//   gemmcast-bench scaling
//   gemmcast-bench replay  LOG
//
// TRAINING and TEST are CSV files whose target columns come last and start with y.

#include <fmt/format.h>
#include <fmt/os.h>
#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

#include "app/jobs.hpp"
#include "app/support.hpp"
#include "gemmcast/gemmcast.hpp"
#include "importers/import.hpp"
#include "learn/evaluation.hpp"
#include "network/network.hpp"
#include "serving/server.hpp"
#include "store/model_file.hpp"
#include "tune/candidates.hpp"
#include "tune/ranking.hpp"

namespace {

using gemmcast::forest::Matrix;

struct Dataset {
  Matrix features;
  Matrix targets;
};

Dataset read_dataset(const std::string& path) {
  gemmcast::TableReader table(path, {"y0"});
  const std::size_t columns = table.names().size();
  const std::size_t feature_count = table.column("y0").value();
  std::vector<float> values;
  while (table.next()) {
    for (std::size_t column = 0; column < columns; ++column)
      values.push_back(static_cast<float>(table.number(column).value()));
  }
  const std::size_t rows = values.size() / columns;
  Dataset dataset{Matrix(rows, feature_count), Matrix(rows, columns - feature_count)};
  for (std::size_t row = 0; row < rows; ++row) {
    std::copy_n(&values[row * columns], feature_count, dataset.features.row(row).begin());
    std::copy_n(&values[row * columns + feature_count], columns - feature_count,
                dataset.targets.row(row).begin());
  }
  return dataset;
}

double best_seconds(int runs, const auto& work) {
  double best = HUGE_VAL;
  for (int run = 0; run < runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min(
        best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

double mean_squared_error(const Matrix& predicted, const Matrix& targets) {
  double sum = 0;
  for (std::size_t row = 0; row < targets.rows(); ++row) {
    for (std::size_t output = 0; output < targets.columns(); ++output) {
      const double error = predicted(row, output) - targets(row, output);
      sum += error * error;
    }
  }
  return sum / static_cast<double>(targets.rows() * targets.columns());
}

void time_bagged(const Dataset& training, const Dataset& test, int trees, int depth,
                 const std::string& predictions_path) {
  gemmcast::forest::RandomForest forest;
  const double fit_s = best_seconds(1, [&] {
    forest = gemmcast::forest::fit_random_forest(
        training.features, training.targets,
        {.trees = trees, .max_depth = depth, .bootstrap = trees > 1});
  });
  const Matrix predicted = forest.predict(test.features);
  fmt::print("{{\"fit_s\": {}, \"mean_squared_error\": {}, \"importance\": [{}]}}\n", fit_s,
             mean_squared_error(predicted, test.targets), fmt::join(forest.importance, ", "));
  if (predictions_path.empty()) return;
  auto file = fmt::output_file(predictions_path);
  for (std::size_t row = 0; row < predicted.rows(); ++row)
    file.print("{}\n", fmt::join(predicted.row(row), ","));
}

void time_boosted(const Dataset& training, const Dataset& test, int trees, int depth,
                  double learning_rate) {
  std::vector<float> targets(training.targets.rows());
  for (std::size_t row = 0; row < targets.size(); ++row) targets[row] = training.targets(row, 0);
  const auto ensemble = gemmcast::forest::fit_boosted_trees(training.features, targets, {},
                                                            {.trees = trees,
                                                             .depth = depth,
                                                             .learning_rate = learning_rate,
                                                             .feature_share = 1,
                                                             .huber_width = 10});
  std::vector<float> outputs;
  const double predict_s = best_seconds(3, [&] { outputs = ensemble.predict(test.features); });
  Matrix predicted(outputs.size(), 1);
  for (std::size_t row = 0; row < outputs.size(); ++row) predicted(row, 0) = outputs[row];
  fmt::print("{{\"predict_s\": {}, \"mean_squared_error\": {}}}\n", predict_s,
             mean_squared_error(predicted, test.targets));
}

/// Whole predictions from the built-in model, one call at a time.
void time_predictions(const std::string& path) {
  gemmcast::Session session;
  const auto rows = gemmcast::read_measurements(path, session.catalogue(),
                                                gemmcast::app::read_options({}, session));
  gemmcast::Predictor predictor(gemmcast::built_in_model());
  double total_ms = 0;
  const double seconds = best_seconds(3, [&] {
    total_ms = 0;
    for (const auto& row : rows) total_ms += predictor.predict(row.query).runtime_ms;
  });
  fmt::print("{{\"call_s\": {}, \"predicted_ms\": {}}}\n",
             seconds / static_cast<double>(rows.size()), total_ms);
}

/// The same in batches, from queries that are already made.
void time_batches(const std::string& path) {
  constexpr std::size_t kBatchRows = 4096;
  const gemmcast::Catalogue catalogue;
  std::vector<gemmcast::Query> queries;
  for (const auto& row : gemmcast::read_measurements(path, catalogue)) queries.push_back(row.query);
  gemmcast::Predictor predictor(gemmcast::built_in_model());
  const double seconds = best_seconds(3, [&] {
    for (std::size_t first = 0; first < queries.size(); first += kBatchRows)
      std::ignore = predictor.predict(
          std::span(queries).subspan(first, std::min(kBatchRows, queries.size() - first)));
  });
  fmt::print("{{\"batch_s\": {}}}\n", seconds);
}

void time_scaling() {
  namespace tune = gemmcast::tune;
  const gemmcast::Catalogue catalogue;
  gemmcast::Predictor predictor(gemmcast::built_in_model());
  std::vector<gemmcast::Query> queries;
  for (std::int64_t m = 200; m < 4200; m += 20)
    queries.push_back({{.m = m, .n = 1024, .k = 4096}, catalogue.find("a100").device});
  std::vector<tune::Candidate> candidates =
      tune::space_for(queries.front(), {.is_wide = true}).candidates;
  candidates.erase(candidates.begin(), candidates.end() - 100);
  const auto each_s = [&](const auto& work) {
    return best_seconds(9, [&] { std::ranges::for_each(queries, work); }) /
           static_cast<double>(queries.size());
  };
  const double single_s = each_s([&](const gemmcast::Query& query) { predictor.predict(query); });
  const double ranking_s =
      each_s([&](const gemmcast::Query& query) { tune::rank(predictor, query, candidates); });

  const gemmcast::workload::Workload llama =
      gemmcast::workload::find_built_in("llama_3.1_70b").value();
  gemmcast::workload::Workload deep = llama;
  for (gemmcast::workload::Operation& operation : deep.operations) operation.count *= 10;
  const auto h100 = catalogue.find("h100-sxm").device;
  const gemmcast::Cluster cluster{h100, std::make_shared<const gemmcast::Fabric>("auto", *h100)};
  const gemmcast::NetworkSettings serving{.batches = {8}};
  const auto network_s = [&](const gemmcast::workload::Workload& workload,
                             const gemmcast::NetworkSettings& settings) {
    const gemmcast::NetworkJob job = jobs_of(workload, settings, cluster).front();
    return each_s([&](const gemmcast::Query&) {
      gemmcast::Costs costs(gemmcast::built_in_model());
      predict_network(costs, workload, job);
    });
  };
  const auto training_s = [&](std::int64_t gpus) {
    return network_s(llama, {.mode = gemmcast::Mode::train, .gpus = {gpus}, .tensor = 4});
  };
  const double gemms_s = each_s([&](const gemmcast::Query&) {
    gemmcast::Predictor fresh(gemmcast::built_in_model());
    for (const gemmcast::workload::Operation& operation : llama.operations) {
      const auto* layer = std::get_if<gemmcast::workload::MatMul>(&operation.form);
      if (layer == nullptr) continue;
      for (const std::int64_t m : {8, 4096})
        fresh.predict({{m, layer->n, layer->k}, h100, {}, gemmcast::Regime::cold});
    }
  });
  fmt::print(
      R"({{"single_s": {}, "ranking_s": {}, "gemms_s": {}, "network_s": {}, "deep_s": {}, "gpus_8_s": {}, "gpus_4096_s": {}}})",
      single_s, ranking_s, gemms_s, network_s(llama, serving), network_s(deep, serving),
      training_s(8), training_s(4096));
}

/// A whole answer for one plan, with nothing remembered, once the log has been read.
void time_replay(const std::string& path) {
  gemmcast::Session session;
  gemmcast::app::Jobs jobs(session);
  const gemmcast::ServingRequest request{.settings = {"llama-3.1-8b", {"h100-sxm"}},
                                         .serving = {{.engine = gemmcast::ServingEngine::vllm}},
                                         .traffic = path};
  const gemmcast::Serving serving = jobs.one_job(request);
  const gemmcast::workload::Workload& workload = jobs.workload_of(request.settings);
  const gemmcast::Model& model = session.model();
  const auto memory_mb = [](const std::string& name) {
    std::ifstream status("/proc/self/status");
    double kilobytes = 0;
    for (std::string word; status >> word && word != name;) {
    }
    status >> kilobytes;
    return kilobytes / 1000;
  };
  // The peak then starts again from what is held now.
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;
  const double before_mb = memory_mb("VmRSS:");
  const double seconds = best_seconds(3, [&] {
    gemmcast::Costs costs(model);
    gemmcast::Server(costs, workload, serving).predict();
  });
  fmt::print(R"({{"seconds": {}, "grown_mb": {}}})", seconds, memory_mb("VmHWM:") - before_mb);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.at(0) == "predict") {
      time_predictions(words.at(1));
      return 0;
    }
    if (words[0] == "batch") {
      time_batches(words.at(1));
      return 0;
    }
    if (words[0] == "replay") {
      time_replay(words.at(1));
      return 0;
    }
    if (words[0] == "scaling") {
      time_scaling();
      return 0;
    }
    const Dataset training = read_dataset(words.at(1));
    const Dataset test = read_dataset(words.at(2));
    const int trees = std::stoi(words.at(3));
    const int depth = std::stoi(words.at(4));
    if (words[0] == "boosted") {
      time_boosted(training, test, trees, depth, words.size() > 5 ? std::stod(words[5]) : 0.1);
    } else {
      time_bagged(training, test, trees, depth, words.size() > 5 ? words[5] : "");
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gemmcast-bench: %s (bench/timings.cpp gives the usage)\n", error.what());
    return 2;
  }
}
