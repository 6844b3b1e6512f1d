#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>

#include "forest/random.hpp"
#include "gemmcast/gemmcast.hpp"
#include "importers/import.hpp"
#include "learn/evaluation.hpp"
#include "ops/gemm/estimator.hpp"
#include "store/model_file.hpp"

namespace gemmcast::test {

inline const Catalogue& catalogue() {
  static const Catalogue built_in;
  return built_in;
}

inline Query query_of(std::string_view shape, std::string_view device, Dtype dtype = Dtype::fp16) {
  Query query{parse_shape(shape), catalogue().find(device).device};
  query.gemm.dtype = dtype;
  return query;
}

/// Passes when the call throws InputError with `cause` in its message.
inline testing::AssertionResult refuses(const std::function<void()>& call, std::string_view cause) {
  try {
    call();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).find(cause) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message was: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

class ScratchFolder {
 public:
  ScratchFolder() { std::filesystem::create_directories(m_path); }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(m_path, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  [[nodiscard]] std::string path(const std::string& name) const { return m_path / name; }
  [[nodiscard]] std::string write(const std::string& name, const std::string& bytes) const {
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }

 private:
  std::filesystem::path m_path =
      std::filesystem::temp_directory_path() / ("gemmcast-test-" + std::to_string(getpid()));
};

/// Made-up timings from a formula that is not the physical model. They test the machinery only.
inline std::vector<Measurement> made_up_rows(std::string_view device, std::size_t count,
                                             std::uint64_t seed, double slowdown = 1) {
  forest::Random random(seed);
  const auto size = [&] {
    return 8 * static_cast<std::int64_t>(std::exp2(3 + 7 * random.uniform()));
  };
  std::vector<Measurement> rows(count, {query_of("1x1x1", device)});
  for (Measurement& row : rows) {
    Gemm& gemm = row.query.gemm;
    gemm = {.m = size(), .n = size(), .k = size()};
    const double noise = 1 + 0.06 * (random.uniform() - 0.5);
    row.runtime_ms =
        (0.004 + physics::roofline_ms(row.query) * (gemm.k > 1000 ? 1.4 : 1.8)) * noise * slowdown;
    row.power_w = row.query.device->tdp_w * (0.3 + 0.6 * row.runtime_ms / (row.runtime_ms + 0.05));
    row.line = &row - rows.data() + 2;
  }
  return rows;
}

inline Score score_of(const Model& model, const std::vector<Measurement>& rows,
                      Target target = Target::runtime) {
  return score(outcomes_of(model, all_of(rows)), target).value();
}

}  // namespace gemmcast::test
