#pragma once

#include <string_view>

// Defined by gemmcast_embed() in cmake/Embed.cmake.
namespace gemmcast::embedded {

std::string_view devices_csv();
std::string_view architectures_csv();
/// Of the first release's devices, one to a line.
std::string_view reserved_names();

}  // namespace gemmcast::embedded
