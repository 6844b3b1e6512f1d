#pragma once

#include <fmt/format.h>

#include <string>

namespace gemmcast {

/// The words of a shell command. No user's text goes into them.
class Command {
 public:
  explicit Command(std::string start) : m_text(std::move(start)) {}

  Command& add(std::string_view flag) { return add_if(true, flag); }
  Command& add(std::string_view flag, const auto& value) {
    return add(fmt::format("{} {}", flag, value));
  }
  Command& add_if(bool holds, std::string_view words) {
    if (holds) (m_text += ' ') += words;
    return *this;
  }
  Command& add_above_one(std::string_view flag, std::int64_t ways) {
    return ways > 1 ? add(flag, ways) : *this;
  }
  [[nodiscard]] const std::string& text() const { return m_text; }

 private:
  std::string m_text;
};

}  // namespace gemmcast
