#include "format1.hpp"

#include "data/device_file.hpp"
#include "ops/gemm/features.hpp"
#include "physics.hpp"
#include "store/embedded.hpp"

namespace gemmcast::format1 {
namespace {

class FrozenPhysics final : public learn::Physics {
 public:
  explicit FrozenPhysics(Estimator estimator) : m_estimator(std::move(estimator)) {}

  [[nodiscard]] Estimate estimate(const Query& query) const override { return m_estimator(query); }

  void describe(const Query& query, const Estimate& estimate,
                std::span<float> features) const override {
    const bool is_usual = query.limit_w() == query.device->tdp_w && !query.sm_clock_mhz;
    ops::describe_gemm(
        query,
        is_usual ? estimate : m_estimator({query.gemm, query.device, query.kernel, query.regime}),
        features);
  }

 private:
  Estimator m_estimator;
};

class Base final : public FrozenBase {
 public:
  [[nodiscard]] std::unique_ptr<learn::Physics> physics(
      const Query& like, const learn::ConstantOffsets& offsets) const override {
    if (like.operation) return nullptr;
    return std::make_unique<FrozenPhysics>(
        (like.device->is_cpu() ? cpu_estimator : gpu_estimator)(like, offsets));
  }

  [[nodiscard]] Device as_it_was(Device device, bool is_in_catalogue, Dtype dtype) const override {
    const auto then = std::ranges::find(m_catalogue, device.name, &Device::name);
    if (is_in_catalogue && then != m_catalogue.end() && then->peak_tflops(dtype)) return *then;
    const auto relative = std::ranges::find_if(m_catalogue, [&](const Device& known) {
      return known.architecture.compute_capability == device.architecture.compute_capability;
    });
    if (relative != m_catalogue.end()) device.architecture = relative->architecture;
    device.boost_headroom = 1;
    return device;
  }

 private:
  std::vector<Device> m_catalogue =
      make_devices(embedded::format_1_devices_csv(), embedded::format_1_architectures_csv());
};

}  // namespace

const FrozenBase& base() {
  static const Base frozen;
  return frozen;
}

void adopt(Model& model) {
  // A CPU's constants lay in these places of a GPU's.
  constexpr std::array kCpuPlaces{0,  3,  4,  5,  6,  7,  8,  9,  12, 13, 14, 15, 17, 19,
                                  20, 21, 22, 24, 25, 26, 28, 30, 31, 32, 33, 34, 38, 40};
  for (auto& [scope, offsets] : model.offsets) {
    if (!scope.starts_with("cpu|")) continue;
    const learn::ConstantOffsets stored = std::exchange(offsets, {});
    std::ranges::transform(kCpuPlaces, offsets.begin(),
                           [&](int place) { return stored.at(place); });
  }
  // Calibrations of these models were stored with a call's launch and L2 counted from later starts.
  learn::ConstantOffsets& call = model.offsets["regime|call"];
  call[offsetof(Constants, launch_us) / sizeof(double)] += std::log(25.0 / 2);
  call[offsetof(Constants, l2_resident_share) / sizeof(double)] -= std::log(3.5);
  model.frozen_base = &base();
}

}  // namespace gemmcast::format1
