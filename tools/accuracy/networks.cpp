#include "networks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "app/jobs.hpp"
#include "core/text.hpp"
#include "learn/statistics.hpp"
#include "metered.hpp"
#include "network/network.hpp"

namespace gemmcast::accuracy {
namespace {

std::optional<std::int64_t> count_in(const Cells& row, const std::string& column) {
  return row.at(column).empty() ? std::nullopt : std::optional(parse_count(row.at(column), column));
}

/// Each row runs as its notes say.
class NetworkRows {
 public:
  [[nodiscard]] static workload::Workload workload_of(const Cells& row) {
    return workload::find_built_in(row.at("network"), count_in(row, "image_size")).value();
  }

  NetworkJob job_of(const Cells& row) {
    const std::string& framework = row.at("framework");
    const std::string compiler = note_of(row, "compiler"), parallel = note_of(row, "parallel");
    const bool is_compiled =
        framework.starts_with("vllm") || (!compiler.empty() && compiler != "none");
    NetworkSettings s{
        .mode = row.at("mode") == "train" ? Mode::train : Mode::infer,
        .batches = {count_in(row, "batch_per_gpu").value_or(1)},
        .gpus = {count_in(row, "gpus").value_or(1)},
        .sequence = count_in(row, "seq_len"),
        .layout = note_of(row, "layout") == "nhwc" ? ImageLayout::nhwc : ImageLayout::nchw,
        .stack = is_compiled ? Stack::compiled : Stack::eager,
        .parallelism = Parallelism::data};
    s.dtype = parse_dtype(row.at("dtype"));
    if (note_of(row, "optimizer") == "excluded") s.optimizer = Optimizer::none;
    if (parallel == "tp") s.parallelism = Parallelism::tensor;
    if (parallel == "pp") {
      s.parallelism = Parallelism::pipeline;
      s.microbatches = 1;
    }
    if (const std::string tokens = note_of(row, "avg_output_len"); !tokens.empty())
      s.new_tokens = parse_count(tokens, "avg_output_len");
    if (s.gpus[0] > 1 && !row.at("link").empty()) s.cluster.links = {row.at("link")};
    return jobs_of(workload_of(row), s, m_jobs.clusters_of({row.at("device")}, s.cluster).front())
        .front();
  }

  MeasuredRun run_of(const Cells& row, const NetworkJob& job) {
    MeasuredRun run = measured_run(m_jobs.costs(), workload_of(row), job);
    run.measured = {parse_number(row.at("latency_ms")), parse_number(row.at("samples_per_s"))};
    return run;
  }

  Generation generation_of(const Cells& row) {
    return predict_network(m_jobs.costs(), workload_of(row), job_of(row))
        .prediction.generation.value();
  }

