#include "plans.hpp"

#include <fmt/format.h>

#include "gemmcast/error.hpp"
#include "power_records.hpp"
#include "serving/serving.hpp"
#include "training/training.hpp"
#include "unused.hpp"

namespace gemmcast {
namespace {

std::vector<Cluster> clusters_to_search(app::Jobs& jobs, const PlanSettings& settings,
                                        const Listener& listener) {
  std::vector<Cluster> clusters = jobs.clusters_of(settings.devices, settings.cluster);
  if (std::ranges::none_of(
          clusters, [](const Cluster& one) { return one.usd_per_gpu_hour || one.purchase_usd; }))
    listener.unused({"price", "purchase"}, "as no device of the plan has one");
  return clusters;
}

std::size_t top_of(const PlanSettings& settings) {
  return static_cast<std::size_t>(settings.top.value_or(10));
}

}  // namespace

ServingResult Session::plan(const ServingRequest& request) {
  const PlanSettings& settings = request.settings;
  const Listener& listener = m_options.listener;
  app::tell_unused(listener, request);
  app::Jobs jobs(*this);
  ServingResult result{jobs.workload_of(settings)};
  const std::vector<Cluster> clusters = clusters_to_search(jobs, settings, listener);
  result.choice = search_serving(jobs.costs(), result.workload, jobs.load_of(request), clusters,
                                 request.goal, top_of(settings));
  for (const ServingOption& option : result.choice.options)
    jobs.check_model(result.workload, option.serving, {Phase::decode});
  for (const std::string& refusal : result.choice.refusals) listener.warn("left out: " + refusal);
  const ServingOption& best = result.choice.options.front();
  for (const std::string& warning : engines::launch_of(result.workload, best).warnings)
    listener.warn(warning);
  if (request.part == ServingRequest::Part::limits && best.binds.empty())
    app::require_limits(result.choice.limits, best.serving.device());
  if (request.draws || request.part == ServingRequest::Part::load)
    result.choice.load_curve =
        load_curve_of(jobs.costs(), result.workload, best, request.goal.targets);
  if (request.draws || request.part == ServingRequest::Part::timeline)
    result.choice.timeline = Server(jobs.costs(), result.workload, best.serving).timeline();
  if (request.part == ServingRequest::Part::load && result.choice.load_curve.empty())
    throw InputError("--show load needs continuous batching");
  if (!best.binds.empty())
    listener.warn(result.failure = "no plan meets the goal. The closest is bound by " + best.binds);
  return result;
}

TrainingResult Session::plan(const TrainingRequest& request) {
  const PlanSettings& settings = request.settings;
  app::tell_unused(m_options.listener, request);
  app::Jobs jobs(*this);
  TrainingResult result{jobs.workload_of(settings)};
  const std::vector<Cluster> clusters = clusters_to_search(jobs, settings, m_options.listener);
  result.choice =
      search_training(jobs.costs(), result.workload,
                      jobs.training_of(request, *clusters.front().device), clusters, request.goal);
  result.choice.options.resize(std::min(result.choice.options.size(), top_of(settings)));
  for (const TrainingOption& option : result.choice.options)
    jobs.check_model(result.workload, option.training, {Phase::whole});
  const auto& [best, prediction] = result.choice.options.front();
  if (!prediction.fits) {
    result.failure =
        fmt::format("no layout fits: the closest needs {:.1f} GiB of {:.1f}",
                    prediction.memory.total_bytes() * 0x1p-30, best.device().usable_gib);
  } else if (request.goal.days && result.choice.options.front().days() > request.goal.days) {
    result.failure = "no layout finishes in time";
  }
  if (!result.failure.empty()) m_options.listener.warn(result.failure);
  for (const std::string& advice : result.choice.advice) m_options.listener.note(advice);
  if (request.part == TrainingRequest::Part::limits && prediction.fits)
    app::require_limits(result.choice.limits, best.device());
  if (request.part == TrainingRequest::Part::scaling)
    result.scaling = scaling_of(jobs.costs(), result.workload, best);
  return result;
}

}  // namespace gemmcast
