#pragma once

#include <string_view>

namespace gemmcast::embedded {

std::string_view software_csv();
std::string_view engines_csv();
std::string_view frameworks_csv();
std::string_view all_reduce_csv();

}  // namespace gemmcast::embedded
