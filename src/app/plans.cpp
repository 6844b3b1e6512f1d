#include "plans.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "networks.hpp"
#include "unused.hpp"

namespace gemmcast {
namespace app {
namespace {

template <typename Sets>
FittedConstants fitted_constants(const auto& request, Session& session) {
  const auto trials = read_trials({*request.settings.fit}, request, session);
  if (std::ranges::none_of(
          trials, [](const auto& trial) { return trial.measured != decltype(trial.measured){}; }))
    throw InputError(*request.settings.fit + " has no measured figures");
  Sets sets = constants_for<Sets>(request.settings);
  sets.fit_each(trials);
  return sets.values();
}

template <typename Option>
void keep_top(std::vector<Option>& options, const PlanSettings& settings) {
  options.resize(std::min(options.size(), static_cast<std::size_t>(settings.top.value_or(10))));
}

}  // namespace

const workload::Workload& Plans::workload_of(const PlanSettings& settings) {
  constexpr std::size_t kMostRemembered = 1024;
  if (!settings.config) throw InputError("give a model: a built-in name or a config.json");
  if (const auto known = m_workloads.find({*settings.config, settings.weights});
      known != m_workloads.end())
    return known->second;
  if (m_workloads.size() == kMostRemembered) m_workloads.clear();
  const NetworkSettings format{.weights = settings.weights};
  const Networks networks(format, m_session);
  workload::Workload workload = networks.load(*settings.config);
  networks.warn_of_uncosted(workload);
  return m_workloads[{*settings.config, settings.weights}] = std::move(workload);
}

const system::Machine& Plans::machine_of(const std::string& name, const PlanSettings& settings) {
  constexpr std::size_t kMostRemembered = 1024;
  const std::string key =
      fmt::format("{}\n{}\n{} {}", name, fmt::join(settings.links, "\n"),
                  settings.gpus_per_node.value_or(0), settings.network_gbps.value_or(0));
  if (const auto known = m_machines.find(key); known != m_machines.end()) return known->second;
  if (m_machines.size() == kMostRemembered) m_machines.clear();
  const auto device = m_session.device(name);
  NetworkSettings links{.links = settings.links, .node_gpus = settings.gpus_per_node};
  if (settings.network_gbps)
    links.network_gbps = *settings.network_gbps / system::real(settings.gpus_per_node.value_or(8));
  // A rack that is all on one switch is one node, unless the user describes another network.
  if (const auto domain = device->fields.find("link_domain");
      domain != device->fields.end() && !settings.network_gbps && settings.links.empty())
    links.node_gpus = parse_count(domain->second, domain->first);
  return m_machines[key] = {device, Networks(links, m_session).topology(device)};
}

std::vector<system::Machine> Plans::machines_of(const PlanSettings& settings) {
  if (settings.devices.empty())
    throw InputError("--device is missing: 'gemmcast devices' lists them");
  std::vector<system::Machine> machines;
  for (const std::string& name : settings.devices) machines.push_back(machine_of(name, settings));
  machines = priced_and_limited(machines, settings.power_limits, settings.hourly_usd, m_session);
  for (const system::Machine& machine : machines) {
    if (const auto warning = power_limit_warning(*machine.device, machine.power_limit_w))
      warn_once(*warning);
  }
  const auto is_priced = [](const system::Machine& one) {
    return one.usd_per_gpu_hour.has_value();
  };
  if (!settings.input && std::ranges::none_of(machines, is_priced))
    m_session.options().listener.unused({"price"}, "as no device of the plan has one");
  return machines;
}

system::Machine Plans::only_machine(const PlanSettings& settings) {
  const std::vector<system::Machine> machines = machines_of(settings);
  if (machines.size() > 1) throw InputError("a row takes one device and one power limit");
  return machines.front();
}

system::Serving Plans::one_plan(const ServingRequest& request) {
  const system::ServingGoal& goal = request.goal;
  system::Serving serving = request.serving;
  serving.machine = only_machine(request.settings);
  serving.tensor = goal.tensor.value_or(1);
  serving.pipeline = goal.pipeline.value_or(1);
  serving.expert = goal.expert.value_or(1);
  serving.attention_data = goal.attention_data.value_or(1);
  const double gpus = system::real(serving.tensor) * system::real(serving.pipeline) *
                      system::real(serving.attention_data);
  if (goal.most_gpus && system::real(*goal.most_gpus) != gpus)
    throw InputError(fmt::format("gpus is {}, but tensor, pipeline and attention_data make {:g}",
                                 *goal.most_gpus, gpus));
  if (serving.concurrency) serving.rate_per_s.reset();
  return serving;
}

system::Training Plans::job_of(const TrainingRequest& request, const Device& device) {
  const std::optional<Weights> weights = request.settings.weights;
  if (weights > Weights::fp16 && !request.training.lora_rank)
    throw InputError(
        "quantised weights stay frozen, so they need a lora_rank; for fp8 training, set dtype");
  system::Training training = request.training;
  training.dtype = request.dtype.value_or(system::usual_model_dtype(device));
  training.framework = to_lower(training.framework);
  const std::vector<std::string_view> known = system::Frameworks::built_in().names();
  if (const auto meant = near_spelling(training.framework, known))
    warn_once(
        fmt::format("the framework {} is not known, so a typical one is taken: did you mean {}?",
                    quote(training.framework), *meant));
  return training;
}

void Plans::warn_once(const std::string& warning) {
  constexpr std::size_t kMostWarnings = 20;
  if (m_warnings.size() < kMostWarnings && m_warnings.insert(warning).second)
    m_session.options().listener.warn(warning);
}

system::Training Plans::one_plan(const TrainingRequest& request) {
  const system::Machine machine = only_machine(request.settings);
  system::Training training = layout_of(job_of(request, *machine.device), request.goal);
  training.machine = machine;
  return training;
}

}  // namespace app

ServingResult Session::plan(const ServingRequest& request) {
  const PlanSettings& settings = request.settings;
  app::tell_unused(m_options.listener, request);
  if (settings.fit) return {.fitted = app::fitted_constants<system::Engines>(request, *this)};
  const system::ServingGoal& goal = request.goal;
  app::Plans plans(*this);
  ServingResult result{plans.workload_of(settings)};
  result.choice = search_serving(
      plans.costs, result.workload, request.serving, plans.machines_of(settings), goal,
      app::constants_for<system::Engines>(settings).of(software_of(request.serving)));
  app::keep_top(result.choice.options, settings);
  const Listener& listener = m_options.listener;
  for (const std::string& refusal : result.choice.refusals) listener.warn("left out: " + refusal);
  const system::ServingOption& best = result.choice.options.front();
  for (const std::string& warning : system::engines::launch_of(result.workload, best).warnings)
    listener.warn(warning);
  if (!best.binds.empty())
    listener.warn(result.failure = "no plan meets the goal. The closest is bound by " + best.binds);
  return result;
}

TrainingResult Session::plan(const TrainingRequest& request) {
  const PlanSettings& settings = request.settings;
  app::tell_unused(m_options.listener, request);
  if (settings.fit) return {.fitted = app::fitted_constants<system::Frameworks>(request, *this)};
  app::Plans plans(*this);
  TrainingResult result{plans.workload_of(settings)};
  const std::vector<system::Machine> machines = plans.machines_of(settings);
  const system::Training job = plans.job_of(request, *machines.front().device);
  const system::FrameworkConstants constants =
      app::constants_for<system::Frameworks>(settings).of(job.framework);
  result.choice =
      search_training(plans.costs, result.workload, job, machines, request.goal, constants);
  app::keep_top(result.choice.options, settings);
  const auto& [best, prediction] = result.choice.options.front();
  if (!prediction.fits) {
    result.failure =
        fmt::format("no layout fits: the closest needs {:.1f} GiB of {:.1f}",
                    prediction.memory.total_bytes() * 0x1p-30, best.machine.device->usable_gib);
  } else if (request.goal.days && result.choice.options.front().days() > request.goal.days) {
    result.failure = "no layout finishes in time";
  }
  if (!result.failure.empty()) m_options.listener.warn(result.failure);
  for (const std::string& advice : result.choice.advice) m_options.listener.note(advice);
  if (request.part == TrainingRequest::Part::scaling)
    result.scaling = scaling_of(plans.costs, result.workload, best, constants);
  return result;
}

}  // namespace gemmcast
