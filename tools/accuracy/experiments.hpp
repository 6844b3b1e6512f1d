#pragma once

#include <string>
#include <vector>

#include "bench.hpp"
#include "figures.hpp"

namespace gemmcast::accuracy {

/// The tests of predicted time, power and energy.
class Experiments {
 public:
  explicit Experiments(Bench& bench) : m_bench(bench) {}

  /// The generated part of the page.
  std::string run();

 private:
  void report(const std::string& test, const Contest& contest, Target target = Target::runtime);
  void add_detail(const std::vector<Figure>& figures);

  std::string reproduce_paper();
  void test_paper_rows();
  std::string test_new_shapes(const Rows& rows);
  void test_new_devices(const Rows& rows);
  void test_published_splits();
  std::string test_power();
  void test_quantised();
  void test_built_in_recipe();

  Bench& m_bench;
  std::vector<Figure> m_figures;
};

}  // namespace gemmcast::accuracy
