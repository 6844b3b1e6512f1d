#include "cpu_gemm.hpp"

#include "ops/gemm/features.hpp"
#include "ops/gemm/gemm_family.hpp"
#include "physics.hpp"

namespace gemmcast::ops {
namespace {

class CpuPhysics final : public learn::Physics {
 public:
  explicit CpuPhysics(const physics::CpuConstants& constants) : m_constants(constants) {}

  [[nodiscard]] physics::Estimate estimate(const Query& query) const override {
    return estimate_on_cpu(query, m_constants);
  }
  void describe(const Query& query, const physics::Estimate& estimate,
                std::span<float> features) const override {
    describe_gemm(query, estimate, features);
  }

 private:
  physics::CpuConstants m_constants;
};

class CpuGemm final : public AnyGemm {
 public:
  [[nodiscard]] std::string_view key_prefix() const override { return "cpu|"; }

  [[nodiscard]] const std::vector<learn::Constant>& constants() const override {
    static const std::vector<learn::Constant> all =
        learn::constants_of(physics::cpu_constant_infos(), {{"shared_cache_share", 1.7}});
    return all;
  }

  [[nodiscard]] std::unique_ptr<learn::Physics> physics(
      const Query& like, const learn::ConstantOffsets& offsets) const override {
    return std::make_unique<CpuPhysics>(learn::shifted_by(physics::starting_cpu_constants(like),
                                                          physics::cpu_constant_infos(), offsets));
  }

  [[nodiscard]] learn::Traits traits(const Query& query) const override {
    learn::Traits traits = AnyGemm::traits(query);
    if (traits.kernels == kVendorFamily) traits.kernels = "blas";
    traits.error_pool = "cpu";
    return traits;
  }

  /// No CPU's rows are built in, so its starting values are far less sure.
  [[nodiscard]] double prior_widening(learn::ConstantKind kind) const override {
    return kind == learn::ConstantKind::power ? 8 : 2;
  }
  /// CPU libraries are up to several times apart on thin shapes.
  [[nodiscard]] std::optional<double> specification_log_error() const override { return 0.8; }
  /// No specification says what a CPU draws.
  [[nodiscard]] bool estimates_power(const Query& /*query*/) const override { return false; }

  [[nodiscard]] double unstated_parameter(const Query& query,
                                          std::string_view name) const override {
    return name == kThreadsParameter ? query.device->sm_count : -1;
  }
};

}  // namespace

const learn::Family& cpu_gemm_family() {
  static const CpuGemm family;
  return family;
}

}  // namespace gemmcast::ops
