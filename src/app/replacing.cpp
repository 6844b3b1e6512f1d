#include "replacing.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <unordered_map>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "store/history.hpp"
#include "store/model_file.hpp"
#include "support.hpp"

namespace gemmcast::app {
namespace {

bool holds_anything(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) &&
         std::filesystem::file_size(path, ignored) > 0;
}

std::string first_bytes(const std::string& path, std::size_t count) {
  std::string bytes(count, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(bytes.data(), static_cast<std::streamsize>(count));
  bytes.resize(static_cast<std::size_t>(file.gcount()));
  return bytes;
}

std::string all_bytes(const std::string& path) {
  return first_bytes(path, std::filesystem::file_size(path));
}

bool have_same_bytes(const std::string& left, const std::string& right) {
  std::ifstream one(left, std::ios::binary), other(right, std::ios::binary);
  using Bytes = std::istreambuf_iterator<char>;
  return std::equal(Bytes(one), Bytes(), Bytes(other), Bytes());
}

bool is_report(const std::string& path) {
  const std::string start = first_bytes(path, 1024);
  return start.starts_with("<!doctype html>") && start.find("<title>gemmcast<") != start.npos;
}

[[noreturn]] void refuse(const std::string& path, std::string_view loss,
                         std::string_view way = "") {
  throw InputError(
      fmt::format("this would overwrite {}, {}. {}{}hoose another name, or delete it first",
                  printable(path), loss, way, way.empty() ? "C" : "; or c"));
}

/// Of the rows of `held`, those that `next` lacks in any of `held`'s columns.
std::size_t lacking_rows(TableReader& held, TableReader& next) {
  std::vector<std::optional<std::size_t>> own_columns, next_columns;
  for (const std::string& name : held.names()) {
    own_columns.push_back(held.column(name));
    next_columns.push_back(next.column(name));
  }
  const auto hash_of = [](const TableReader& table, const auto& columns) {
    std::string cells;
    for (const auto& column : columns) (cells += table.text(column)) += '\n';
    return std::hash<std::string>()(cells);
  };
  std::unordered_map<std::size_t, std::int64_t> surplus;
  while (held.next()) ++surplus[hash_of(held, own_columns)];
  while (next.next()) --surplus[hash_of(next, next_columns)];
  std::int64_t lacking = 0;
  for (const auto& [hash, count] : surplus) lacking += std::max<std::int64_t>(count, 0);
  return static_cast<std::size_t>(lacking);
}

}  // namespace

bool is_model_file(const std::string& path) {
  return holds_anything(path) && first_bytes(path, 8) == "GEMMCAST";
}

void check_same_kind(const std::string& path, Stored written) {
  constexpr std::array kNames{"a model", "a report", "a table"};
  if (!holds_anything(path)) return;
  const Stored stored = is_model_file(path) ? Stored::model
                        : is_report(path)   ? Stored::report
                                            : Stored::table;
  if (stored != written)
    refuse(path, fmt::format("which is not {}", kNames[static_cast<std::size_t>(written)]));
}

void check_keeps_rows(const std::string& path, const Model& model) {
  check_same_kind(path, Stored::model);
  if (!holds_anything(path)) return;
  const std::string bytes = all_bytes(path);
  std::optional<std::size_t> lost;
  try {
    lost = rows_lost(bytes, printable(path), model);
  } catch (const InputError& error) {
    refuse(path, fmt::format("whose rows cannot be read ({})", error.what()));
  }
  if (!lost && bytes != serialize_model(model))
    refuse(path, "a model that holds no rows, and so cannot be made again");
  if (lost > 0U) {
    refuse(path, fmt::format("and lose {} of the rows that it learnt from", *lost),
           fmt::format("To add to them, calibrate with --model {}", printable(path)));
  }
}

void check_keeps_rows(const std::string& path, const std::string& draft_path) {
  if (!holds_anything(path) || have_same_bytes(path, draft_path)) return;
  std::size_t lost = 0;
  try {
    TableReader held(path, {}), next(draft_path, {});
    if (std::ranges::none_of(held.names(),
                             [&](const auto& name) { return next.column(name).has_value(); }))
      throw InputError("no column is shared");
    lost = lacking_rows(held, next);
  } catch (const InputError&) {
    refuse(path, "which is not a table like this one");
  }
  if (lost > 0)
    refuse(path, fmt::format("and lose {} of its rows", lost),
           "To join them, name it among the inputs and write to a new file");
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
