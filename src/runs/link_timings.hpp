#pragma once

#include "data/table_reader.hpp"
#include "ops/collective/collective.hpp"

namespace gemmcast {

/// The output of nccl-tests that was given as a link: rows like any others, for that cluster alone.
class LinkTimings {
 public:
  /// Throws InputError for a table that holds none.
  void read(TableReader& table);
  [[nodiscard]] bool empty() const { return m_timings.empty(); }

  /// Whatever device the rows name, they are taken as this one's on this fabric.
  [[nodiscard]] std::shared_ptr<const Model> calibrated(const Model& base,
                                                        const std::shared_ptr<const Device>& device,
                                                        const Fabric& fabric) const;

 private:
  struct Timing {
    ops::collective::Shape shape;
    std::optional<std::int64_t> nodes;
    double time_ms;
  };

  std::vector<Timing> m_timings;
};

}  // namespace gemmcast
