#include "replacing.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>

#include "gemmcast/core/error.hpp"
#include "gemmcast/core/text.hpp"
#include "support.hpp"

namespace gemmcast::app {
namespace {

Stored stored_at(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return Stored::other;
  if (is_model_file(path)) return Stored::model;
  try {
    // A page quotes what it shows.
    auto source = std::make_unique<TextSource>(path);
    if (source->peek(1).starts_with("<!doctype html>")) return Stored::other;
    importers::ForeignFile file(std::move(source));
    if (file.kind() != importers::Kind::table) return Stored::foreign;
    file.as_table({"m", "n", "k", "runtime_ms"}, Catalogue(), {.instead_of_shape = {"op"}});
    return Stored::measurements;
  } catch (const InputError&) {
    return Stored::other;
  }
}

}  // namespace

bool is_model_file(const std::string& path) {
  std::error_code ignored;
  std::string start(8, '\0');
  return std::filesystem::is_regular_file(path, ignored) &&
         std::ifstream(path).read(start.data(), 8) && start == "GEMMCAST";
}

void check_replaceable(const std::string& path, Stored written) {
  constexpr std::array kNames{"", "a model", "measurements", "another tool's output"};
  const Stored stored = stored_at(path);
  if (stored != Stored::other && stored != written)
    throw InputError(fmt::format(
        "{} holds {}, which this would overwrite: choose another name, or delete it first",
        printable(path), kNames[static_cast<std::size_t>(stored)]));
}

void check_not_an_input(const Form& form) {
  const std::string& output = form.output.value();
  std::error_code ignored;
  for (const auto& [name, text] : form.given) {
    if (name == "output" || (name == "model" && form.command == "calibrate")) continue;
    std::vector<std::string_view> words = split(text, ',');
    words.emplace_back(text);
    for (const std::filesystem::path input : words) {
      if (std::filesystem::equivalent(input, output, ignored) ||
          std::filesystem::equivalent(input / "config.json", output, ignored) ||
          (input == "-" && std::filesystem::is_regular_file(output, ignored) &&
           std::filesystem::equivalent("/dev/stdin", output, ignored)))
        throw InputError(fmt::format("-o {} would overwrite an input file", printable(output)));
    }
  }
}

}  // namespace gemmcast::app
