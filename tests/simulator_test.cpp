#include "app/jobs.hpp"
#include "asking.hpp"
#include "properties.hpp"
#include "serving/bound.hpp"
#include "serving/response.hpp"
#include "serving/sizing.hpp"

namespace gemmcast::test {
namespace {

/// One plan, with nothing searched.
class Planned {
 public:
  explicit Planned(const std::string& flags) {
    fill_in(m_form, "config=llama-3.1-8b device=h100-sxm");
    fill_in(m_form, flags);
    const auto& request = std::get<ServingRequest>(m_form.request);
    const Serving serving = m_jobs.one_job(request);
    m_server.emplace(m_jobs.costs(), m_jobs.workload_of(request.settings), serving);
  }

  Server& server() { return m_server.value(); }
  [[nodiscard]] const ServingGoal& goal() const {
    return std::get<ServingRequest>(m_form.request).goal;
  }

 private:
  app::Form m_form{"plan serving"};
  Session m_session;
  app::Jobs m_jobs{m_session};
  std::optional<Server> m_server;
};

ServingPrediction simulated(const std::string& flags) { return Planned(flags).server().predict(); }

std::vector<ServingOption> searched(const std::string& flags) {
  app::Form form("plan serving");
  fill_in(form, flags);
  return Session().plan(std::get<ServingRequest>(form.request)).choice.options;
}

}  // namespace

TEST(Simulator, IsAnMD1QueueWithOneSlotAndOneToken) {
  const std::string queue = "max-batch=1 output-tokens=1 input-tokens=4096 ";
  Planned alone(queue);
  const double service_ms = 1e3 / alone.server().capacity_per_s();
  const double unqueued_ms = alone.server().predict().ttft.mean_ms;
  for (const double load : {0.3, 0.7}) {
    // From 0.14, vLLM schedules a step ahead, which no textbook's server does.
    const ServingPrediction p =
        simulated(fmt::format("{} engine-version=0.11 rate={}", queue, 1e3 * load / service_ms));
    EXPECT_NEAR((p.ttft.mean_ms - unqueued_ms) / service_ms, load / (2 * (1 - load)), 0.1 * load);
  }
}

TEST(Simulator, TimesStepsAsThePipelineDoes) {
  check_property(
      [] {
        const ServingPrediction p = simulated(
            fmt::format("batching=static concurrency={} input-tokens={} output-tokens=8 tensor={}",
                        pick(1, 100), pick(1, 4000), 1 << pick(0, 3)));
        RC_ASSERT(std::abs(p.tpot.mean_ms / p.step.total_ms() - 1) < 0.15);
        RC_ASSERT(p.ttft.p99_ms == p.ttft.p50_ms);
      },
      20);
}

TEST(Simulator, PreemptsUnlessTheEngineReservesTheAnswer) {
  const std::string load = "concurrency=256 input-tokens=500 output-tokens=4000 engine=";
  const ServingPrediction vllm = simulated(load + "vllm"), trtllm = simulated(load + "trtllm");
  EXPECT_GT(vllm.preemptions_per_request, 0.1);
  EXPECT_GT(vllm.batch, 1.2 * vllm.cache_sequences);
  EXPECT_EQ(trtllm.preemptions_per_request, 0);
  EXPECT_NEAR(trtllm.batch / trtllm.cache_sequences, 1, 0.1);
}

TEST(Simulator, SmallerChunksDelayALongPromptAndNotItsNeighbours) {
  const std::string load =
      "rate=0.2 input-tokens=30000 output-tokens=16 output-spread=1 chunk-tokens=";
  const ServingPrediction small = simulated(load + "256"), large = simulated(load + "16384");
  EXPECT_GT(small.ttft.mean_ms, large.ttft.mean_ms);
  EXPECT_LT(5 * small.tpot.p99_ms, large.tpot.p99_ms);
}

TEST(Simulator, AnOverloadedQueueGrowsWithTheRequests) {
  const ServingPrediction few = simulated("rate=100 requests=2000"),
                          many = simulated("rate=100 requests=8000");
  EXPECT_TRUE(few.is_overloaded && many.is_overloaded);
  EXPECT_NEAR(many.ttft.p99_ms / few.ttft.p99_ms, 4, 0.8);
  EXPECT_NEAR(many.output_tokens_per_s / 256 / Planned("rate=1").server().capacity_per_s(), 1,
              0.05);
}

TEST(Simulator, NeverBeatsTheBoundThatPrunesASearch) {
  check_property(
      [] {
        const std::array engines{"vllm", "sglang", "trtllm"};
        Planned plan(
            fmt::format("rate=1 input-tokens={} output-tokens={} output-spread={} engine={} "
                        "pipeline={} tensor={}",
                        pick(16, 8000), pick(1, 1500), pick(0, 1), engines.at(pick(0, 2)),
                        1 << pick(0, 1), 1 << pick(0, 2)));
        RC_ASSERT(plan.server().capacity_per_s() <
                  1.05 * WorkBound(plan.server().pool()).most_rate_per_s({}));
      },
      30);
}

TEST(Simulator, AResponseIsExactAtItsOwnOverheads) {
  Planned plan("rate=15 input-spread=0.5");
  const ServingPrediction exact = plan.server().predict();
  const Response response(plan.server());
  Overheads overheads = plan.server().pool().overheads();
  EXPECT_DOUBLE_EQ(response.at(overheads).ttft.p99_ms, exact.ttft.p99_ms);
  // Slower steps make larger batches, which are slower again.
  overheads.board_cost *= 1.1;
  EXPECT_GT(response.at(overheads).tpot.mean_ms, 1.1 * exact.tpot.mean_ms);
}

TEST(PrefixCache, SharesWhatIsPinnedAndEvictsTheOldestTailFirst) {
  const std::array<std::uint32_t, 3> first{1, 2, 3}, second{1, 2, 4};
  simulator::PrefixCache cache;
  EXPECT_EQ(cache.pin({first}), 0U);
  EXPECT_EQ(cache.pin({second}), 2U);
  cache.evict_down_to(0);
  EXPECT_EQ(cache.pinned_blocks(), 4U);
  cache.release({first});
  cache.release({second});
  cache.evict_down_to(2);
  EXPECT_EQ(cache.shared_blocks({second}), 0U);
  EXPECT_EQ(cache.pin({second}), 2U);
}

TEST(ServingSearch, FindsTheFewestGpusOfAllLayoutsAndReplicas) {
  for (const std::string load :
       {"config=llama-3.1-70b device=h100-sxm rate=12 tpot=25",
        "config=llama-3.1-70b device=h200 rate=30 ttft-p99=700",
        "config=llama-3.1-8b device=l40s traffic=chat rate=20 tpot-p99=60",
        "config=llama-3.1-8b device=h100-sxm rate=100 output-tokens=1 ttft=60"}) {
    double fewest = HUGE_VAL;
    for (const int tensor : {1, 2, 4, 8}) {
      for (int pipeline = 1; tensor * pipeline <= 8; pipeline *= 2) {
        Planned plan(fmt::format("{} tensor={} pipeline={}", load, tensor, pipeline));
        Server& server = plan.server();
        const double rate_per_s = server.serving().rate_per_s.value();
        for (int replicas = 1; tensor * pipeline * replicas < std::min(fewest, 40.0); ++replicas) {
          server.offer(rate_per_s / replicas, replicas);
          if (rate_per_s <= kMostLoad * replicas * server.capacity_per_s() &&
              option_of(server, plan.goal()).binds.empty())
            fewest = tensor * pipeline * replicas;
        }
      }
    }
    EXPECT_EQ(searched(load + " top=1").at(0).total_gpus(), fewest) << load;
  }
}

TEST(ServingSearch, FindsTheMostTokensOfAllLayoutsAndConcurrencies) {
  const std::string job = "config=llama-3.1-70b device=h100-sxm tpot=35 ";
  double most = 0;
  for (const int tensor : {2, 4, 8}) {
    for (int pipeline = 1; tensor * pipeline <= 8; pipeline *= 2) {
      for (int concurrency = 4; concurrency < 300; concurrency += 1 + concurrency / 16) {
        Planned plan(fmt::format("{} tensor={} pipeline={} concurrency={}", job, tensor, pipeline,
                                 concurrency));
        const ServingOption one = option_of(plan.server(), plan.goal());
        if (!one.binds.empty()) break;
        most = std::max(most, one.tokens_per_gpu_s());
      }
    }
  }
  EXPECT_NEAR(searched(job + "top=1").at(0).tokens_per_gpu_s() / most, 1, 0.04);
}

}  // namespace gemmcast::test
