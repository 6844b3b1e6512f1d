#pragma once

#include "form.hpp"
#include "jobs.hpp"
#include "report/page.hpp"

namespace gemmcast::app {

/// A table of plans, or a server's benchmark as one.
std::unique_ptr<TableReader> open_plans(const TableSource& source, const Session& session);

/// Each figure of a server's benchmark, beside what is expected.
std::vector<Expectation> serving_expectations(const std::string& path,
                                              const CompareRequest& request, Session& session);

// Each has the settings and then the prediction; or with no workload, the prediction alone.
Record record_of(const ServingOption& option, const workload::Workload* workload = nullptr);
Record record_of(const TrainingOption& option, const workload::Workload* workload = nullptr);

void add_launch(Record& record, const Launch& launch);

/// Such as `tp4 pp2`, from a record's columns.
std::string split_text(const Record& plan);
/// The parts of a record's step or memory that are not nothing, by name.
std::vector<std::pair<std::string, double>> parts_of(const Record& plan, std::string_view prefix,
                                                     std::string_view unit);
report::Chart parts_chart(std::string title, std::string axis,
                          const std::vector<std::pair<std::string, double>>& parts);
// From the records of `--show load`, and of `--show timeline`.
std::vector<report::Chart> load_charts(const Records& curve);
std::vector<report::Chart> timeline_charts(const Records& timeline);
/// The columns that a person is shown.
Table shown_plans(Records plans, std::string name = "");

/// `curve` is the front of a serving plan, or the scaling of a training one.
report::Section plan_section(const Records& plans, const Records& curve);
/// Of a ServingRequest or a TrainingRequest.
report::Section plan_section(Session& session, const Request& request, Records* rows = nullptr);

}  // namespace gemmcast::app
