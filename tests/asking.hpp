#pragma once

// Questions by their flags, as every front end puts them.

#include <fmt/format.h>

#include "app/form.hpp"
#include "core/text.hpp"
#include "support.hpp"

namespace gemmcast::test {

/// `flags` are `name=value`, between spaces.
inline void fill_in(app::Form& form, std::string_view flags) {
  for (const std::string_view flag : split(flags, ' ')) {
    const std::size_t equals = flag.find('=');
    if (!flag.empty()) form.set(flag.substr(0, equals), {std::string(flag.substr(equals + 1))});
  }
}

/// Keeps what it is told.
class Asker {
 public:
  explicit Asker(std::shared_ptr<const Model> model = nullptr)
      : session(std::move(model),
                {.listener = {[this](const std::string& note) { told += note + "\n"; },
                              [this](const std::string& warning) { told += warning + "\n"; }}}) {}

  app::Records all(std::string_view command, std::string_view flags) {
    app::Form form(command);
    fill_in(form, flags);
    return app::answer(session, form.request);
  }
  app::Record ask(std::string_view command, std::string_view flags) {
    return all(command, flags).at(0);
  }
  double figure(std::string_view command, std::string_view flags, std::string_view column) {
    return ask(command, flags).number(column).value();
  }

  TrainResult calibrate(const std::string& table, std::string_view flags = "") {
    app::Form form("calibrate");
    fill_in(form, flags);
    auto& request = std::get<CalibrateRequest>(form.request);
    request.training.tables = {{"runs.csv", table}};
    return session.calibrate(request);
  }

  [[nodiscard]] testing::AssertionResult was_told(std::string_view words) const {
    return testing::AssertionResult(told.find(words) != std::string::npos)
           << "it was told: " << told;
  }

  std::string told;
  Session session;
};

}  // namespace gemmcast::test
