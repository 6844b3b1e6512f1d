#pragma once

#include <string_view>
#include <vector>

namespace gemmcast::embedded {

/// The files of models/, one for each family. Defined by cmake/Embed.cmake.
std::vector<std::string_view> built_in_models();
std::string_view format_1_devices_csv();
std::string_view format_1_architectures_csv();

}  // namespace gemmcast::embedded
