#include "model_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "core/text.hpp"
#include "data/output_file.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

Model load_model(const std::string& path) {
  const std::string name = printable(path);
  const File file(path == "-" ? fdopen(dup(STDIN_FILENO), "rb") : std::fopen(path.c_str(), "rb"),
                  std::fclose);
  if (!file)
    throw InputError(fmt::format("cannot open the model {}: {}", name, std::strerror(errno)));
  std::string bytes;
  std::array<char, 65536> chunk{};
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    bytes.append(chunk.data(), count);
    // No need to read the whole of a large file of another kind.
    if (!bytes.starts_with("GEMMCAST")) break;
  }
  if (std::ferror(file.get()) != 0)
    throw InputError(fmt::format("cannot read the model {}: {}", name, std::strerror(errno)));
  return parse_model(bytes, name);
}

void save_model(const Model& model, const std::string& path) {
  const std::string bytes = serialize_model(model);
  OutputFile file(path == "-" ? "./-" : path);
  std::fwrite(bytes.data(), 1, bytes.size(), file.stream());
  file.keep();
}

}  // namespace gemmcast
