#include "traces.hpp"

#include <fmt/format.h>

#include "gemmcast/error.hpp"
#include "networks.hpp"
#include "trace/analysis.hpp"

namespace gemmcast {

std::vector<TraceResult> app::analyse_trace(importers::ForeignFile& file,
                                            const TraceRequest& request, Session& session) {
  const importers::ImportOptions options{
      .device = request.device ? session.device(*request.device) : nullptr,
      .warn = session.options().listener.warn};
  std::vector<system::Machine> targets;
  for (const std::string& name : request.targets) targets.push_back({session.device(name)});
  std::vector<system::Machine> machines =
      priced_and_limited(targets, request.power_limits, request.hourly_usd, session);
  const bool is_own_target =
      targets.empty() && !(request.power_limits.empty() && request.hourly_usd.empty());

  std::vector<TraceResult> results;
  for (Trace& read : file.read_traces(session.catalogue(), options)) {
    TraceResult& result = results.emplace_back(TraceResult{std::move(read)});
    result.summary = trace::summarise(result.trace);
    result.remarks = remarks_on(result.trace, result.summary);
    if (is_own_target)
      machines = priced_and_limited({{result.trace.device}}, request.power_limits,
                                    request.hourly_usd, session);
    // A plain summary does not pay to load the models.
    if (request.part != TraceRequest::Part::summary || !machines.empty()) {
      Predictor predictor(session.model());
      if (request.part != TraceRequest::Part::summary)
        result.judged = trace::judge(predictor, result.trace);
      for (const system::Machine& machine : machines) {
        check_power_limit(*machine.device, machine.power_limit_w, session.options().listener);
        result.forecasts.push_back(trace::forecast(predictor, result.trace, machine));
      }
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
      !(request.targets.empty() && request.power_limits.empty()))
    m_options.listener.warn("--on and --power-limit show in the summary alone");
  std::vector<TraceResult> results;
  for (const std::string& path : request.paths) {
    importers::ForeignFile file(path);
    std::ranges::move(app::analyse_trace(file, request, *this), std::back_inserter(results));
  }
  return results;
}

}  // namespace gemmcast
