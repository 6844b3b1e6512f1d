#include <hwy/targets.h>

#include <set>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cpu/kernels.hpp"
#include "data/device_file.hpp"
#include "reference.hpp"
#include "support.hpp"

namespace gemmcast::test {
namespace {

using namespace measure;
using CpuKernel = std::function<void(const cpu::Matrices&)>;

/// The matrices are no larger than they must be, so that the sanitizers see any overrun. Their
/// elements are small whole numbers, so every order of summing gives the same bits.
testing::AssertionResult gives_exact_result(const Gemm& gemm, const CpuKernel& kernel) {
  const Encoding encoding = operand_encoding(gemm.dtype);
  forest::Random random(static_cast<std::uint64_t>(gemm.m + gemm.n + gemm.k));
  const auto matrix = [&](std::int64_t elements) {
    std::vector<std::byte> bytes(gemm.batch * elements * bits_of(encoding) / 8);
    for (std::int64_t index = 0; index < gemm.batch * elements; ++index)
      store(encoding, bytes.data(), index, static_cast<double>(random.below(17)) - 8);
    return bytes;
  };
  const auto a = matrix(gemm.m * gemm.k);
  const auto b = matrix(gemm.k * gemm.n);
  auto found = matrix(gemm.m * gemm.n);
  if (gemm.beta == 0) std::fill(found.begin(), found.end(), std::byte{0xFF});
  auto wanted = found;
  multiply_plainly(gemm, a.data(), b.data(), wanted.data());
  kernel({a.data(), b.data(), found.data()});
  for (std::int64_t index = 0; index < gemm.batch * gemm.m * gemm.n; ++index) {
    if (load(encoding, found.data(), index) == load(encoding, wanted.data(), index)) continue;
    return testing::AssertionFailure() << shape_text(gemm) << ' ' << to_string(gemm.dtype) << ' '
                                       << to_string(gemm.layout) << " at " << index;
  }
  return testing::AssertionSuccess();
}

Gemm any_gemm(forest::Random& random) {
  const auto size = [&] { return static_cast<std::int64_t>(std::exp2(9.5 * random.uniform())); };
  Gemm gemm;
  do {
    gemm = {size(), size(), size(), random.below(5) == 0 ? 2 : 1};
  } while (gemm.operations() > (random.below(8) == 0 ? 1.6e6 : 1e5));
  gemm.dtype = random.below(3) == 0 ? Dtype::fp64 : Dtype::fp32;
  gemm.layout = static_cast<Layout>(random.below(4));
  gemm.alpha = random.below(2) == 0 ? 1 : -0.5;
  gemm.beta = static_cast<double>(random.below(3));
  return gemm;
}

}  // namespace

TEST(Blocked, IsExactOnEveryInstructionSetAndPath) {
  const std::int64_t supported = hwy::SupportedTargets();
  std::set<std::string> units;
  for (std::int64_t left = supported; left != 0; left &= left - 1) {
    hwy::SetSupportedTargetsForTest(left);
    if (!units.emplace(cpu::vector_unit().name).second) continue;
    forest::Random random(1);
    for (int trial = 0; trial < 400; ++trial) {
      const Gemm gemm = any_gemm(random);
      const int threads = 1 + trial % 3;
      EXPECT_TRUE(gives_exact_result(gemm, [&](const cpu::Matrices& at) {
        cpu::blocked_gemm(gemm, at, {}, threads);
      })) << cpu::describe_blocked(gemm, {}, threads);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Blocked, IsExactOnLongThinShapes) {
  for (const char* shape : {"3x2x70001", "30x31x1100", "2x5000x19", "5000x2x19", "4200x17x5"}) {
    for (const Layout layout : {Layout::nn, Layout::nt, Layout::tn, Layout::tt}) {
      Gemm gemm = parse_shape(shape);
      std::tie(gemm.dtype, gemm.layout, gemm.beta) = std::tuple(Dtype::fp32, layout, 1);
      EXPECT_TRUE(gives_exact_result(
          gemm, [&](const cpu::Matrices& at) { cpu::blocked_gemm(gemm, at, {}, 2); }));
    }
  }
}

TEST(Blocked, RunsTheBlockingThatIsAskedFor) {
  forest::Random random(2);
  int accepted = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const Gemm gemm = any_gemm(random);
    const auto size = [&](std::size_t most) { return 1 + static_cast<int>(random.below(most)); };
    const int lanes =
        std::max(1, cpu::vector_unit().bytes / static_cast<int>(element_bytes(gemm.dtype)));
    const cpu::Blocking blocking{size(70), size(70), size(70), size(9), lanes * size(4)};
    const CpuKernel kernel = [&](const cpu::Matrices& at) {
      cpu::blocked_gemm(gemm, at, blocking, 2);
    };
    if (!cpu::blocking_problem(blocking, gemm.dtype).empty()) {
      EXPECT_THROW(kernel({}), std::invalid_argument);
      continue;
    }
    ++accepted;
    EXPECT_TRUE(gives_exact_result(gemm, kernel));
    const std::string asked = shape_text({blocking.rows, blocking.columns, blocking.depth}) +
                              " registers " + std::to_string(blocking.register_rows) + "x" +
                              std::to_string(blocking.register_columns);
    EXPECT_NE(cpu::describe_blocked(gemm, blocking, 2).find(asked), std::string::npos) << asked;
  }
  EXPECT_GT(accepted, 100);
}

TEST(TiledOnCpu, IsExactForEveryTile) {
  forest::Random random(3);
  for (int tile = 1; tile <= 64; ++tile) {
    const Gemm gemm = any_gemm(random);
    EXPECT_TRUE(gives_exact_result(
        gemm, [&](const cpu::Matrices& at) { cpu::tiled_gemm(gemm, at, tile, 2); }));
  }
}

TEST(Rapl, CountsPackagesAndMemoryOnce) {
  const ScratchFolder sysfs;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(sysfs.path(name)).parent_path());
    std::ignore = sysfs.write(name, text + "\n");
  };
  EXPECT_NE(cpu::make_meter(sysfs.path(""))->absence().find("no RAPL"), std::string::npos);
  for (const auto& [zone, name] : {std::pair{"intel-rapl:0", "package-0"},
                                   {"intel-rapl:0:0", "core"},
                                   {"intel-rapl:0:1", "dram"},
                                   {"intel-rapl:1", "psys"},
                                   {"intel-rapl-mmio:0", "package-0"}}) {
    const std::string folder = std::string("class/powercap/") + zone;
    write(folder + "/name", name);
    write(folder + "/energy_uj", "5000000");
    write(folder + "/max_energy_range_uj", "262143328850");
    write(folder + "/constraint_0_power_limit_uw", "125000000");
  }
  write("class/hwmon/hwmon2/name", "coretemp");
  write("class/hwmon/hwmon2/temp1_input", "61000");
  const auto meter = cpu::make_meter(sysfs.path(""));
  const SensorReading reading = meter->poll();
  EXPECT_EQ(meter->absence(), "");
  ASSERT_EQ(meter->counters().size(), 2U);
  EXPECT_EQ(meter->counters()[0].joules, 5);
  EXPECT_EQ(meter->counters()[0].range_j, 262143.32885);
  EXPECT_EQ(reading.power_limit_w, 125);
  EXPECT_EQ(reading.temperature_c, 61);
  EXPECT_FALSE(reading.clock_mhz);

