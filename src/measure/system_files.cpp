#include "system_files.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <fstream>

#include "backend.hpp"
#include "core/text.hpp"

namespace gemmcast::measure {

std::string first_line(const std::filesystem::path& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return std::string(trim(line));
}

std::optional<double> number_in(const std::filesystem::path& path) {
  return parse_number(first_line(path));
}

std::string field_in(const std::filesystem::path& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::size_t mark = line.find_first_of(":=");
    if (mark == std::string::npos || trim(std::string_view(line).substr(0, mark)) != name) continue;
    std::erase(line, '"');
    return std::string(trim(std::string_view(line).substr(mark + 1)));
  }
  return "";
}

SystemDescription describe_machine() {
  utsname kernel{};
  uname(&kernel);
  // Without the builder's suffix, which can name a private machine.
  const std::string_view release = split(kernel.release, '-').front();
  const std::string os = fmt::format("{} {} {} {}", field_in("/etc/os-release", "PRETTY_NAME"),
                                     kernel.sysname, release, kernel.machine);
#ifdef __clang__
  const std::string compiler = "clang " __clang_version__;
#else
  const std::string compiler = "g++ " __VERSION__;
#endif
  return {.libraries = "gemmcast " GEMMCAST_VERSION,
          .cpu = field_in("/proc/cpuinfo", "model name"),
          .governor = first_line("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
          .os = std::string(trim(os)),
          .compiler = compiler};
}

}  // namespace gemmcast::measure
