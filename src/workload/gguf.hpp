#pragma once

// llama.cpp's files, and its types of weights.

#include "gemmcast/workload.hpp"

namespace gemmcast::workload {

/// The matrices to which a type may give different bits.
enum class GgufRole : std::uint8_t { embedding, head, key_value, attention_output, down, other };

/// A tied embedding is the head's matrix.
GgufRole gguf_role_of(const Operation& operation, const Workload& workload);

/// Gives the operation the kernels of the nearest format, and those bits.
void store_in_bits(Operation& operation, double bits);

/// As `llama-quantize` names it, in lower case. Empty for an unknown name, and for 16 bits.
std::optional<std::string> parse_gguf_type(std::string_view text);
/// By a file's `general.file_type`.
std::string_view gguf_type_of(std::uint64_t file_type);

/// As `llama-quantize` would store it. The type is one that `parse_gguf_type` gives.
Workload with_gguf_type(Workload workload, std::string_view type);

bool is_gguf_file(const std::string& path);
/// It reads only the header. Throws InputError, beginning with the path.
Workload read_gguf(const std::string& path);

}  // namespace gemmcast::workload