 private:
  Session m_session;
  app::Jobs m_jobs{m_session};
};

struct Miss {
  const Cells* row;
  double error;
  std::optional<bool> is_covered{};
};
using Misses = std::vector<Miss>;
using HeldOut = std::vector<std::shared_ptr<const JobModel>>;

Misses step_misses(const PublicRuns& runs, const HeldOut& models) {
  Misses found;
  for (std::size_t at = 0; at < runs.size(); ++at) {
    if (!models[at]) continue;
    const auto [run, column, trial] = outcomes_of(*models[at], {&runs[at].tested}).front();
    const double ratio = trial.predicted / trial.measured;
    found.push_back({&runs[at].row, std::abs((column == "runtime_ms" ? ratio : 1 / ratio) - 1),
                     trial.is_covered});
  }
  return found;
}

/// A run of replicas is held against the median of its like on one GPU. The second are the misses
/// of linear scaling.
std::pair<Misses, Misses> speed_up_misses(const PublicRuns& runs, const HeldOut& models) {
  const auto key_of = [](const Cells& row) {
    std::string key;
    for (const char* column :
         {"source", "device", "framework", "network", "dtype", "mode", "batch_per_gpu"})
      key += row.at(column);
    return key;
  };
  std::map<std::string, std::vector<double>> rates_alone;
  for (const auto& [row, run, fitted, path] : runs) {
    if (row.at("gpus") == "1" && run.measured[1])
      rates_alone[key_of(row)].push_back(*run.measured[1]);
  }
  NetworkRows reader;
  std::pair<Misses, Misses> found;
  for (std::size_t at = 0; at < runs.size(); ++at) {
    const auto& [row, run, fitted, path] = runs[at];
    if (row.at("gpus") == "1") continue;
    NetworkJob job = reader.job_of(row);
    std::vector<double>& alone = rates_alone[key_of(row)];
    if (job.layout.replicas() == 1 || !job.trains() || alone.empty()) continue;
    const double measured = run.measured[1].value() / learn::quantile(alone, 0.5);
    const double gpus = real(std::exchange(job.layout.gpus, 1));
    const Overheads overheads = overheads_of(*models[at], run.standing.software, job.device());
    const double predicted = run.predict(overheads).values[1].value() /
                             reader.run_of(row, job).predict(overheads).values[1].value();
    found.first.push_back({&row, std::abs(predicted / measured - 1)});
    found.second.push_back({&row, std::abs(gpus / measured - 1)});
  }
  return found;
}

/// Of those that have all these cells, and pass the test.
std::string miss_line(
    const std::string& test, Misses found, const Cells& cells,
    const std::function<bool(const Cells&)>& passes = [](const Cells&) { return true; }) {
  std::erase_if(found, [&](const Miss& miss) {
    return !std::ranges::includes(*miss.row, cells) || !passes(*miss.row);
  });
  std::ranges::sort(found, {}, &Miss::error);
  const auto count = static_cast<double>(found.size());
  double mean_pct = 0;
  double covered_pct = 0;
  for (const Miss& miss : found) {
    mean_pct += 100 * miss.error / count;
    covered_pct += miss.is_covered == true ? 100 / count : 0;
  }
  const double median_pct = 100 * found.at(found.size() / 2).error;
  const bool has_intervals =
      std::ranges::all_of(found, [](const Miss& miss) { return miss.is_covered.has_value(); });
  return fmt::format("| {0} | {1} | {2}{3:.1f}%{2} | {4:.1f}% | {5} |\n", test, found.size(),
                     emphasis(test), mean_pct, median_pct,
                     has_intervals ? fmt::format("{:.0f}%", covered_pct) : "");
}

std::string generation_lines(const Bench& bench) {
  NetworkRows reader;
  const std::vector<Cells> rows = rows_of(bench.folder() + "/system/networks.csv");
  std::map<std::string, Misses> by_figure;
  for (const Cells& row : rows) {
    // llama.cpp's rows are among the servers'.
    if (note_of(row, "phase") != "serving") continue;
    const Generation predicted = reader.generation_of(row);
    const double rate = parse_number(row.at("samples_per_s")).value();
    by_figure["serving"].push_back({&row, std::abs(predicted.tokens_per_s / rate - 1)});
    if (const auto joules = parse_number(note_of(row, "joules_per_token")))
      by_figure["joules"].push_back(
          {&row, std::abs(predicted.joules_per_token.value() / *joules - 1)});
  }
  return miss_line("`ml-energy`: joules per token", by_figure["joules"], {}) +
         miss_line("… tokens/s", by_figure["serving"], {});
}

}  // namespace

PublicRuns network_runs(const Bench& bench) {
  NetworkRows reader;
  PublicRuns runs;
  for (const Cells& row : rows_of(bench.folder() + "/system/networks.csv")) {
    if (!note_of(row, "phase").empty()) continue;
    // Today's PyTorch is what `eager` and `compiled` stand for. A count of parameters says which
    // variant of an image network ran.
    const std::string& framework = row.at("framework");
    const bool is_typical = framework == "pytorch-hf" ||
                            (framework.starts_with("pytorch") && !note_of(row, "mparams").empty());
    runs.push_back(public_run(row, reader.run_of(row, reader.job_of(row)), is_typical ? 0.5 : 50));
  }
  for (PublicRun& run : power_lab_runs(bench)) {
    if (run.fitted) runs.push_back(std::move(run));
  }
  return runs;
}

std::string test_networks(Bench& bench) {
  const PublicRuns runs = network_runs(bench);
  const HeldOut by_device = held_out_by(runs, [](const Cells& row) { return row.at("device"); });
  const auto is_compiled = [](const Cells& row) {
    return !note_of(row, "compiler").empty() && note_of(row, "compiler") != "none";
  };
  const HeldOut by_network = held_out_by(runs, [&](const Cells& row) {
    return row.at("source") == "timm" && row.at("mode") == "infer" && is_compiled(row)
               ? row.at("network")
               : "";
  });
  const Misses steps = step_misses(runs, by_device);
  const auto [speed_ups, linear] = speed_up_misses(runs, by_device);
  const auto is_amd = [](const Cells& row) { return row.at("device").starts_with("mi"); };
  const auto has_many = [](const Cells& row) { return count_in(row, "gpus") > 8; };
  const auto is_in_a_node = [&](const Cells& row) {
    return !has_many(row) &&
           (row.at("source").starts_with("lambda") || row.at("source") == "tf-benchmarks-2017");
  };
  std::string text =
      "| Test | Rows | Mean error | Median | In 90% interval |\n|---|--:|--:|--:|--:|\n";
  text +=
      miss_line("`neusight`, NVIDIA, one GPU: inference", steps,
                {{"source", "neusight"}, {"gpus", "1"}, {"mode", "infer"}}, std::not_fn(is_amd));
  text += miss_line("… training", steps, {{"source", "neusight"}, {"gpus", "1"}, {"mode", "train"}},
                    std::not_fn(is_amd));
  text += miss_line("`timm` inference, eager", steps, {{"source", "timm"}, {"mode", "infer"}},
                    std::not_fn(is_compiled));
  text += miss_line("… compiled, each network left out instead", step_misses(runs, by_network), {});
  text += miss_line("Training speed-up over one GPU, 2 to 8 GPUs", speed_ups, {}, is_in_a_node);
  text += miss_line("… assuming linear scaling instead", linear, {}, is_in_a_node);
  text += miss_line("… 16 to 64 GPUs", speed_ups, {}, has_many);
  text += miss_line("`neusight`, AMD", steps, {{"source", "neusight"}, {"gpus", "1"}}, is_amd);
  text += miss_line("`neusight`, four GPUs: data, tensor and pipeline", steps,
                    {{"source", "neusight"}, {"gpus", "4"}, {"mode", "train"}});
  text += miss_line("`timm` training", steps, {{"source", "timm"}, {"mode", "train"}});
  for (const std::string source :
       {"cnn-benchmarks", "lambda-pytorch", "lambda-tensorflow", "nvidia-dle", "tf-benchmarks-2017",
        "energaizer", "joulebench", "tu-berlin"})
    text += miss_line("`" + source + "`: step time", steps, {{"source", source}});
  return text + generation_lines(bench);
}

}  // namespace gemmcast::accuracy
