#pragma once

#include "gemmcast/session.hpp"
#include "importers/import.hpp"
#include "records.hpp"
#include "report/page.hpp"

namespace gemmcast::app {

std::vector<TraceResult> analyse_trace(importers::ForeignFile& file, const TraceRequest& request,
                                       Session& session, bool has_limits);

/// Its file, and its rank or GPU.
std::string title_of(const Trace& trace);
/// Where the time goes: the kernels by their work, and then the idle time.
std::vector<std::pair<std::string, double>> parts_of(const trace::Summary& summary);
/// The columns that a person is shown. For the summary, those are the forecasts'.
Table shown_trace(const TraceResult& result, TraceRequest::Part part, std::string name = "");
/// For each target, its rows at each power limit.
std::vector<Records> sweeps_of(const TraceResult& result);
report::Section trace_section(const TraceResult& result);

}  // namespace gemmcast::app
