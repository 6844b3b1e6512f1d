#include "gemm_family.hpp"

#include <cmath>

#include "features.hpp"
#include "orderings.hpp"
#include "tile_transfer.hpp"

namespace gemmcast::ops {
namespace {

template <typename Number>
float doublings(Number value) {
  return std::log2(static_cast<float>(value));
}

/// fp16 and bf16 run the same kernels, so they share rows wherever they share a rate.
std::string variant_of(const Query& query) {
  const Device& device = *query.device;
  const Gemm& gemm = query.gemm;
  const bool is_like_fp16 = gemm.dtype == Dtype::bf16 &&
                            device.peak_tflops(Dtype::bf16) == device.peak_tflops(Dtype::fp16);
  std::string variant(to_string(is_like_fp16 ? Dtype::fp16 : gemm.dtype));
  // Weights of one width are widened by much the same kernels, whatever their format.
  if (gemm.has_quantised_weights()) {
    variant += gemm.weight_bytes() > element_bytes(gemm.dtype) ? "+blocks"
               : gemm.weight_bytes() < 1                       ? "+w4"
                                                               : "+w8";
  }
  if (peak_tflops(query) != device.peak_tflops(gemm.dtype)) variant += "+half-sums";
  return variant;
}

class GpuPhysics final : public learn::Physics {
 public:
  GpuPhysics(const Query& like, const physics::Constants& constants)
      : m_estimator(like, constants), m_timer_ms(constants.timer_us * 1e-3) {}

  [[nodiscard]] physics::Estimate estimate(const Query& query) const override {
    return m_estimator.estimate(query);
  }

  /// Features are taken at the default limit, clock, operands and timer, so that only physics
  /// answers for a change in those, and a lower limit can never come out quicker.
  void describe(const Query& query, const physics::Estimate& estimate,
                std::span<float> features) const override {
    const bool is_usual = query.limit_w() == query.device->tdp_w && !query.sm_clock_mhz &&
                          query.operands == OperandValues::random;
    physics::Estimate usual =
        is_usual ? estimate
                 : m_estimator.estimate({query.gemm, query.device, query.kernel, query.regime});
    usual.runtime_ms = std::max(usual.runtime_ms - m_timer_ms, usual.runtime_ms / 10);
    describe_gemm(query, usual, features);
  }

 private:
  physics::Estimator m_estimator;
  double m_timer_ms;
};

class GpuGemm final : public AnyGemm {
 public:
  [[nodiscard]] std::string_view key_prefix() const override { return ""; }

  [[nodiscard]] const std::vector<learn::Constant>& constants() const override {
    // The edge between a cache's hits and misses moves sixfold between a loop over one set of
    // operands and a loop over six. A host takes from one to hundreds of microseconds for a launch.
    static const std::vector<learn::Constant> all = learn::constants_of(
        physics::constant_infos(), {{"l2_resident_share", 1.7}, {"dispatch_us", 6}});
    return all;
  }

  [[nodiscard]] std::unique_ptr<learn::Physics> physics(
      const Query& like, const learn::ConstantOffsets& offsets) const override {
    return std::make_unique<GpuPhysics>(
        like,
        learn::shifted_by(physics::starting_constants(like), physics::constant_infos(), offsets));
  }

  [[nodiscard]] learn::Traits traits(const Query& query) const override {
    learn::Traits traits = AnyGemm::traits(query);
    traits.is_pooled_over_labs = query.kernel.family == kVendorFamily;
    return traits;
  }

  [[nodiscard]] std::unique_ptr<learn::Corrector> corrector(const Model& model,
                                                            const Query& like) const override {
    return ordered_corrector(model, like);
  }

