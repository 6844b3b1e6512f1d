#pragma once

// Hugging Face's config.json.

#include <set>
#include <span>

#include "data/json_value.hpp"
#include "transformer.hpp"

namespace gemmcast::workload {

// Past these, the parameters of one operation could overflow.
inline constexpr std::int64_t kLargestWidth = 1 << 20;
inline constexpr std::int64_t kLargestCount = 1 << 14;

/// A JSON object, and behind it those that fill in what it leaves out.
class Config {
 public:
  using Names = std::initializer_list<std::string_view>;

  using Asked = std::set<std::string, std::less<>>;

  /// `asked` gets each name that is looked up.
  explicit Config(std::vector<const JsonValue*> sources, Asked* asked = nullptr)
      : m_sources(std::move(sources)), m_asked(asked) {}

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
  /// With these members in front of all its own.
  [[nodiscard]] Config overridden_by(const JsonValue& members) const;

 private:
  std::vector<const JsonValue*> m_sources;
  Asked* m_asked;
};

/// One for each layer. Adds to `approximations`.
std::vector<Block> read_blocks(const Config& config, std::int64_t hidden,
                               std::vector<std::string>& approximations);

/// Gives each operation, and the KV cache, the format that the config says.
void read_quantisation(const Config& config, Workload& workload);

/// For a model type that data/families.json lacks: the family whose keys it has, or none.
std::optional<std::string> family_by_keys(const Config& config);

/// A key that no reader asked for and that suggests a structure of its own, or none.
std::optional<std::string> key_of_another_structure(const JsonValue& config,
                                                    const Config::Asked& asked);

/// Throws InputError, by name, for an architecture that cannot be read.
Workload from_hugging_face(const JsonValue& json);

}  // namespace gemmcast::workload
