#include "model_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "constants_file.hpp"
#include "core/text.hpp"
#include "data/output_file.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {

namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

constexpr std::size_t kMostConstantsBytes = 1 << 20;

/// Null for a file of another kind.
std::unique_ptr<TableReader> constants_table(const std::string& name, const std::string& bytes) {
  if (bytes.starts_with("GEMMCAST") || bytes.size() > kMostConstantsBytes) return nullptr;
  try {
    return std::make_unique<TableReader>(name, bytes,
                                         std::vector<std::string_view>{"constant", "value"});
  } catch (const InputError&) {
    return nullptr;
  }
}

}  // namespace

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
    if (!bytes.starts_with("GEMMCAST") && bytes.size() > kMostConstantsBytes) break;
  }
  if (std::ferror(file.get()) != 0)
    throw InputError(fmt::format("cannot read the model {}: {}", name, std::strerror(errno)));
  const std::unique_ptr<TableReader> constants = constants_table(name, bytes);
  if (!constants) return parse_model(bytes, name);
  Model model = built_in_model();
  read_constants(*constants, model.jobs);
  return model;
}

void save_model(const Model& model, const std::string& path) {
  const std::string bytes = serialize_model(model);
  OutputFile file(path == "-" ? "./-" : path);
  std::fwrite(bytes.data(), 1, bytes.size(), file.stream());
  file.keep();
}

}  // namespace gemmcast
