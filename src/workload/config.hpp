#pragma once

// Hugging Face's config.json.

#include <span>

#include "gemmcast/data/json_value.hpp"
#include "transformer.hpp"

namespace gemmcast::workload {

// Past these, the parameters of one operation could overflow.
inline constexpr std::int64_t kLargestWidth = 1 << 20;
inline constexpr std::int64_t kLargestCount = 1 << 14;

/// A JSON object, and behind it those that fill in what it leaves out.
class Config {
 public:
  using Names = std::initializer_list<std::string_view>;

  explicit Config(std::vector<const JsonValue*> sources) : m_sources(std::move(sources)) {}

  /// By the first of its names in the first source that has any. A stated null gives null.
  [[nodiscard]] const JsonValue* find(Names names) const;
  /// 0 is allowed where there is a `usual` one.
  [[nodiscard]] std::int64_t size(Names names, std::optional<std::int64_t> usual = {},
                                  std::int64_t most = kLargestWidth) const;
  [[nodiscard]] std::int64_t count(Names names, std::optional<std::int64_t> usual = {}) const {
    return size(names, usual, kLargestCount);
  }
  [[nodiscard]] bool flag(std::string_view name, bool usual = false) const;
  /// These are empty for what is absent.
  [[nodiscard]] std::string text(Names names) const;
  [[nodiscard]] std::span<const JsonValue> list(Names names) const;
  [[nodiscard]] std::string item(Names names, std::int64_t index) const;
  [[nodiscard]] bool lists(std::string_view name, std::int64_t number) const;
  [[nodiscard]] Config nested(std::string_view name) const;

 private:
  std::vector<const JsonValue*> m_sources;
};

/// One for each layer. Adds to `approximations`.
std::vector<Block> read_blocks(const Config& config, std::int64_t hidden,
                               std::vector<std::string>& approximations);

/// Gives each operation the format that `quantization_config` says.
void read_quantisation(const Config& config, Workload& workload);

/// Throws InputError, by name, for an architecture that is not known.
Workload from_hugging_face(const JsonValue& json);

}  // namespace gemmcast::workload
