#include "traces.hpp"

#include <fmt/format.h>

#include "gemmcast/error.hpp"
#include "jobs.hpp"
#include "trace/analysis.hpp"

namespace gemmcast {

std::vector<TraceResult> app::analyse_trace(importers::ForeignFile& file,
                                            const TraceRequest& request, Session& session) {
  const importers::ImportOptions options{
      .device = request.device ? session.device(*request.device) : nullptr,
      .warn = session.options().listener.warn};
  Jobs jobs(session);
  std::vector<Cluster> clusters;
  if (!request.targets.empty()) clusters = jobs.clusters_of(request.targets, request.cluster);
  const bool is_own_target = request.targets.empty() && !(request.cluster.power_limits.empty() &&
                                                          request.cluster.hourly_usd.empty());

  std::vector<TraceResult> results;
  for (Trace& read : file.read_traces(session.catalogue(), options)) {
    TraceResult& result = results.emplace_back(TraceResult{std::move(read)});
    result.summary = trace::summarise(result.trace);
    result.remarks = remarks_on(result.trace, result.summary);
    if (is_own_target) clusters = jobs.clusters_of(result.trace.device, request.cluster);
    if (request.part != TraceRequest::Part::summary)
      result.judged = trace::judge(jobs.costs().predictor(), result.trace);
    for (const Cluster& cluster : clusters) {
      jobs.check_limit(cluster);
      result.forecasts.push_back(trace::forecast(jobs.costs(), result.trace, cluster));
    }
    result.trace.kernels = {};
    result.trace.kernels.shrink_to_fit();
  }
  return results;
}

std::vector<TraceResult> Session::trace(const TraceRequest& request) {
  if (request.paths.empty() || request.paths.size() > 4096)
    throw InputError("give from 1 to 4,096 traces");
  if (request.part != TraceRequest::Part::summary &&
      !(request.targets.empty() && request.cluster.power_limits.empty()))
    m_options.listener.warn("--on and --power-limit show in the summary alone");
  std::vector<TraceResult> results;
  for (const std::string& path : request.paths) {
    importers::ForeignFile file(path);
    std::ranges::move(app::analyse_trace(file, request, *this), std::back_inserter(results));
  }
  return results;
}

}  // namespace gemmcast
