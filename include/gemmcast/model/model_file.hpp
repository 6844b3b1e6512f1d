#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "gemmcast/model/model.hpp"

namespace gemmcast {

/// The format that this version writes. It reads this one and all before it.
inline constexpr std::uint32_t kModelFormatVersion = 2;

std::string serialize_model(const Model& model);
/// A model that was stored under another base is fitted again from its rows.
/// Throws InputError, beginning with `name`, when the bytes are truncated, corrupt or too new.
Model parse_model(std::string_view bytes, std::string_view name);

/// `-` is standard input.
Model load_model(const std::string& path);
/// The path holds either its old contents or the whole model, whatever goes wrong. Throws
/// OperationError.
void save_model(const Model& model, const std::string& path);

/// The model that is compiled into the library. It holds what was learnt of GEMMs; a Predictor
/// reads the other operations' parts as it first needs them.
const Model& built_in_model();

}  // namespace gemmcast
