#include <fmt/format.h>

#include "app/plans.hpp"
#include "app/power_records.hpp"
#include "core/text.hpp"
#include "serving/engines/start.hpp"
#include "text.hpp"

namespace gemmcast::cli {
namespace {

std::string plans_text(const Records& plans) {
  return app::render(Format::table, app::records_of(app::shown_plans(plans)));
}

/// Otherwise a dear GPU seems to win on cost.
std::string price_note(const PlanSettings& settings, Objective objective) {
  const bool lacks_a_price =
      std::max(settings.cluster.hourly_usd.size(), settings.cluster.purchase_usd.size()) <
      settings.devices.size();
  return objective == Objective::cost && settings.devices.size() > 1 && lacks_a_price
             ? "Devices with no --price come after the others, by GPU time, not by dollars.\n"
             : "";
}

std::string figure(const Record& plan, std::string_view column) {
  return short_number(plan.number(column).value_or(0));
}

std::string parts_line(const Record& plan, std::string_view label, std::string_view unit) {
  std::vector<std::string> parts;
  double total = 0;
  for (const auto& [name, value] :
       app::parts_of(plan, fmt::format("pred_{}_", label), "_" + to_lower(unit))) {
    parts.push_back(fmt::format("{} {}", name,
                                value < 100 ? fmt::format("{:.2g}", value) : short_number(value)));
    total += value;
  }
  return line(label, fmt::format("{} {}: {}", short_number(total), unit, fmt::join(parts, ", ")));
}

std::string first_plan_lines(const Record& plan) {
  std::string text =
      parts_line(plan, "step", "ms") + parts_line(plan, "memory", "GiB") +
      line("basis", plan.text("basis") + ", of the kernels that take most of the time");
  if (const auto low_w = plan.number("pred_gpu_power_lo_w"))
    text +=
        line("power", fmt::format("{} W for each GPU, 90% interval {}; {} W in all",
                                  figure(plan, "pred_gpu_power_w"),
                                  range_text(*low_w, plan.number("pred_gpu_power_hi_w").value()),
                                  figure(plan, "pred_facility_w")));
  text += bill_lines(plan);
  if (!plan.text("estimated").empty())
    text += line("estimate", "no measurement checks " + plan.text("estimated"));
  return text;
}

/// A limit is advised only to those who ask about energy.
std::string limit_line(auto request, const auto& result) {
  if (result.choice.limits.empty() ||
      (request.goal.objective != Objective::energy && !request.goal.most_slowdown_pct))
    return "";
  request.part = decltype(request.part)::limits;
  return line("energy", app::limit_advice_text(app::records_of(request, result)));
}

std::string launch_lines(const Launch& launch) {
  std::string text;
  for (const auto& [label, command] : {std::pair{"start", launch.command},
                                       {"other nodes", launch.other_nodes},
                                       {"power limit", launch.power_limit}}) {
    if (!command.empty()) text += line(label, command);
  }
  for (const std::string& note : launch.notes) text += line("note", printable(note));
  return text;
}

}  // namespace

std::string text_of(const ServingRequest& request, const ServingResult& result) {
  constexpr std::size_t kFrontPoints = 6;
  const Records plans = app::records_of(request, result);
  if (request.part == ServingRequest::Part::front) return plans_text(plans);
  if (request.part == ServingRequest::Part::limits) return limits_text(plans);
  const Record& first = plans.front();
  const auto& [serving, prediction, replicas, binds] = result.choice.options.front();
  std::string text = fmt::format(
      "{} in {}, {:g} tokens in and {:g} out, {}\n\n{}{}\nThe first plan{}\n",
      printable(result.workload.name), first.text("weights"), serving.input_tokens,
      serving.output_tokens, serving.engine ? to_string(*serving.engine) : "a typical engine",
      plans_text(plans), price_note(request.settings, request.goal.objective),
      binds.empty() ? "" : " is bound by " + binds);
  text += line("TPOT", fmt::format("{} ms, 90% interval {}", figure(first, "pred_tpot_ms"),
                                   range_text(prediction.tpot_interval_ms.low,
                                              prediction.tpot_interval_ms.high)));
  if (prediction.ttft_p99_ms)
    text += line("99th centile",
                 fmt::format("TTFT {} ms, TPOT {} ms", figure(first, "pred_ttft_p99_ms"),
                             figure(first, "pred_tpot_p99_ms")));
  text +=
      line("throughput",
           fmt::format("{} tokens/s on {:g} GPUs in all; prefill takes {:.0f}% of the time",
                       short_number(static_cast<double>(replicas) * prediction.output_tokens_per_s),
                       result.choice.options.front().total_gpus(), 100 * prediction.prefill_share));
  text += first_plan_lines(first);
  text += line("cache", fmt::format("{:.0f} tokens; requests of up to {}",
                                    prediction.start.cache_tokens, prediction.start.max_length));
  text += limit_line(request, result);
  text += launch_lines(engines::launch_of(result.workload, result.choice.options.front()));

  const auto& front = result.choice.front;
  Records shown;
  for (std::size_t at = 0; at < front.size(); at += 1 + front.size() / kFrontPoints)
    shown.push_back(
        app::record_of(front[at], &result.workload)
            .add("split", app::split_text(app::record_of(front[at], &result.workload))));
  if (front.size() < 2) return text;
  return text + "\nThe front, in part: --show front has it all\n" +
         brief_table(shown, {{"device", "device"},
                             {"gpus", "GPUs"},
                             {"split", "split"},
                             {"pred_batch", "batch"},
                             {"pred_user_tokens_per_s", "tokens/s/user"},
                             {"pred_gpu_tokens_per_s", "tokens/s/GPU"}});
}

std::string text_of(const TrainingRequest& request, const TrainingResult& result) {
  const Records plans = app::records_of(request, result);
  if (request.part == TrainingRequest::Part::limits) return limits_text(plans);
  if (request.part != TrainingRequest::Part::plans) return plans_text(plans);
  const Record& first = plans.front();
  const auto& [training, prediction] = result.choice.options.front();
  std::string text = fmt::format(
      "{} in {}, {} sequences of {} tokens in a step\n\n{}{}\nThe first plan\n",
      printable(result.workload.name), to_string(training.dtype), training.global_batch,
      training.sequence, plans_text(plans), price_note(request.settings, request.goal.objective));
  text += line("step time", fmt::format("{} ms, 90% interval {}", figure(first, "pred_step_ms"),
                                        range_text(prediction.step_interval_ms.low,
                                                   prediction.step_interval_ms.high)));
  text += first_plan_lines(first);
  if (prediction.is_close)
    text += line("close", prediction.fits
                              ? "it may not fit: the memory is within a tenth of the board's"
                              : "it may yet fit: the memory is within a tenth of the board's");
  if (training.tokens)
    text += line("whole run", fmt::format("{} days, {} GPU-hours", figure(first, "pred_days"),
                                          figure(first, "pred_gpu_hours")));
  return text + limit_line(request, result);
}

}  // namespace gemmcast::cli
