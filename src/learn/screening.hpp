#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gemmcast/learning.hpp"
#include "model.hpp"

namespace gemmcast {

/// Consumer boards run up to about 15% above their nominal boost clock.
inline constexpr double kMostOverPeak = 1.2;

/// Gathers the rows that have each problem.
class Findings {
 public:
  /// `problem` follows "3 rows", and says what is done about them. `location` is `file:line`.
  void note(std::string_view problem, const std::string& location);
  [[nodiscard]] std::vector<Finding> list() const;
  /// Throws InputError, with the reasons why every row was left out.
  [[noreturn]] static void refuse(const std::vector<Finding>& findings);

 private:
  /// Their count, and the first few.
  std::map<std::string, std::pair<std::size_t, std::vector<std::string>>, std::less<>> m_rows;
};

struct Screened {
  /// What a model should learn from: one row for each distinct query, at its median.
  std::vector<Measurement> rows;
  std::vector<Finding> findings;
};

/// Finds the rows that look wrong, and keeps them from misleading a fit.
Screened screen(const Rows& rows);

/// Whether the row's power was metered in a way that is known to be sound.
bool has_sound_power(const Measurement& row);

/// Equal for rows that ask the same question, and all but never otherwise.
std::uint64_t query_fingerprint(const Query& query);

}  // namespace gemmcast
