#include "jobs.hpp"
#include "network/network.hpp"
#include "power_records.hpp"
#include "unused.hpp"

namespace gemmcast {

std::vector<NetworkRun> app::Jobs::network_runs(const workload::Workload& workload,
                                                const NetworkSettings& settings,
                                                const Cluster& cluster,
                                                std::size_t advised_layers) {
  std::vector<NetworkRun> runs;
  for (const NetworkJob& job : jobs_of(workload, settings, cluster)) {
    runs.push_back(predict_network(costs(), workload, job, advised_layers));
    check_model(workload, job,
                {Phase::whole, runs.back().prediction.generation ? Phase::decode : Phase::whole});
  }
  return runs;
}

NetworkResult Session::network(const NetworkRequest& request) {
  using Part = NetworkRequest::Part;
  const NetworkSettings& settings = request.settings;
  app::Jobs jobs(*this);
  NetworkResult result{jobs.workload_of(request)};
  if (request.part == Part::workload) return result;
  const std::vector<Cluster> clusters = jobs.clusters_of(
      request.device ? std::vector{*request.device} : std::vector<std::string>(), settings.cluster);
  if (request.part == Part::links) {
    result.runs = {{jobs_of(result.workload, settings, clusters.back()).back()}};
    return result;
  }
  app::tell_unused(m_options.listener, settings, result.workload);
  for (const Cluster& cluster : clusters) {
    std::ranges::move(jobs.network_runs(result.workload, settings, cluster,
                                        request.part == Part::layers ? 10 : 5),
                      std::back_inserter(result.runs));
  }
  if (request.part != Part::limits) {
    m_options.listener.unused({"max-slowdown", "host-power"}, "without --show limits");
    return result;
  }
  if (result.runs.size() > 1)
    throw InputError("--show limits takes one batch, one number of GPUs, one limit and one clock");
  const NetworkJob& job = result.runs.front().job;
  result.limits = network_limits(jobs.costs(), result.workload, job, request.most_slowdown_pct);
  app::require_limits(result.limits, job.device());
  return result;
}

}  // namespace gemmcast
