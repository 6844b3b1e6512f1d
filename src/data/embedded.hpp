#pragma once

#include <string_view>

// Defined by gemmcast_embed() in cmake/Embed.cmake.
namespace gemmcast::embedded {

std::string_view devices_csv();
std::string_view architectures_csv();
std::string_view format_1_devices_csv();
std::string_view format_1_architectures_csv();

}  // namespace gemmcast::embedded
