#pragma once

// What a trace says, and what another GPU would make of it. See docs/traces.md.

#include "gemmcast/trace.hpp"
#include "program/costs.hpp"

namespace gemmcast::trace {

Summary summarise(const Trace& trace);

/// What a user should know of the trace as a whole, in sentences.
std::vector<std::string> remarks_on(const Trace& trace, const Summary& summary);

/// In the order of the trace's operations.
std::vector<Judged> judge(Predictor& predictor, const Trace& trace);

Forecast forecast(Costs& costs, const Trace& trace, const Cluster& cluster);
/// At each limit that the cluster's board accepts.
std::vector<Limited<Forecast>> forecast_limits(Costs& costs, const Trace& trace,
                                               const Cluster& cluster,
                                               std::optional<double> most_slowdown_pct);

}  // namespace gemmcast::trace
