#include "measure/soak.hpp"
#include "scripted_backend.hpp"

namespace gemmcast::test {

using Flags = std::vector<std::string>;

TEST_F(Scripted, ACorrectKernelPassesInEveryDtypeAndLayout) {
  for (const Dtype dtype : kDtypes) {
    for (const Layout layout : {Layout::nn, Layout::nt, Layout::tn, Layout::tt}) {
      Point point = point_of("5x7x33", Regime::burst, dtype);
      point.query.gemm = {5, 7, 33, 2, dtype, layout, 2, layout == Layout::nn ? -1.0 : 0.0};
      EXPECT_EQ(protocol.check(point).reason, "") << to_string(dtype) << ' ' << to_string(layout);
    }
  }
}

TEST_F(Scripted, AWrongKernelIsRecordedAndNeverTimed) {
  const std::map<std::string, std::function<void(Gemm&)>> mistakes{
      {"layout", [](Gemm& gemm) { gemm.layout = Layout::tt; }},
      {"alpha", [](Gemm& gemm) { gemm.alpha = 2; }},
      {"last row", [](Gemm& gemm) { --gemm.m; }},
      {"one row too many", [](Gemm& gemm) { ++gemm.m; }}};
  for (const Dtype dtype : kDtypes) {
    for (const auto& [name, spoil] : mistakes) {
      backend.kernel = [&spoil = spoil](Gemm gemm, auto a, auto b, auto c) {
        spoil(gemm);
        multiply_plainly(gemm, a, b, c);
      };
      const PointResult outcome = protocol.measure(point_of("9x12x40", Regime::burst, dtype));
      EXPECT_EQ(outcome.status, Status::wrong) << name << ' ' << to_string(dtype);
      EXPECT_FALSE(outcome.timing);
    }
  }
  EXPECT_TRUE(backend.timed_launches.empty());
}

TEST_F(Scripted, Tf32DoesNotPassForFp32) {
  backend.kernel = [&](const Gemm& gemm, auto a, auto b, auto c) {
    for (std::size_t index = 0; index < std::size_t{16} * 256; ++index) {
      const double value = load(Encoding::fp32, a, index);
      store(Encoding::fp32, backend.memory.data(), index, std::round(value * 2048) / 2048);
    }
    multiply_plainly(gemm, a, b, c);
  };
  EXPECT_EQ(protocol.check(point_of("16x16x256")).status, Status::wrong);
}

TEST_F(Scripted, OneUnwrittenElementOfALargeResultIsFound) {
  backend.kernel = [](const Gemm& gemm, auto a, auto b, std::byte* c) {
    multiply_plainly(gemm, a, b, c);
    std::memset(c + sizeof(float) * (123 * 500 + 45), 0xFF, sizeof(float));
  };
  EXPECT_NE(protocol.check(point_of("400x500x2")).reason.find("C[123,45]"), std::string::npos);
}

TEST_F(Scripted, RefusalsFaultsAndHugeOperandsGetAStatus) {
  backend.kernel = [](auto...) { throw Unsupported("not this"); };
  EXPECT_EQ(protocol.measure(point_of("4x4x4")).status, Status::unsupported);
  backend.kernel = [](auto...) { throw KernelFailure("bad address"); };
  EXPECT_EQ(protocol.measure(point_of("4x4x4")).reason, "bad address");
  EXPECT_EQ(protocol.measure(point_of("1000000x1000000x4")).status, Status::no_memory);
}

TEST_F(Scripted, WarmUpIsNotTimedAndASteadyKernelStopsEarly) {
  backend.launch_ms = [&] { return backend.time_s < 0.008 ? 5 : 0.1; };
  const PointResult outcome = protocol.measure(point_of("4x4x4"));
  EXPECT_DOUBLE_EQ(outcome.timing->max_ms, 0.1);
  EXPECT_EQ(outcome.flags, Flags{});
  EXPECT_LT(outcome.spent_s, 0.1);
  EXPECT_FALSE(outcome.conditions.power_w);
}

TEST_F(Scripted, NoiseIsAveragedUntilTheErrorIsSmallOrTheBudgetEnds) {
  forest::Random random(1);
  double spread = 0.1;
  backend.launch_ms = [&] { return 5 * (1 + spread * (random.uniform() - 0.5)); };
  const Timing fair = protocol.measure(point_of("4x4x4")).timing.value();
  EXPECT_NEAR(fair.median_ms, 5, 0.08);
  EXPECT_LE(*fair.standard_error_ms, 0.005 * fair.median_ms);
  EXPECT_GT(fair.samples, 20U);
  EXPECT_TRUE(fair.min_ms < fair.median_ms && fair.median_ms < fair.max_ms);

  spread = 1.5;
  backend.who_else = Company::contended;
  const PointResult wild = protocol.measure(point_of("4x4x4"));
  EXPECT_EQ(wild.flags, (Flags{"noisy", "shared"}));
  EXPECT_NEAR(wild.spent_s, 1, 0.05);
}

TEST_F(Scripted, ADisturbanceIsWaitedOutOrElseFlagged) {
  double calm_from_s = 0.5;
  backend.calm = [&] { return backend.time_s < 0.02 || backend.time_s > calm_from_s; };
  backend.launch_ms = [&] { return backend.calm() ? 2 : 3; };
  const PointResult waited = protocol.measure(point_of("4x4x4"));
  EXPECT_EQ(std::pair(waited.timing->max_ms, waited.company), std::pair(2.0, Company::alone));
  calm_from_s = 100;
  backend.time_s = 1;
  const PointResult spoilt = protocol.measure(point_of("4x4x4"));
  EXPECT_EQ(std::pair(spoilt.timing->median_ms, spoilt.company),
            std::pair(3.0, Company::contended));
  EXPECT_LT(spoilt.spent_s, 2.2);
}

TEST_F(Scripted, AVeryLongKernelRunsTwiceAndHasNoErrorBar) {
  backend.launch_ms = [] { return 60e3; };
  const PointResult outcome = protocol.measure(point_of("4x4x4"));
  EXPECT_NEAR(outcome.spent_s, 120, 0.1);
  EXPECT_FALSE(outcome.timing->standard_error_ms);
}

TEST_F(Scripted, AShortKernelIsBatchedHoweverLongItsCodeTakesToLoad) {
  backend.launch_ms = [] { return 0.002; };
  backend.kernel = [&](const Gemm& gemm, auto a, auto b, auto c) {
    backend.time_s += 3;
    multiply_plainly(gemm, a, b, c);
  };
  const Timing timing = protocol.measure(point_of("4x4x4")).timing.value();
  EXPECT_GE(timing.launches, 500 * timing.samples);
}

TEST_F(Scripted, ConstantOperandsAreZeros) {
  Point point = point_of("4x4x4");
  point.query.operands = OperandValues::constant;
  ASSERT_EQ(protocol.check(point).status, Status::ok);
  EXPECT_EQ(std::count(backend.memory.begin(), backend.memory.begin() + 512, std::byte{0}), 512);
}

TEST_F(Scripted, OnlyACallIncludesTheHostsCost) {
  EXPECT_NEAR(protocol.measure(point_of("4x4x4", Regime::call)).timing->median_ms, 2.5, 1e-9);
  EXPECT_NEAR(protocol.measure(point_of("4x4x4", Regime::burst)).timing->median_ms, 2, 1e-9);
}

TEST_F(Scripted, ColdOperandsReturnOnlyAfterTwiceTheCache) {
  backend.launch_ms = [] { return 0.001; };
  Point point{query_of("32x32x32", "t4", Dtype::fp32), "cublas"};
  point.query.regime = Regime::cold;
  ASSERT_EQ(protocol.measure(point).status, Status::ok);
  const auto& launches = backend.timed_launches;
  const auto again = std::find(launches.begin() + 1, launches.end(), launches.front());
  ASSERT_NE(again, launches.end());
  EXPECT_GE(static_cast<double>(again - launches.begin()) * point.query.gemm.footprint_bytes(),
            2 * point.query.device->l2_bytes());
}

TEST_F(Scripted, PowerComesFromACounterThatStepsLagsAndWraps) {
  // 450 W for two seconds, while the clock swings; then 300 W.
  const auto energy_j = [](double time_s) { return 300 * time_s + 150 * std::min(time_s, 2.0); };
  double polled_error = 0;
  backend.energy = [&] {
    const double stepped_s = std::floor(backend.time_s * 10) / 10 - 0.03;
    return std::vector<EnergyCounter>{{std::fmod(energy_j(stepped_s), 1400), 1400}};
  };
  backend.sensors = [&] {
    const double now_s = backend.time_s;
    return SensorReading{energy_j(now_s) - energy_j(now_s - 1) + polled_error, 1400, 50 + now_s,
                         300, Flags{"power-cap"}};
  };
  const PointResult outcome = protocol.measure(point_of("4x4x4", Regime::sustained));
  // The counter is left alone between the window's ends.
  EXPECT_TRUE(std::ranges::none_of(backend.counter_times_s,
                                   [](double time_s) { return time_s > 3.2 && time_s < 5; }));
  EXPECT_EQ(outcome.conditions.power_w, outcome.conditions.counted_power_w);
  EXPECT_NEAR(outcome.conditions.power_w.value(), 300, 0.5);
  EXPECT_NEAR(outcome.conditions.polled_power_w.value(), 300, 1);
  EXPECT_NEAR(outcome.conditions.temperature_c.value(), 55, 0.3);
  EXPECT_EQ(outcome.flags, Flags{"throttled"});
  for (std::size_t index = 1; index < backend.reading_times_s.size(); ++index)
    EXPECT_GE(backend.reading_times_s[index] - backend.reading_times_s[index - 1], 0.05);

  polled_error = -60;
  backend.host_cost_ms = 10;
  const PointResult doubtful = protocol.measure(point_of("4x4x4", Regime::sustained));
  EXPECT_EQ(doubtful.flags, (Flags{"idle-gaps", "throttled", "power-disagrees"}));
  EXPECT_NEAR(doubtful.conditions.power_w.value(), 240, 1);
}

TEST_F(Scripted, AShortWindowIsRightWhereverItFallsAmongTheCountersSteps) {
  backend.energy = [&] {
    return std::vector<EnergyCounter>{{300 * std::floor(backend.time_s * 10) / 10}};
  };
  Protocol brief(backend, backend, {.settle_s = 0.1, .metering_s = 0.55});
  for (const double launch_ms : {0.01, 2.0, 47.0, 230.0, 1010.0}) {
    backend.launch_ms = [=] { return launch_ms; };
    backend.time_s += 0.037;
    EXPECT_NEAR(brief.measure(point_of("4x4x4", Regime::sustained)).conditions.power_w.value(), 300,
                1.5);
  }
}

TEST_F(Scripted, AStuckOrResetCounterGivesNoPowerRatherThanZero) {
  backend.energy = [] { return std::vector<EnergyCounter>{{42}}; };
  EXPECT_FALSE(protocol.measure(point_of("4x4x4", Regime::sustained)).conditions.power_w);
  backend.energy = [&] {
    return std::vector<EnergyCounter>{{backend.time_s < 10 ? 1e6 : 300 * backend.time_s}};
  };
  backend.sensors = [] { return SensorReading{280}; };
  EXPECT_EQ(protocol.measure(point_of("4x4x4", Regime::sustained)).conditions.power_w, 280);
}

TEST_F(Scripted, ASoakTellsWhetherTheSpeedLasts) {
  AppendLog log("", soak_format(), AppendLog::Access::append);
  const auto soak = [&] {
    return run_soak(protocol, point_of("4x4x4", Regime::sustained), 60, log,
                    [](const Row&, double) {});
  };
  EXPECT_TRUE(soak().keeps_speed);
  // A window lasts a second, and then until its next reading.
  EXPECT_NEAR(static_cast<double>(log.rows().size()), 57, 3);
  backend.launch_ms = [&] { return backend.time_s < 90 ? 2 : 2.5; };
  backend.sensors = [] { return SensorReading{.throttle_reasons = Flags{"hardware-thermal"}}; };
  const SoakVerdict verdict = soak();
  EXPECT_FALSE(verdict.keeps_speed);
  EXPECT_NEAR(verdict.speed_share, 0.8, 1e-6);
  EXPECT_NE(verdict.sentence.find("hardware-thermal"), std::string::npos);
}

}  // namespace gemmcast::test
