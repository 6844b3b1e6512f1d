#pragma once

// What an output may replace: only what can be made again. Each check throws InputError, which says
// what to type. A path that holds nothing, or is no regular file, passes them all.

#include <string>

#include "form.hpp"

namespace gemmcast::app {

enum class Stored : std::uint8_t { model, report, table };

bool is_model_file(const std::string& path);

/// The file must be of the kind that is to be written. This is quick, so it comes before the work.
void check_same_kind(const std::string& path, Stored written);

/// The model must hold every row that the stored one does.
void check_keeps_rows(const std::string& path, const Model& model);
/// The same for a table, which has been written to `draft_path`.
void check_keeps_rows(const std::string& path, const std::string& draft_path);

/// The form's output must not be one of its inputs. Only `calibrate` may replace its own model.
void check_not_an_input(const Form& form);

}  // namespace gemmcast::app
