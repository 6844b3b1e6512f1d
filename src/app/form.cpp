#include "form.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "gemmcast/core/error.hpp"
#include "gemmcast/core/text.hpp"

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
  if (const auto* text = std::get_if<std::string>(&value.held))
    given.emplace_back(field->name, *text);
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
