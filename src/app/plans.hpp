#pragma once

#include <set>

#include "form.hpp"
#include "report/page.hpp"
#include "system/serving.hpp"
#include "system/training.hpp"

namespace gemmcast::app {

/// What the settings of plans stand for. It remembers, as a table's rows mostly repeat them.
class Plans {
 public:
  explicit Plans(Session& session) : costs(session.model()), m_session(session) {}

  const workload::Workload& workload_of(const PlanSettings& settings);
  /// One for each device and power limit.
  std::vector<system::Machine> machines_of(const PlanSettings& settings);

  // With nothing searched.
  system::Serving one_plan(const ServingRequest& request);
  system::Training one_plan(const TrainingRequest& request);

  /// The job, without its machine and layout.
  system::Training job_of(const TrainingRequest& request, const Device& device);

  /// A table's rows mostly repeat their faults too.
  void warn_once(const std::string& warning);

  system::PlanCosts costs;

 private:
  const system::Machine& machine_of(const std::string& name, const PlanSettings& settings);
  system::Machine only_machine(const PlanSettings& settings);

  Session& m_session;
  std::map<std::pair<std::string, std::optional<Weights>>, workload::Workload> m_workloads;
  std::map<std::string, system::Machine> m_machines;
  std::set<std::string> m_warnings;
};

template <typename Sets>
Sets constants_for(const PlanSettings& settings) {
  Sets sets = settings.constants == "starting" ? Sets() : Sets::built_in();
  if (settings.constants.value_or("starting") == "starting") return sets;
  TableReader table(*settings.constants, {"constant", "value"});
  sets.read(table);
  return sets;
}

/// A table of plans, or a server's benchmark as one.
std::unique_ptr<TableReader> open_plans(const TableSource& source, const Session& session);

// One for each row, in order, with its measured columns. Throws InputError for an impossible row.
std::vector<system::Trial<system::EngineConstants>> read_trials(const TableSource& source,
                                                                const ServingRequest& request,
                                                                Session& session);
std::vector<system::Trial<system::FrameworkConstants>> read_trials(const TableSource& source,
                                                                   const TrainingRequest& request,
                                                                   Session& session);

/// Each figure of a server's benchmark, beside what is expected.
std::vector<Expectation> serving_expectations(const std::string& path,
                                              const CompareRequest& request, Session& session);

// Each has the settings and then the prediction; or with no workload, the prediction alone.
Record record_of(const system::ServingOption& option, const workload::Workload* workload = nullptr);
Record record_of(const system::TrainingOption& option,
                 const workload::Workload* workload = nullptr);

void add_launch(Record& record, const system::Launch& launch);

/// Such as `tp4 pp2`, from a record's columns.
std::string split_text(const Record& plan);
/// The parts of a record's step or memory that are not nothing, by name.
std::vector<std::pair<std::string, double>> parts_of(const Record& plan, std::string_view prefix,
                                                     std::string_view unit);
report::Chart parts_chart(std::string title, std::string axis,
                          const std::vector<std::pair<std::string, double>>& parts);
/// The columns that a person is shown.
Table shown_plans(Records plans, std::string name = "");

/// `curve` is the front of a serving plan, or the scaling of a training one.
report::Section plan_section(const Records& plans, const Records& curve);
/// Of a ServingRequest or a TrainingRequest.
report::Section plan_section(Session& session, const Request& request, Records* rows = nullptr);

}  // namespace gemmcast::app
