#include "form.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast::app {

std::string dashed(std::string name) {
  std::ranges::replace(name, '_', '-');
  return name;
}

std::vector<std::string_view> Field::spellings() const {
  // Each line is one setting, whichever command has it.
  static const std::vector<std::vector<std::string_view>> settings{
      {"seq", "sequence", "seq-len", "input-tokens"},
      {"new-tokens", "output-tokens"},
      {"node-gpus", "gpus-per-node"},
      {"clock", "sm-clock-mhz"},
      {"weights", "weight-bits"}};
  std::vector<std::string_view> all{name};
  for (const auto& alike : settings) {
    if (std::ranges::count(alike, name) > 0)
      std::ranges::remove_copy(alike, std::back_inserter(all), name);
  }
  return all;
}

const Field* Form::find(std::string_view name) const {
  // As the output of `network`, and tables of measured networks, have them.
  static const std::map<std::string_view, std::string_view> columns{
      {"tensor_parallel", "tensor"}, {"pipeline_parallel", "pipeline"}, {"batch_per_gpu", "batch"}};
  const std::string flag = dashed(std::string(columns.contains(name) ? columns.at(name) : name));
  auto found = std::ranges::find(fields, flag, &Field::name);
  if (found != fields.end()) return &*found;
  found = std::ranges::find_if(fields, [&](const Field& field) {
    return std::ranges::count(field.spellings(), flag) > 0 ||
           (!field.unit.empty() && flag == field.name + '-' + field.unit);
  });
  return found == fields.end() ? nullptr : &*found;
}

void Form::set(std::string_view name, const Value& value) {
  const Field* field = find(name);
  // A program's false leaves an option out, unless that is a switch.
  const auto* truth = std::get_if<bool>(&value.held);
  if (truth != nullptr && !*truth && (field == nullptr || field->type != "0|1")) return;
  if (field == nullptr) throw InputError(fmt::format("{} has no option {}", command, quote(name)));
  field->set(value);
  given.emplace_back(field->name, value.text());
}

Listener Form::naming_unused(Listener listener) const {
  auto untold = std::make_shared<std::set<std::string>>();
  for (const auto& [name, text] : given) untold->insert(name);
  listener.unused = [untold, warn = listener.warn](const std::vector<std::string>& flags,
                                                   std::string_view reason) {
    std::vector<std::string> named;
    for (const std::string& flag : flags) {
      const Field field{dashed(flag)};
      for (const std::string_view spelling : field.spellings()) {
        if (untold->erase(std::string(spelling)) > 0)
          named.push_back(fmt::format("--{}", spelling));
      }
    }
    if (named.empty()) return;
    warn(fmt::format("{} {} no effect {}", fmt::join(named, ", "),
                     named.size() == 1 ? "has" : "have", reason));
  };
  return listener;
}

Records answer(Session& session, const Request& request) {
  if (const auto* asked = std::get_if<PredictRequest>(&request))
    return records_of(*asked, session.predict(*asked));
  if (const auto* asked = std::get_if<TuneRequest>(&request))
    return records_of(*asked, session.tune(*asked));
  if (const auto* asked = std::get_if<NetworkRequest>(&request))
    return records_of(*asked, session.network(*asked));
  if (const auto* asked = std::get_if<TraceRequest>(&request))
    return records_of(*asked, session.trace(*asked));
  const auto plan = [&](const auto& asked) {
    if (!asked.settings.input) return records_of(asked, session.plan(asked));
    Table table;
    const auto keep = [&](Row row) {
      for (Cell& cell : row) {
        if (const auto* carried = std::get_if<Verbatim>(&cell)) cell = cell_of(carried->text);
      }
      table.rows.push_back(std::move(row));
    };
    session.plan({*asked.settings.input}, asked,
                 {[&](const auto& columns) { table.columns = columns; }, keep});
    return records_of(table);
  };
  if (const auto* asked = std::get_if<ServingRequest>(&request)) return plan(*asked);
  if (const auto* asked = std::get_if<TrainingRequest>(&request)) return plan(*asked);
  return records_of(session.compare(std::get<CompareRequest>(request)));
}

}  // namespace gemmcast::app