  std::filesystem::remove(sysfs.path("class/powercap/intel-rapl:0/energy_uj"));
  EXPECT_TRUE(meter->counters().empty());
  EXPECT_NE(cpu::make_meter(sysfs.path(""))->absence().find("root"), std::string::npos);
}

TEST(CpuModel, HasNoPowerUntilItIsMeasuredAndFollowsTheThreads) {
  Catalogue devices;
  const auto device = devices.add(parse_device_spec(
      "some-cpu",
      "compute_capability=cpu512 sm_count=16 boost_mhz=3000 memory_gb=64 memory_gb_s=100 "
      "l2_mib=32 smem_per_sm_kib=1024 fp32_tflops=3 fp64_tflops=1.5"));
  Query query{{4096, 4096, 4096, 1, Dtype::fp32}, device};
  const Prediction all_cores = Predictor(built_in_model()).predict(query);
  EXPECT_FALSE(all_cores.power_w || all_cores.energy_j || all_cores.power_interval_w);
  EXPECT_NEAR(all_cores.peak_share, 0.8, 0.2);
  const Model physics_alone;
  EXPECT_EQ(all_cores.runtime_ms, Predictor(physics_alone).predict(query).runtime_ms);
  query.kernel.set_parameter(kThreadsParameter, 1);
  EXPECT_NEAR(Predictor(built_in_model()).predict(query).runtime_ms / all_cores.runtime_ms, 15,
              1.5);

  const std::vector<Measurement> rows{{query, 900, 140}};
  const Model trained = train(all_of(rows), {}).model;
  EXPECT_NEAR(Predictor(trained).predict(query).power_w.value(), 140, 20);
}

}  // namespace gemmcast::test
