#include "support.hpp"

namespace gemmcast::test {

TEST(Session, PredictsAsAPredictorDoes) {
  const auto answers =
      Session().predict({{parse_shape("512x768x1024")}, {.device = "l40s", .dtype = Dtype::bf16}});
  ASSERT_EQ(answers.size(), 1U);
  EXPECT_EQ(answers[0].explanation.prediction.runtime_ms,
            Predictor(built_in_model())
                .predict(query_of("512x768x1024", "l40s", Dtype::bf16))
                .runtime_ms);
}

TEST(Session, ComparesDevices) {
  const CompareResult result =
      Session().compare({.subject = "resnet50", .devices = {"t4", "h100-sxm"}});
  ASSERT_EQ(result.contenders.size(), 2U);
  EXPECT_EQ(result.throughput_unit, "samples/s");
}

TEST(Session, SplitsWeightsThatOverflowOneGpu) {
  const auto run =
      Session()
          .network({.network = "llama-3-70b", .device = "h100-sxm", .settings = {.gpus = {4}}})
          .runs.at(0);
  EXPECT_EQ(run.job.layout.tensor, 4);
  EXPECT_TRUE(run.prediction.fits);
}

TEST(Session, TakesNoWordForAPathWhenItMayNotReadFiles) {
  const ScratchFolder folder;
  const std::string path = folder.write("mine.json", R"({"device": "mine", "base": "t4"})");
  EXPECT_EQ(Session().device(path)->name, "mine");
  EXPECT_THROW(Session({.may_read_files = false}).device(path), InputError);
}

}  // namespace gemmcast::test
