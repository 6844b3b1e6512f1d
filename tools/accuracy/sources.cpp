#include "sources.hpp"

#include <map>

#include "data/text_source.hpp"
#include "forest/random.hpp"
#include "learn/scopes.hpp"

namespace gemmcast::accuracy {
namespace {

/// What a file's own columns do not say. Model-labelled, from each collection script.
struct Method {
  std::string file;
  std::optional<Timer> timer{};
  OperandValues operands = OperandValues::random;
  Accumulator fp16_sums = Accumulator::fp32;
};

// The order decides the samples. Repeats serve only to gauge the noise, and are not here.
const std::vector<Method> kMethods{{"aiconfigurator"},
                                   {"aiconfigurator-power"},
                                   {"apex"},
                                   {"autoheuristic-cublas", Timer::events},
                                   {"autoheuristic-triton", Timer::events},
                                   {"clblast"},
                                   {"cookbook", Timer::host},
                                   {.file = "deepbench", .fp16_sums = Accumulator::fp16},
                                   {"cutlass-2080ti"},
                                   {"dvfs"},
                                   {"gpperf-cutlass"},
                                   {"gpperf-tiled"},
                                   {"llmservingsim"},
                                   {"neusight"},
                                   {"pipeweave"},
                                   {.file = "power-cap", .operands = OperandValues::constant},
                                   {.file = "powersensor3", .operands = OperandValues::constant},
                                   {"vidur"}};

/// Of the many kinds of operands that were tried, the two that a query can name.
std::vector<Measurement> input_values(const Bench& bench) {
  TableReader table(std::make_unique<TextSource>(bench.folder() + "/gemm/input-values.csv.gz"), {});
  std::vector<Measurement> rows;
  read_measurements(table, bench.catalogue(), {.on_row = [&](const Measurement& row) {
                      const std::string_view kind = table.text(table.column("x_input"));
                      if (kind == "baseline" || kind == "gaussian-stddev") rows.push_back(row);
                      if (kind == "bits" && table.number(table.column("x_input_level")) == 0.0)
                        rows.emplace_back(row).query.operands = OperandValues::constant;
                    }});
  // The only fp16 and fp32 rows with an A100 PCIe's power. As in the other labs' file, a tuned
  // library stands in for the vendor's.
  for (Measurement& row : rows) {
    if (!row.query.kernel.simt_only || row.query.gemm.dtype == Dtype::fp32) row.query.kernel = {};
  }
  return rows;
}

}  // namespace

Rows all_gemms(Bench& bench) {
  std::vector<Measurement> rows;
  for (const Method& method : kMethods) {
    for (const Measurement* read : bench.read(method.file)) {
      Measurement& row = rows.emplace_back(*read);
      row.source = method.file.substr(0, method.file.find('-'));
      row.query.timer = method.timer;
      row.query.operands = method.operands;
      if (row.query.gemm.dtype == Dtype::fp16) row.query.gemm.accumulator = method.fp16_sums;
    }
  }
  std::ranges::move(input_values(bench), std::back_inserter(rows));
  Rows all = bench.keep(std::move(rows));
  for (const char* path :
       {"labs/gemm.csv.gz", "operations/quantised-gemm.csv.gz", "power/kernels.csv.gz"})
    std::ranges::copy(bench.read_file(path), std::back_inserter(all));
  return all;
}

Rows sample_for_training(const Rows& rows) {
  constexpr std::size_t kMostRows = 1500;
  std::map<std::string, Rows> setups;
  for (const Measurement* row : rows) {
    if (row->query.kernel.family == kVendorFamily)
      setups[row->source + learn::context_key(row->query)].push_back(row);
  }
  Rows sample;
  for (auto& [key, own] : setups) {
    forest::Random(0).shuffle(own);
    own.resize(std::min(own.size(), own.front()->query.engine ? kMostRows / 3 : kMostRows));
    sample.insert(sample.end(), own.begin(), own.end());
  }
  return sample;
}

}  // namespace gemmcast::accuracy
