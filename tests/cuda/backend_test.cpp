// The CUDA back end against doubles. None of this shows that a kernel runs on a GPU.

#include "data/device_file.hpp"
#include "fake_gpu.hpp"
#include "measure/sweep.hpp"
#include "support.hpp"

namespace gemmcast::test {
namespace {

using namespace measure;
using Words = std::vector<std::string>;

class OnFakeGpu : public testing::Test {
 protected:
  Backend& backend() {
    if (!m_backend) m_backend = cuda::make_backend(0, FakeGpu::vendor());
    return *m_backend;
  }
  PointResult result_of(const Query& query) {
    return Protocol(backend(), gpu, {}).measure(backend().expand(query).at(0));
  }
  static Query with_kernel(const char* shape, Dtype dtype, const char* family,
                           const char* tile = nullptr) {
    Query query = query_of(shape, "h100", dtype);
    query.kernel = decode_kernel_label(family).kernel;
    if (tile != nullptr) set_tile(query.kernel, tile);
    return query;
  }
  static std::string failure_of(const std::function<void()>& call) {
    try {
      call();
    } catch (const OperationError& error) {
      return error.what();
    }
    return "";
  }

  FakeGpu gpu;

 private:
  std::unique_ptr<Backend> m_backend;
};

}  // namespace

TEST_F(OnFakeGpu, CublasGetsEveryDtypeAndLayoutRight) {
  Protocol protocol(backend(), gpu, {});
  for (const Dtype dtype : kDtypes) {
    for (const Layout layout : {Layout::nn, Layout::nt, Layout::tn, Layout::tt}) {
      Query query = query_of("1x1x1", "b200");
      query.gemm = {6,     16,     32, layout == Layout::nt ? 1 : 2,
                    dtype, layout, 2,  layout == Layout::tt ? 0.0 : -1.0};
      const PointResult outcome = protocol.check(backend().expand(query).at(0));
      const bool needs_tn = dtype == Dtype::fp8 || dtype == Dtype::fp4;
      EXPECT_EQ(outcome.status, needs_tn && layout != Layout::tn ? Status::unsupported : Status::ok)
          << to_string(dtype) << ' ' << to_string(layout) << ' ' << outcome.reason;
    }
  }
}

TEST_F(OnFakeGpu, GraphsGiveDeviceTimeAndACallIncludesTheWait) {
  Query query = with_kernel("4x4x4", Dtype::fp32, "tiled", "2");
  EXPECT_NEAR(result_of(query).timing->median_ms, 0.010, 1e-6);
  EXPECT_LT(gpu.graphs_built, 8);
  query.regime = Regime::call;
  EXPECT_NEAR(result_of(query).timing->median_ms, 0.015, 1e-6);
  query.regime = Regime::cold;
  query.device = catalogue().find("t4").device;
  gpu.limit_mw = 70'000;
  gpu.graphs_built = 0;
  const Timing cold = result_of(query).timing.value();
  EXPECT_NEAR(cold.median_ms, 0.010, 1e-6);
  EXPECT_GE(gpu.graphs_built, cold.samples);
}

TEST_F(OnFakeGpu, ARowHoldsTheSensorsAndReadsBackAsTheSameQuery) {
  gpu.limit_mw = 500'000;
  Query query = with_kernel("16x8x256", Dtype::bf16, "cutlass", "128x128x32");
  query.regime = Regime::sustained;
  query.kernel.split_k = 2;
  const std::vector<Point> plan = backend().expand(query);
  const ScratchFolder folder;
  AppendLog log(folder.path("rows.csv"), measurement_format(), AppendLog::Access::append);
  Protocol protocol(backend(), gpu, {});
  run_sweep(protocol, plan, log, {});

  const Measurement row = read_measurements(folder.path("rows.csv"), catalogue()).at(0);
  EXPECT_EQ(query_fingerprint(row.query), query_fingerprint(plan.at(0).query));
  EXPECT_EQ(row.query.power_limit_w, 500);
  EXPECT_NEAR(row.power_w.value(), 400, 8);
  const std::map<std::string, std::string> wanted{
      {"kernel", "cutlass_tensorop_bf16_128x128_32x4_tn_align8"},
      {"p_warps", "4"},
      {"x_clock_mhz", "1755"},
      {"x_temp_c", "66"},
      {"x_polled_power_w", "398"},
      {"x_throttle", "hardware-thermal power-cap"},
      {"x_clean", "1"},
      {"x_occupancy", "1"},
      {"x_device_name", "NVIDIA H100 80GB HBM3"}};
  for (const auto& [column, text] : wanted)
    EXPECT_EQ(log.rows().begin()->second.at(measurement_format().index_of(column)), text);
}

TEST_F(OnFakeGpu, ABoardWithNoCounterIsPolledAndNotAskedAgain) {
  gpu.energy_status = NVML_ERROR_NOT_SUPPORTED;
  Query query = with_kernel("4x4x4", Dtype::fp32, "tiled");
  query.regime = Regime::sustained;
  EXPECT_EQ(result_of(query).conditions.power_w, 398);
  EXPECT_EQ(gpu.energy_queries, 1);
  gpu.power_status = NVML_ERROR_GPU_IS_LOST;
  EXPECT_THROW(result_of(query), OperationError);
}

TEST_F(OnFakeGpu, MissingSensorsSayWhy) {
  gpu.energy_status = gpu.power_status = NVML_ERROR_NO_PERMISSION;
  EXPECT_EQ(backend().meter().absence(), "NVML gives no power for this GPU: no permission");
  EXPECT_NE(cuda::NvmlMeter({}, "").absence().find("libnvidia-ml.so.1"), std::string::npos);
  cuda::NvmlMeter elsewhere(FakeGpu::vendor().nvml, "0000:01:00.0");
  EXPECT_NE(elsewhere.absence().find("not found"), std::string::npos);
  EXPECT_FALSE(elsewhere.poll().clock_mhz);
}

TEST_F(OnFakeGpu, AnIdleNeighbourIsFlaggedAndABusyOneSpoilsTheRow) {
  const Query query = with_kernel("4x4x4", Dtype::fp32, "tiled");
  gpu.processes = {90, 0};
  EXPECT_EQ(result_of(query).company, Company::shared);
  gpu.processes = {50, 45};
  EXPECT_EQ(result_of(query).company, Company::contended);
  gpu.processes = {};
  EXPECT_EQ(result_of(query).company, Company::unknown);
}

TEST_F(OnFakeGpu, AKernelThatCannotRunIsNotReplacedByAnother) {
  gpu.properties.sharedMemPerBlockOptin = 64 << 10;
  const auto reason = [&](const Query& query) {
    const PointResult outcome = result_of(query);
    return outcome.status == Status::unsupported ? outcome.reason : "";
  };
  for (const auto& [query, cause] :
       {std::pair{with_kernel("8x8x8", Dtype::fp32, "tiled", "33"), "1 to 32"},
        {with_kernel("8x8x8", Dtype::fp16, "tiled"), "fp32 only"},
        {with_kernel("8x8x8", Dtype::fp16, "cutlass", "96x96x32"), "128x128x32"},
        {with_kernel("8x8x9", Dtype::fp16, "cutlass", "128x128x32"), "16 bytes"},
        {with_kernel("8x8x8", Dtype::fp16, "cutlass", "256x128x32"), "shared memory"}}) {
    EXPECT_NE(reason(query).find(cause), std::string::npos) << cause;
  }
}

TEST_F(OnFakeGpu, FaultsAndAWrongBuildAreToldApart) {
  const Query query = with_kernel("8x8x8", Dtype::fp16, "cutlass");
  gpu.ptx_version = 75;
  EXPECT_NE(failure_of([&] { result_of(query); }).find("CUDAARCHS=90"), std::string::npos);
  gpu.ptx_version = 90;
  gpu.error_on_waiting = cudaErrorIllegalAddress;
  EXPECT_EQ(result_of(query).status, Status::failed);
}

TEST_F(OnFakeGpu, OpeningSaysWhatIsMissing) {
  const auto open = [](int index) {
    return failure_of([=] { cuda::make_backend(index, FakeGpu::vendor()); });
  };
  EXPECT_EQ(open(1), "cannot use cuda:1: this process sees 1 GPU");
  gpu.driver_version = 12040;
  EXPECT_NE(open(0).find("supports CUDA 12.4"), std::string::npos);
  gpu.driver_version = 0;
  EXPECT_NE(open(0).find("no NVIDIA driver"), std::string::npos);
}

TEST_F(OnFakeGpu, IsFoundInTheCatalogueOrDescribed) {
  const Catalogue devices;
  const auto probe = [&] { return cuda::probe_device(devices, 0, FakeGpu::vendor()); };
  EXPECT_EQ(probe()->name, "h100-sxm");
  gpu.properties.multiProcessorCount = 60;
  EXPECT_EQ(probe()->name, "h100-80gb-hbm3-60sm-80gb-700w");

  std::snprintf(gpu.properties.name, sizeof gpu.properties.name, "NVIDIA GeForce RTX 4075");
  std::tie(gpu.properties.major, gpu.properties.minor, gpu.properties.memoryBusWidth) =
      std::tuple(8, 9, 192);
  gpu.limit_mw = 285'000;
  const Device device = make_device(parse_device_spec(probe()->name, device_spec(probe()->fields)));
  EXPECT_EQ(device.name, "rtx-4075");
  EXPECT_EQ(device.tdp_w, 285);
  EXPECT_NEAR(device.memory_gb_s, 504, 1);
  EXPECT_NEAR(device.peak_tflops(Dtype::fp32).value(), 40.1, 0.2);
  EXPECT_NEAR(device.peak_tflops(Dtype::bf16).value(), 80.2, 0.5);
}

}  // namespace gemmcast::test
