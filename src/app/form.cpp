#include "form.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast::app {

const Field* Form::find(std::string_view name) const {
  std::string dashed(name);
  std::ranges::replace(dashed, '_', '-');
  const auto found = std::ranges::find_if(fields, [&](const Field& field) {
    return dashed == field.name || (!field.unit.empty() && dashed == field.name + '-' + field.unit);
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
    for (std::string flag : flags) {
      std::ranges::replace(flag, '_', '-');
      if (untold->erase(flag) > 0) named.push_back("--" + flag);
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
