#include "networks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "forest/parallel.hpp"
#include "gemmcast/system/fitting.hpp"

namespace gemmcast::accuracy {
namespace {

using system::Observation;
using Quantity = Observation::Figure;

struct Miss {
  double error;
  std::optional<bool> is_covered{};
};

/// All-reduces by source, device, link and number of GPUs.
std::map<std::array<std::string, 4>, std::vector<system::CollectiveTiming>> read_all_reduces(
    const Bench& bench) {
  std::map<std::array<std::string, 4>, std::vector<system::CollectiveTiming>> series;
  TableReader table(bench.folder() + "/system/collectives.csv", {"op"});
  const auto text = [&](std::string_view name) {
    return std::string(table.text(table.column(name)));
  };
  while (table.next()) {
    if (text("op") == "all_reduce")
      series[{text("source"), text("device"), text("link"), text("gpus")}].push_back(
          {table.number(table.column("bytes")).value(),
           table.number(table.column("runtime_ms")).value()});
  }
  return series;
}

class NetworkTests {
 public:
  explicit NetworkTests(Bench& bench)
      : m_bench(bench),
        m_all(system::read_observations(bench.folder() + "/system/networks.csv", m_predictor,
                                        bench.catalogue())) {}

  std::string run() {
    const auto by_device =
        hold_out([](const Observation& one) { return one.plan.run().device->name; });
    const auto of = [](const std::string& source, system::Mode mode,
                       Quantity figure = Quantity::step_ms) {
      return [=](const Observation& one) {
        return one.source == source && one.plan.run().mode == mode && one.figure == figure;
      };
    };
    const auto both = [](auto left, auto right) {
      return [=](const Observation& one) { return left(one) && right(one); };
    };
    const auto is_one_nvidia = [](const Observation& one) {
      return one.plan.run().gpus == 1 && one.plan.run().device->architecture.sm_version > 0;
    };
    const auto is_eager = [](const Observation& one) {
      return one.plan.run().stack == system::Stack::eager;
    };
    using enum system::Mode;
    report("`neusight`, NVIDIA, one GPU: inference",
           misses(by_device, both(of("neusight", infer), is_one_nvidia)));
    report("… training", misses(by_device, both(of("neusight", train), is_one_nvidia)));
    report("`timm` inference, eager", misses(by_device, both(of("timm", infer), is_eager)));
    const auto is_compiled_timm = both(of("timm", infer), std::not_fn(is_eager));
    const auto by_network =
        hold_out([&](const Observation& one) { return is_compiled_timm(one) ? one.network : ""; });
    report("… compiled, each network left out instead", misses(by_network, is_compiled_timm));
    test_speed_ups(by_device);
    test_all_reduces();
    report("`ml-energy`: joules per token",
           misses(by_device, of("ml-energy", infer, Quantity::joules_per_token)));
    report("… tokens/s", misses(by_device, of("ml-energy", infer, Quantity::tokens_per_s)));
    report("`neusight`, AMD", misses(by_device, [&](const Observation& one) {
             return one.source == "neusight" && one.plan.run().gpus == 1 && !is_one_nvidia(one);
           }));
    report("`neusight`, four GPUs: data, tensor and pipeline",
           misses(by_device, both(of("neusight", train),
                                  [](const Observation& one) { return one.plan.run().gpus > 1; })));
    report("`timm` training", misses(by_device, of("timm", train)));
    for (const std::string source : {"cnn-benchmarks", "lambda-pytorch", "lambda-tensorflow",
                                     "nvidia-dle", "tf-benchmarks-2017"})
      report("`" + source + "`: step time", misses(by_device, [&](const Observation& one) {
               return one.source == source && one.figure == Quantity::step_ms;
             }));
    report("`llama-cpp-bench`: decode",
           misses(by_device, of("llama-cpp-bench", infer, Quantity::decode_ms)));
    report("… prefill", misses(by_device, of("llama-cpp-bench", infer, Quantity::first_token_ms)));
    report("… Apple M1", misses(by_device, [](const Observation& one) {
             return one.plan.run().device->name == "apple-m1";
           }));
    return "| Test | Rows | Mean error | Median | In 90% interval |\n|---|--:|--:|--:|--:|\n" +
           m_lines;
  }

 private:
  using HeldOut = std::map<const Observation*, const system::Software*>;

  /// For each observation, constants fitted without those of its group. An empty name is never held
  /// out.
  HeldOut hold_out(const std::function<std::string(const Observation&)>& group_of) {
    std::set<std::string> names;
    for (const Observation& one : m_all) names.insert(group_of(one));
    names.erase("");
    const std::vector<std::string> groups(names.begin(), names.end());
    auto& fits = m_fits.emplace_back(groups.size());
    forest::parallel_for(groups.size(), forest::available_threads(), [&](std::size_t at) {
      std::vector<const Observation*> kept;
      for (const Observation& one : m_all) {
        if (group_of(one) != groups[at]) kept.push_back(&one);
      }
      fits[at] = fit_software(kept, system::starting_software());
    });
    HeldOut held_out;
    for (const Observation& one : m_all) {
      if (!group_of(one).empty())
        held_out[&one] = &fits[static_cast<std::size_t>(std::ranges::find(groups, group_of(one)) -
                                                        groups.begin())];
    }
    return held_out;
  }

