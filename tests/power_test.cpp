#include "asking.hpp"
#include "power/advice.hpp"
#include "power/bill.hpp"

namespace gemmcast::test {
namespace {

const std::string kOneUser =
    "config=llama-3.1-8b tensor=1 pipeline=1 concurrency=1 input-tokens=64 ";

std::vector<Tradeoff> weighed(const std::vector<power::Outcome>& outcomes,
                              const power::Terms& terms) {
  return power::tradeoffs_of(outcomes.front(), outcomes, terms);
}

std::ptrdiff_t place_of(const std::vector<Tradeoff>& all, bool Tradeoff::*mark) {
  return std::ranges::find_if(all, mark) - all.begin();
}

}  // namespace

TEST(Power, ALowLimitSlowsDecodingThatMemoryBounds) {
  Asker asker;
  const auto at = [&](const char* limit) {
    return asker.ask("plan serving", kOneUser + "device=rtx-3090 power-limit=" + limit);
  };
  const app::Record usual = at("350"), mild = at("300"), low = at("140");
  EXPECT_LT(*mild.number("pred_tpot_ms"), 1.05 * *usual.number("pred_tpot_ms"));
  EXPECT_GT(*low.number("pred_tpot_ms"), 1.5 * *usual.number("pred_tpot_ms"));
  EXPECT_NEAR(*low.number("pred_gpu_power_w"), 137, 3);
  EXPECT_LT(*low.number("pred_clock_mhz"), 0.5 * *usual.number("pred_clock_mhz"));
}

TEST(Power, FallsWithTheLimitWhileTimeRisesOnEveryBoard) {
  Asker asker;
  for (const auto& device : catalogue().devices()) {
    if (device->min_power_limit_w == device->max_power_limit_w) continue;
    SCOPED_TRACE(device->name);
    const app::Records sweep = asker.all(
        "network", "network=resnet18 batch=64 dtype=fp32 show=limits device=" + device->name);
    for (std::size_t at = 1; at < sweep.size(); ++at) {
      const auto figure = [&](const char* column) { return sweep[at].number(column).value(); };
      ASSERT_TRUE(device->accepts_limit(figure("power_limit_w")));
      ASSERT_GE(figure("pred_step_ms"), 0.9999 * *sweep[at - 1].number("pred_step_ms"));
      ASSERT_LE(figure("pred_gpu_power_w"), 1.0001 * *sweep[at - 1].number("pred_gpu_power_w"));
      ASSERT_LT(figure("pred_gpu_power_lo_w"), figure("pred_gpu_power_w"));
      ASSERT_GT(figure("pred_gpu_power_hi_w"), figure("pred_gpu_power_w"));
      ASSERT_LT(figure("pred_gpu_power_hi_w"), 1.7 * figure("pred_gpu_power_lo_w"));
    }
  }
}

TEST(Power, TheClockThatALimitLeavesGivesTheSameAnswerWhenLocked) {
  Asker asker;
  for (const auto& [command, job, time] :
       {std::tuple<const char*, std::string, const char*>{"network", "network=resnet50 batch=256 ",
                                                          "pred_step_ms"},
        {"plan serving", kOneUser, "pred_tpot_ms"},
        {"plan training", "config=llama-3.1-8b gpus=8 tensor=4 pipeline=2 ", "pred_step_ms"}}) {
    const app::Record held = asker.ask(command, job + "device=h100-sxm power-limit=250");
    const app::Record locked = asker.ask(
        command, fmt::format("{}device=h100-sxm clock={}", job, *held.number("pred_clock_mhz")));
    for (const char* column : {time, "pred_gpu_power_w"})
      EXPECT_NEAR(*locked.number(column) / *held.number(column), 1, 1e-3) << command;
    EXPECT_EQ(asker.figure(command, job + "device=h100-sxm power-limit=700", time),
              asker.figure(command, job + "device=h100-sxm", time));
  }
}

TEST(Power, AGpuThatWaitsDrawsMoreThanAtRestAndDoesNotSlow) {
  Asker asker;
  const std::string job = "network=resnet18 device=h100-sxm ";
  const app::Record waiting = asker.ask("network", job);
  EXPECT_GT(*waiting.number("pred_gpu_power_w"), 100);
  EXPECT_LT(*waiting.number("pred_gpu_power_w"), 200);
  EXPECT_LT(asker.figure("network", job + "clock=1200", "pred_step_ms"),
            1.02 * *waiting.number("pred_step_ms"));
}

TEST(Power, AFewMeteredRunsCorrectOtherJobsOnThatBoard) {
  Asker usual;
  std::string table = "network,device,batch,gpus,step_ms,gpu_power_w\n";
  for (const int batch : {8, 32, 128}) {
    const app::Record one = usual.ask(
        "network", fmt::format("network=resnet50 device=h100-sxm gpus=2 batch={}", batch));
    table += fmt::format("resnet50,h100-sxm,{},2,{},{}\n", batch, *one.number("pred_step_ms"),
                         0.8 * *one.number("pred_gpu_power_w"));
  }
  Asker own(usual.calibrate(table).model);
  const auto ratio = [&](const char* command, const std::string& job) {
    return own.figure(command, job, "pred_gpu_power_w") /
           usual.figure(command, job, "pred_gpu_power_w");
  };
  EXPECT_NEAR(ratio("network", "network=resnet50 device=h100-sxm batch=64"), 0.8, 0.04);
  EXPECT_NEAR(ratio("plan serving", kOneUser + "device=h100-sxm"), 0.8, 0.08);
  EXPECT_EQ(ratio("plan serving", kOneUser + "device=a100-sxm-80gb"), 1);
  EXPECT_EQ(own.ask("network", "network=resnet50 device=h100-sxm").text("power_basis"),
            "calibrated");
}

TEST(Power, WattsAloneLeaveTheTimes) {
  Asker usual;
  Asker own(usual.calibrate("network,device,batch,gpu_power_w\nresnet50,h100-sxm,64,450\n").model);
  const std::string job = "network=resnet50 device=h100-sxm batch=64";
  EXPECT_NEAR(own.figure("network", job, "pred_power_w"), 450, 20);
  EXPECT_EQ(own.figure("network", job, "pred_step_ms"),
            usual.figure("network", job, "pred_step_ms"));
}

TEST(Power, MeteredKernelsCorrectJobsToo) {
  Asker usual;
  Predictor predictor(built_in_model());
  std::string table = "m,n,k,device,regime,sm_clock_mhz,runtime_ms,power_w\n";
  for (const char* shape :
       {"2048x2048x2048", "4096x4096x4096", "4096x1024x8192", "8192x8192x1024"}) {
    Query query = query_of(shape, "h100-sxm");
    query.regime = Regime::sustained;
    query.sm_clock_mhz = 900;
    const Prediction one = predictor.predict(query);
    table += fmt::format("{},{},{},h100-sxm,sustained,900,{},{}\n", query.gemm.m, query.gemm.n,
                         query.gemm.k, one.runtime_ms, 0.75 * *one.power_w);
  }
  const std::string job = "network=bert_large batch=64 device=h100-sxm";
  EXPECT_LT(Asker(usual.calibrate(table).model).figure("network", job, "pred_power_w"),
            0.9 * usual.figure("network", job, "pred_power_w"));
}

TEST(LimitAdvice, NeedsASavingThatIsLargerThanTheError) {
  const std::vector<power::Outcome> outcomes{
      {500, 500, 1, 400}, {300, 300, 1.04, 300}, {200, 200, 1.3, 200}, {100, 100, 4.5, 100}};
  const auto sure = weighed(outcomes, {0.2});
  EXPECT_EQ(place_of(sure, &Tradeoff::is_best), 1);
  EXPECT_EQ(place_of(sure, &Tradeoff::is_least_energy), 2);
  EXPECT_EQ(place_of(weighed(outcomes, {0.2, 30}), &Tradeoff::is_best), 2);
  EXPECT_EQ(place_of(weighed(outcomes, {0.7}), &Tradeoff::is_least_energy), 1);
  EXPECT_EQ(place_of(weighed(outcomes, {0.9}), &Tradeoff::is_least_energy), 0);
  // Where the job was at its limit, the fall in power is sure.
  std::vector<power::Outcome> held = outcomes;
  held[0].limit_w = 400;
  EXPECT_EQ(place_of(weighed(held, {0.9}), &Tradeoff::is_least_energy), 2);
  // A host that draws as much as the GPU makes time dearer.
  EXPECT_EQ(place_of(weighed(outcomes, {0.2, {}, 400}), &Tradeoff::is_least_energy), 1);
}

TEST(LimitAdvice, KeepsToThePlansTargets) {
  Asker asker;
  const std::string job = kOneUser + "device=rtx-4090 objective=energy ";
  const app::Record free = asker.ask("plan serving", job);
  const double tpot_ms = 0.97 * *free.number("pred_tpot_ms");
  const app::Record bound = asker.ask("plan serving", fmt::format("{}tpot={}", job, tpot_ms));
  EXPECT_LT(*free.number("power_limit_w"), bound.number("power_limit_w").value_or(450));
  EXPECT_LE(*bound.number("pred_tpot_ms"), tpot_ms);
  EXPECT_GT(asker.ask("plan serving", job + "host-power=400").number("power_limit_w").value_or(450),
            *free.number("power_limit_w"));
}

TEST(Bill, AddsUpAndSaysWhatItLeavesOut) {
  Cluster cluster{.usd_per_gpu_hour = 2, .purchase_usd = 8766, .site = {100, 1.5, 0.2, 400, 2}};
  const Bill whole = power::hourly_bill(cluster, 4, 400);
  EXPECT_DOUBLE_EQ(*whole.facility_w, 3000);
  EXPECT_DOUBLE_EQ(*whole.electricity_usd, 0.6);
  EXPECT_DOUBLE_EQ(*whole.co2_kg, 1.2);
  EXPECT_DOUBLE_EQ(*whole.rent_usd, 8);
  EXPECT_DOUBLE_EQ(*whole.usd, 2.6);
  EXPECT_DOUBLE_EQ(*whole.break_even_days, 4 * 8766 / 7.4 / 24);
  EXPECT_FALSE(power::hourly_bill(cluster, 4, std::nullopt).owning_usd);

  cluster.site = {};
  const Bill bare = power::hourly_bill(cluster, 1, 400);
  EXPECT_FALSE(bare.electricity_usd || bare.co2_kg);
  EXPECT_EQ(bare.leaves_out.size(), 4U);
  EXPECT_TRUE(refuses([] { power::check_site({.pue = 0.5}); }, "--pue"));
}

}  // namespace gemmcast::test
