#include "traces.hpp"

#include <fmt/format.h>

#include "gemmcast/error.hpp"
#include "jobs.hpp"
#include "trace/analysis.hpp"

namespace gemmcast {

std::vector<TraceResult> app::analyse_trace(importers::ForeignFile& file,
                                            const TraceRequest& request, Session& session,
                                            bool has_limits) {
  const importers::ImportOptions options{
      .device = request.device ? session.device(*request.device) : nullptr,
      .warn = session.options().listener.warn};
  Jobs jobs(session);
  std::vector<Cluster> clusters;
  if (!request.targets.empty()) clusters = jobs.clusters_of(request.targets, request.cluster);
  const bool is_own_target = request.targets.empty() && !(request.cluster.power_limits.empty() &&
                                                          request.cluster.clocks_mhz.empty() &&
                                                          request.cluster.hourly_usd.empty());

  std::vector<TraceResult> results;
  for (Trace& read : file.read_traces(session.catalogue(), options)) {
    TraceResult& result = results.emplace_back(TraceResult{std::move(read)});
    result.summary = trace::summarise(result.trace);
    result.remarks = remarks_on(result.trace, result.summary);
    if (is_own_target) clusters = jobs.clusters_of(result.trace.device, request.cluster);
    if (request.part != TraceRequest::Part::summary && request.part != TraceRequest::Part::limits)
      result.judged = trace::judge(jobs.costs().predictor(), result.trace);
    for (const Cluster& cluster : clusters) {
      jobs.check_limit(cluster);
      result.forecasts.push_back(trace::forecast(jobs.costs(), result.trace, cluster));
    }
    if (has_limits) {
      for (const Cluster& cluster :
           clusters.empty() ? jobs.clusters_of(result.trace.device, request.cluster) : clusters)
        std::ranges::move(
            trace::forecast_limits(jobs.costs(), result.trace, cluster, request.most_slowdown_pct),
            std::back_inserter(result.limits));
    }
    result.trace.kernels = {};
    result.trace.kernels.shrink_to_fit();
  }
  return results;
}

std::vector<TraceResult> Session::trace(const TraceRequest& request) {
  if (request.paths.empty() || request.paths.size() > 4096)
    throw InputError("give from 1 to 4,096 traces");
  const bool has_limits = request.part == TraceRequest::Part::limits;
  const ClusterSettings& cluster = request.cluster;
  if (has_limits && (cluster.power_limits.size() > 1 || cluster.clocks_mhz.size() > 1))
    throw InputError("--show limits takes one limit and one clock");
  if (!has_limits)
    m_options.listener.unused({"max-slowdown", "host-power"}, "without --show limits");
  if (request.part != TraceRequest::Part::summary && !has_limits &&
      !(request.targets.empty() && cluster.power_limits.empty() && cluster.clocks_mhz.empty()))
    m_options.listener.warn("--on, --power-limit and --clock show in the summary alone");
  std::vector<TraceResult> results;
  for (const std::string& path : request.paths) {
    importers::ForeignFile file(path);
    std::ranges::move(app::analyse_trace(file, request, *this, has_limits),
                      std::back_inserter(results));
  }
  return results;
}

}  // namespace gemmcast