  static std::vector<Miss> misses(const HeldOut& held_out,
                                  const std::function<bool(const Observation&)>& is_tested) {
    std::vector<Miss> found;
    for (const auto& [one, software] : held_out) {
      if (!is_tested(*one)) continue;
      Miss& miss =
          found.emplace_back(Miss{std::abs(one->predicted(*software) / one->measured - 1)});
      if (one->figure == Quantity::step_ms)
        miss.is_covered = one->plan.predict(*software).step_interval_ms.contains(one->measured);
    }
    return found;
  }

  void report(const std::string& test, std::vector<Miss> found) {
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
    m_lines += fmt::format("| {0} | {1} | {2}{3:.1f}%{2} | {4:.1f}% | {5} |\n", test, found.size(),
                           emphasis(test), mean_pct, median_pct,
                           has_intervals ? fmt::format("{:.0f}%", covered_pct) : "");
  }

  void test_speed_ups(const HeldOut& by_device) {
    const auto is_tested = [](const Observation& one) {
      return one.figure == Quantity::speed_up && one.plan.run().gpus <= 8 &&
             (one.source.starts_with("lambda") || one.source == "tf-benchmarks-2017");
    };
    report("Training speed-up over one GPU, 2 to 8 GPUs", misses(by_device, is_tested));
    std::vector<Miss> linear;
    for (const Observation& one : m_all) {
      if (is_tested(one))
        linear.push_back({std::abs(static_cast<double>(one.plan.run().gpus) / one.measured - 1)});
    }
    report("… assuming linear scaling instead", linear);
    report("… 16 to 64 GPUs", misses(by_device, [](const Observation& one) {
             return one.figure == Quantity::speed_up && one.plan.run().gpus > 8;
           }));
  }

  void test_all_reduces() {
    constexpr std::size_t kFolds = 5;
    std::vector<Miss> all, smooth;
    std::map<std::string, std::vector<Miss>> by_source;
    for (auto& [key, timings] : read_all_reduces(m_bench)) {
      std::ranges::sort(timings, {}, &system::CollectiveTiming::bytes);
      for (std::size_t fold = 0; fold < kFolds; ++fold) {
        std::vector<system::CollectiveTiming> kept;
        for (std::size_t at = 0; at < timings.size(); ++at) {
          if (at % kFolds != fold) kept.push_back(timings[at]);
        }
        const system::AllReduceCurve curve = fit_all_reduce(kept);
        system::AllReduceCurve plain = curve;
        plain.corrections.clear();
        for (std::size_t at = fold; at < timings.size(); at += kFolds)
          smooth.push_back({std::abs(plain.time_ms(timings[at].bytes) / timings[at].time_ms - 1)});
        for (std::size_t at = fold; at < timings.size(); at += kFolds)
          by_source[key[0].substr(0, key[0].find('-'))].push_back(all.emplace_back(
              Miss{std::abs(curve.time_ms(timings[at].bytes) / timings[at].time_ms - 1)}));
      }
    }
    report("An imported all-reduce, message sizes held out", all);
    for (const auto& [source, found] : by_source) report("… `" + source + "`", found);
    report("… latency and bandwidth alone, without interpolation", smooth);
  }

  Bench& m_bench;
  Predictor m_predictor{built_in_model()};
  std::vector<Observation> m_all;
  std::deque<std::vector<system::Software>> m_fits;
  std::string m_lines;
};

}  // namespace

std::string test_networks(Bench& bench) { return NetworkTests(bench).run(); }

std::string fit_all_reduce_table(const Bench& bench) {
  // Vidur's small sizes are mostly noise, the L40S host is unusual, and the P100's is not
  // described.
  const std::map<std::string, std::pair<std::string, double>> fabrics{
      {"a100-sxm-80gb", {"nvlink3", 300}}, {"h100-sxm", {"nvlink4", 450}},
      {"h200-sxm", {"nvlink4", 450}},      {"b200", {"nvlink5", 900}},
      {"gtx-1080-ti", {"pcie", 12.8}},     {"titan-x-pascal", {"pcie", 12.8}}};
  std::map<std::tuple<std::string, double, std::string>, std::vector<system::CollectiveTiming>>
      pooled;
  for (const auto& [key, timings] : read_all_reduces(bench)) {
    const auto fabric = fabrics.find(key[1]);
    if (key[0] == "vidur" || fabric == fabrics.end()) continue;
    std::ranges::copy(
        timings, std::back_inserter(pooled[{fabric->second.first, fabric->second.second, key[3]}]));
  }
  std::string text = "fabric,link_gb_s,gpus,start_us,algorithm_gb_s,switch_us,switch_bytes\n";
  for (const auto& [key, timings] : pooled) {
    const system::AllReduceCurve curve = fit_all_reduce(timings);
    text += fmt::format("{},{},{},{:.3g},{:.4g},{:.3g},{:.0f}\n", std::get<0>(key),
                        std::get<1>(key), std::get<2>(key), curve.latency_us, curve.algorithm_gb_s,
                        curve.switch_us, curve.switch_bytes);
  }
  return text;
}

}  // namespace gemmcast::accuracy
