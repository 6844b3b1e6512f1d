#pragma once

#include "program/overheads.hpp"

namespace gemmcast::app {

/// Says when a calibrated model answers as the built-in one does, which a user would not expect.
class Relevance {
 public:
  /// The model must outlive it.
  explicit Relevance(const Model& model);

  // Each gives a warning, or nothing where the model applies.
  [[nodiscard]] std::optional<std::string> doubt_of(const learn::Family& family,
                                                    const Device& device) const;
  [[nodiscard]] std::optional<std::string> doubt_of(const Software& software,
                                                    const Device& device) const;

 private:
  /// Null stands for any family.
  [[nodiscard]] bool has_rows_of(const learn::Family* family, const Device& device) const;

  const JobModel& m_jobs;
  /// Those of its kernels' scopes in which it departs from the built-in model.
  std::vector<std::string_view> m_own_scopes;
  bool m_is_calibration = false;
};

}  // namespace gemmcast::app
