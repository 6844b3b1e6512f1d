#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "gemmcast/predictor.hpp"
#include "learn/model.hpp"

namespace gemmcast {

/// The newest format. All before it are read too, and a model that knows nothing of jobs is written
/// in format 2.
inline constexpr std::uint32_t kModelFormatVersion = 3;

std::string serialize_model(const Model& model);
/// A model that was stored under another base is fitted again from its rows.
/// Throws InputError, beginning with `name`, when the bytes are truncated, corrupt or too new.
Model parse_model(std::string_view bytes, std::string_view name);

/// A model file or a constants file. `-` is standard input.
Model load_model(const std::string& path);

}  // namespace gemmcast
