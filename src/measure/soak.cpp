#include "soak.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>

#include "gemmcast/error.hpp"
#include "rows.hpp"
#include "statistics.hpp"

namespace gemmcast::measure {
namespace {

// Less than this is within what a shared or boosting device does from one minute to the next.
constexpr double kLeastKeptShare = 0.95;

double tflops_of(const Gemm& gemm, std::span<const SoakSample> samples) {
  std::vector<double> runtimes_ms;
  for (const SoakSample& sample : samples) runtimes_ms.push_back(sample.runtime_ms);
  return gemm.operations() / median(runtimes_ms) * 1e-9;
}

std::string change(std::string_view what, std::optional<double> first, std::optional<double> last,
                   std::string_view unit) {
  return first && last ? fmt::format("; {} {:.0f} to {:.0f} {}", what, *first, *last, unit) : "";
}

}  // namespace

const LogFormat& soak_format() {
  // There is no runtime_ms, so that a soak's log cannot be taken for rows to learn from.
  static const LogFormat format{{"started", "elapsed_s", "tflops", "power_w", "clock_mhz", "temp_c",
                                 "throttle", "device", "dtype", "kernel", "shape", "source"},
                                3};
  return format;
}

SoakVerdict judge_soak(const Gemm& gemm, const std::vector<SoakSample>& samples) {
  const std::span all(samples);
  const auto end = all.last((all.size() + 3) / 4);
  const double first_tflops = tflops_of(gemm, all.first((all.size() + 9) / 10));
  const double last_tflops = tflops_of(gemm, end);
  SoakVerdict verdict{last_tflops >= kLeastKeptShare * first_tflops, last_tflops / first_tflops};
  const Conditions& first = all.front().conditions;
  const Conditions& last = all.back().conditions;
  verdict.sentence = fmt::format(
      "the device {} its speed: {:.4g} TFLOP/s at first and {:.4g} at the end ({:+.1f}%){}{}{}",
      verdict.keeps_speed ? "keeps" : "does not keep", first_tflops, last_tflops,
      100 * (verdict.speed_share - 1), change("power", first.power_w, last.power_w, "W"),
      change("clock", first.clock_mhz, last.clock_mhz, "MHz"),
      change("temperature", first.temperature_c, last.temperature_c, "C"));
  std::set<std::string> reasons;
  for (const SoakSample& sample : end) {
    const auto& held_by = sample.conditions.throttle_reasons;
    if (held_by) reasons.insert(held_by->begin(), held_by->end());
  }
  if (!reasons.empty()) verdict.sentence += fmt::format("; held by {}", fmt::join(reasons, ", "));
  return verdict;
}

SoakVerdict run_soak(Protocol& protocol, const Point& point, double duration_s, AppendLog& log,
                     const std::function<void(const Row&, double)>& show) {
  const Gemm& gemm = point.query.gemm;
  const std::string started = time_stamp();
  std::vector<SoakSample> samples;
  const double interval_s = std::clamp(duration_s / 10, 0.2, 1.0);
  const PointResult outcome =
      protocol.soak(point, duration_s, interval_s, [&](const SoakSample& sample) {
        samples.push_back(sample);
        const Conditions& seen = sample.conditions;
        const Row row{started,
                      sample.elapsed_s,
                      gemm.operations() / sample.runtime_ms * 1e-9,
                      cell_of(seen.power_w),
                      cell_of(seen.clock_mhz),
                      cell_of(seen.temperature_c),
                      throttle_cell(seen),
                      point.query.device->name,
                      cell_of(to_string(gemm.dtype)),
                      point.label,
                      shape_text(gemm),
                      cell_of(kSource)};
        log.append(row);
        show(row, sample.elapsed_s);
      });
  if (outcome.status != Status::ok) {
    throw OperationError(fmt::format("cannot soak {}: {}: {}", describe(point),
                                     to_string(outcome.status), outcome.reason));
  }
  SoakVerdict verdict = judge_soak(gemm, samples);
  if (outcome.company >= Company::shared) verdict.sentence += "; another job shared the device";
  return verdict;
}

}  // namespace gemmcast::measure
