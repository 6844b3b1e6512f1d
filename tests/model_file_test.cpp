#include <zlib.h>

#include <cstring>

#include "store/history.hpp"
#include "support.hpp"

namespace gemmcast::test {
namespace {

Model small_model(Preset preset = Preset::standard) {
  return train(all_of(made_up_rows("a40", preset == Preset::paper ? 4 : 20, 1)),
               {.preset = preset, .calibrate_intervals = false})
      .model;
}

}  // namespace

TEST(ModelFile, ComesBackWhole) {
  const ScratchFolder folder;
  for (const Preset preset : {Preset::standard, Preset::paper}) {
    const Model model = small_model(preset);
    save_model(model, folder.path("a.model"));
    const Model loaded = load_model(folder.path("a.model"));
    EXPECT_TRUE(serialize_model(loaded) == serialize_model(model));
    const Query query = query_of("512x512x512", "a40");
    EXPECT_EQ(Predictor(loaded).predict(query).energy_j, Predictor(model).predict(query).energy_j);
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path("")), {}), 1);
}

TEST(ModelFile, HoldsAllThatItsRowsNeedToGiveItAgain) {
  std::vector<Measurement> rows = made_up_rows("a40", 30, 1);
  for (std::size_t at = 0; at < rows.size(); ++at) {
    rows[at].source = "lab " + std::to_string(at % 3);
    rows[at].is_graph_replay = at % 3 == 0;
  }
  const Model model = train(all_of(rows), {.calibrate_intervals = false}).model;
  const Model again = fit_again(*parse_model(serialize_model(model), "a.model").history, {});
  const Query query = query_of("256x256x256", "a40");
  EXPECT_EQ(Predictor(again).predict(query).runtime_ms, Predictor(model).predict(query).runtime_ms);
}

TEST(ModelFile, SaysWhatIsWrongWithIt) {
  const std::string bytes = serialize_model(small_model());
  const auto parsing = [](const std::string& damaged) {
    return [damaged] { parse_model(damaged, "x.model"); };
  };
  for (const std::size_t length :
       {std::size_t{0}, std::size_t{10}, bytes.size() / 2, bytes.size() - 1}) {
    EXPECT_TRUE(refuses(parsing(bytes.substr(0, length)), "x.model: the model file is truncated"));
  }
  std::string flipped = bytes;
  flipped[bytes.size() / 2] ^= 1;
  EXPECT_TRUE(refuses(parsing(flipped), "corrupt"));
  EXPECT_TRUE(refuses(parsing(bytes + "x"), "corrupt"));
  std::string newer = bytes;
  newer[8] = kModelFormatVersion + 1;
  EXPECT_TRUE(refuses(parsing(newer), "newer"));
  EXPECT_TRUE(refuses(parsing("m,n,k\n1,2,3\n"), "not a gemmcast model"));
}

TEST(ModelFile, IsSafeEvenWhenDamageKeepsItsChecksum) {
  const Query query = query_of("512x512x512", "a40");
  forest::Random random(1);
  int refused = 0;
  for (const Preset preset : {Preset::standard, Preset::paper}) {
    const std::string sound = serialize_model(small_model(preset));
    for (int trial = 0; trial < 150; ++trial) {
      std::string bytes = sound;
      bytes[24 + random.below(bytes.size() - 24)] = static_cast<char>(random.next());
      const auto sum = static_cast<std::uint32_t>(
          crc32_z(0, reinterpret_cast<const Bytef*>(&bytes[24]), bytes.size() - 24));
      std::memcpy(&bytes[12], &sum, sizeof sum);
      try {
        const Model model = parse_model(bytes, "damaged");
        Predictor(model).predict(query);
      } catch (const InputError&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 20);
}

TEST(ModelFile, FailsToSaveWithItsCause) {
  EXPECT_THROW(save_model(Model{}, "/no/such/folder/a.model"), OperationError);
}

}  // namespace gemmcast::test
