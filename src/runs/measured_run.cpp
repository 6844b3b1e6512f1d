#include "measured_run.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "gemmcast/error.hpp"
#include "network/network.hpp"
#include "power/bill.hpp"
#include "serving/response.hpp"
#include "training/training.hpp"

namespace gemmcast {
namespace {

using Quantity = RunFigure::Quantity;

/// Over the prediction: how long it took, or else how much there was.
double slowness(const RunFigure& figure, double measured, double predicted) {
  return figure.quantity == Quantity::rate ? predicted / measured : measured / predicted;
}

std::string_view likely_cause(const RunFigure& figure, double ratio) {
  if (figure.quantity == Quantity::memory && ratio > 100) return "it may be in MiB or bytes";
  if (figure.quantity == Quantity::power && ratio > 1) return "it may be of several GPUs";
  if (figure.quantity == Quantity::time && ratio < 0.03) return "it may be in seconds";
  if (figure.quantity == Quantity::time && ratio > 30) return "it may be in microseconds";
  return "check its unit, the device and the settings";
}

bool is_possible(const MeasuredRun& run, const RunFigure& figure, double measured, double ratio,
                 double step_ms) {
  const Device& device = *run.standing.device;
  if (figure.quantity == Quantity::memory)
    return measured <= 1.1 * device.memory_gb && ratio > 0.01;
  if (figure.quantity == Quantity::power) return ratio > 0.1 && ratio < 5;
  // No software is a hundredfold off, unless the unit is.
  return ratio > 0.01 && ratio < 200 &&
         (!figure.is_of_step || kMostOverPeak * ratio * step_ms >= run.standing.least_ms);
}

}  // namespace

RunFigures network_figures() {
  static constexpr auto kFigures =
      std::to_array<RunFigure>({{"runtime_ms", Quantity::time, true},
                                {"samples_per_s", Quantity::rate, true},
                                {"output_tokens_per_s", Quantity::rate, true},
                                {"power_w", Quantity::power},
                                {"gpu_power_w", Quantity::power}});
  return kFigures;
}

RunFigures serving_figures() {
  static constexpr auto kFigures =
      std::to_array<RunFigure>({{"tpot_ms", Quantity::time, true},
                                {"ttft_ms", Quantity::time},
                                {"output_tokens_per_s", Quantity::rate},
                                {"gpu_power_w", Quantity::power},
                                {"tpot_p50_ms", Quantity::time, true, "tpot_ms"},
                                {"ttft_p50_ms", Quantity::time, false, "ttft_ms"},
                                {"tpot_p99_ms", Quantity::tail},
                                {"ttft_p99_ms", Quantity::tail},
                                {"cache_tokens", Quantity::tokens}});
  return kFigures;
}

RunFigures training_figures() {
  static constexpr auto kFigures =
      std::to_array<RunFigure>({{"tokens_per_s", Quantity::rate, true},
                                {"peak_memory_gib", Quantity::memory},
                                {"gpu_power_w", Quantity::power},
                                {"peak_memory_allocated_gib", Quantity::memory}});
  return kFigures;
}

std::optional<double> MeasuredRun::power_log_error(const Predicted& predicted) const {
  for (std::size_t at = 0; at < figures.size(); ++at) {
    if (figures[at].quantity == Quantity::power && measured.at(at) && predicted.values.at(at))
      return std::log(*measured.at(at) / *predicted.values.at(at));
  }
  return std::nullopt;
}

std::optional<double> MeasuredRun::step_log_error(const Predicted& predicted) const {
  for (std::size_t at = 0; at < figures.size(); ++at) {
    if (figures[at].is_of_step && measured.at(at) && predicted.values.at(at))
      return std::log(slowness(figures[at], *measured.at(at), predicted.values.at(at).value()));
  }
  return std::nullopt;
}

MeasuredRun measured_run(Costs& costs, const workload::Workload& workload, const NetworkJob& job) {
  const auto step = std::make_shared<const NetworkStep>(costs, workload, job);
  return {network_figures(), {}, step->standing(), [step](const Overheads& overheads) {
            const NetworkPrediction p = step->predict(overheads);
            return MeasuredRun::Predicted{{p.step.total_ms(), p.samples_per_s, std::nullopt,
                                           p.power_w, power::mean_w_of(p.gpu_power)},
                                          p.step.total_ms(),
                                          p.gpu_power};
          }};
}

MeasuredRun measured_generation(Costs& costs, const workload::Workload& workload,
                                const NetworkJob& job) {
  if (!workload.generates || job.trains())
    throw InputError("output_tokens_per_s is of a language model's inference");
  Server server = generation_of(costs, workload, NetworkStep(costs, workload, job).job());
  const auto response = std::make_shared<const Response>(server);
  return {network_figures(),
          {},
          response->standing(),
          [response, gpus = real(job.layout.gpus),
           copies = real(job.layout.replicas() * job.jobs)](const Overheads& overheads) {
            const ServingPrediction p = response->at(overheads);
            const std::optional<double> each_w = power::mean_w_of(p.gpu_power);
            return MeasuredRun::Predicted{
                {std::nullopt, std::nullopt, copies * p.output_tokens_per_s,
                 each_w ? std::optional(gpus * *each_w) : std::nullopt, each_w},
                p.tpot.mean_ms,
                p.gpu_power};
          }};
}

MeasuredRun measured_run(Costs& costs, const workload::Workload& workload, const Serving& serving) {
  Server server(costs, workload, serving);
  const auto response = std::make_shared<const Response>(server);
  return {
      serving_figures(), {}, response->standing(), [response](const Overheads& overheads) {
        const ServingPrediction p = response->at(overheads);
        return MeasuredRun::Predicted{
            {p.tpot.mean_ms, p.ttft.mean_ms, p.output_tokens_per_s, power::mean_w_of(p.gpu_power),
             p.tpot.p50_ms, p.ttft.p50_ms, p.tpot.p99_ms, p.ttft.p99_ms,
             p.start.cache_tokens > 0 ? std::optional(p.start.cache_tokens) : std::nullopt},
            p.tpot.mean_ms,
            p.gpu_power};
      }};
}

MeasuredRun measured_run(Costs& costs, const workload::Workload& workload,
                         const Training& training) {
  const auto step = std::make_shared<const TrainingStep>(costs, workload, training);
  return {training_figures(), {}, step->standing(), [step](const Overheads& overheads) {
            const TrainingPrediction p = step->predict(overheads);
            return MeasuredRun::Predicted{
                {p.tokens_per_s, p.memory.total_bytes() * 0x1p-30, power::mean_w_of(p.gpu_power),
                 p.memory.allocated_bytes() * 0x1p-30},
                p.step.total_ms(),
                p.gpu_power};
          }};
}

bool screen(MeasuredRun& run, Findings& findings) {
  const MeasuredRun::Predicted usual = run.predict(starting_overheads(run.standing.software));
  for (std::size_t at = 0; at < run.figures.size(); ++at) {
    const RunFigure& figure = run.figures[at];
    std::optional<double>& measured = run.measured.at(at);
    if (!usual.values.at(at)) measured.reset();
    if (!measured) continue;
    const double ratio = slowness(figure, *measured, usual.values.at(at).value());
    if (is_possible(run, figure, *measured, ratio, usual.step_ms)) continue;
    // A step's time that cannot be right casts doubt on the whole row.
    findings.note(
        fmt::format("with an impossible {} ({}); {} left out", figure.column,
                    likely_cause(figure, ratio), figure.is_of_step ? "the row is" : "that is"),
        run.location);
    if (figure.is_of_step) return false;
    measured.reset();
  }
  return run.measured != MeasuredRun::Values{};
}

}  // namespace gemmcast
