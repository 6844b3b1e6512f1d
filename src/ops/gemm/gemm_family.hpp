#pragma once

#include "learn/family.hpp"

namespace gemmcast::ops {

/// What a GEMM is on any processor: its sizes, traits and features.
class AnyGemm : public learn::Family {
 public:
  [[nodiscard]] std::span<const std::string_view> features() const override;
  [[nodiscard]] double least_ms(const Query& query) const override;
  [[nodiscard]] double operations(const Query& query) const override;
  [[nodiscard]] double least_bytes(const Query& query) const override;
  [[nodiscard]] double footprint_bytes(const Query& query) const override;
  [[nodiscard]] learn::Traits traits(const Query& query) const override;
  [[nodiscard]] std::string traits_key(const Query& query) const override;
  [[nodiscard]] bool same_traits(const Query& left, const Query& right) const override;
  [[nodiscard]] Position position_of(const Query& query) const override;
  [[nodiscard]] learn::Sizes sizes(const Query& query) const override;
};

/// On a GPU.
const learn::Family& gemm_family();

}  // namespace gemmcast::ops
