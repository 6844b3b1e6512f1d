#pragma once

#include <string>

#include "form.hpp"

namespace gemmcast::app {

enum class Stored : std::uint8_t { other, model, measurements, foreign };

bool is_model_file(const std::string& path);

/// Throws InputError where a model or measurements would give way to another kind of file, or
/// another tool's output to anything.
void check_replaceable(const std::string& path, Stored written);

/// Throws InputError where the form's output is one of its inputs. Only `calibrate` may replace its
/// own model.
void check_not_an_input(const Form& form);

}  // namespace gemmcast::app