  void finish_training(Model& model, const Rows& rows) const override {
    record_tile_references(model, rows);
  }
};

}  // namespace

std::span<const std::string_view> AnyGemm::features() const { return gemm_feature_names(); }

double AnyGemm::least_ms(const Query& query) const { return physics::fastest_possible_ms(query); }

double AnyGemm::operations(const Query& query) const { return query.gemm.operations(); }

double AnyGemm::least_bytes(const Query& query) const { return query.gemm.compulsory_bytes(); }

double AnyGemm::footprint_bytes(const Query& query) const { return query.gemm.footprint_bytes(); }

learn::Traits AnyGemm::traits(const Query& query) const {
  const Kernel& kernel = query.kernel;
  return {.unit = physics::engine_of(query) == physics::Engine::tensor ? "tensor" : "vector",
          .variant = variant_of(query),
          .kernels = kernel.family,
          .size_class = query.gemm.batch > 1 ? "batched" : "single",
          .error_pool = kernel.family == kVendorFamily ? "vendor" : "other",
          .is_library = kernel.family == kVendorFamily || kernel.family == "cutlass" ||
                        kernel.family == "blas" || kernel.family == "blocked" ||
                        kernel.family == "smoothquant" || kernel.quantizes_input,
          .tiles_belong_to_chip = kernel.family == "triton" || kernel.thread_per_output,
          .is_rewritten_for_each_architecture = kernel.family == "cutlass"};
}

bool AnyGemm::same_traits(const Query& left, const Query& right) const {
  return left.gemm.dtype == right.gemm.dtype && left.gemm.weights == right.gemm.weights &&
         left.gemm.accumulator == right.gemm.accumulator &&
         (left.gemm.batch > 1) == (right.gemm.batch > 1) &&
         left.kernel.simt_only == right.kernel.simt_only &&
         left.kernel.thread_per_output == right.kernel.thread_per_output &&
         left.kernel.family == right.kernel.family;
}

std::string AnyGemm::traits_key(const Query& query) const {
  std::string key{
      static_cast<char>(query.gemm.dtype),
      static_cast<char>(query.gemm.weights ? 1 + static_cast<int>(*query.gemm.weights) : 0),
      static_cast<char>(query.gemm.accumulator),
      static_cast<char>(query.gemm.batch > 1),
      static_cast<char>(query.kernel.simt_only),
      static_cast<char>(query.kernel.thread_per_output)};
  return key += query.kernel.family;
}

Position AnyGemm::position_of(const Query& query) const {
  const Gemm& gemm = query.gemm;
  const float m = doublings(gemm.m);
  const float n = doublings(gemm.n);
  const float k = doublings(gemm.k);
  const float batch = doublings(gemm.batch);
  const physics::Alignment access = physics::alignment_of(gemm, 16);
  // A change of layout or beta counts as half a doubling, and one of limit or clock eightfold.
  constexpr float kSwitch = 0.5F;
  constexpr float kPower = 8;
  // A CPU has no clock to ask for, and the share of its cores takes that place.
  const double speed_share = query.device->is_cpu() ? cores_used(query) / query.device->sm_count
                                                    : query.clock_mhz() / query.device->boost_mhz;
  return {{m, n, k, batch, (m + n + k + batch) / 2,
           doublings(std::min({access.a_bytes, access.b_bytes, access.c_bytes})),
           gemm.a_is_row_major() ? kSwitch : 0, gemm.b_is_row_major() ? kSwitch : 0,
           gemm.beta != 0 ? kSwitch : 0, query.kernel.tile_m ? doublings(*query.kernel.tile_m) : -1,
           query.kernel.tile_n ? doublings(*query.kernel.tile_n) : -1,
           query.power_limit_w ? kPower * doublings(*query.power_limit_w / query.device->tdp_w) : 0,
           speed_share == 1 ? 0 : kPower * doublings(speed_share)}};
}

learn::Sizes AnyGemm::sizes(const Query& query) const {
  const auto whole = [](std::int64_t size) { return static_cast<std::uint64_t>(size); };
  return {whole(query.gemm.m), {whole(query.gemm.n), whole(query.gemm.k)}};
}

const learn::Family& gemm_family() {
  static const GpuGemm family;
  return family;
}

}  // namespace gemmcast::ops
