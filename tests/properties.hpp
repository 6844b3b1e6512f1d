#pragma once

#include <rapidcheck.h>

#include <cstdlib>

#include "support.hpp"

namespace gemmcast::test {

/// The same cases in every run, unless RC_PARAMS asks for others.
inline void check_property(const std::function<void()>& property, int cases = 400) {
  setenv("RC_PARAMS", "seed=1", 0);
  rc::detail::TestParams settings = rc::detail::configuration().testParams;
  settings.maxSuccess = cases;
  const rc::detail::TestResult result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata{}, settings);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
}

inline int pick(int least, int most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

template <typename Item>
Item one_of(std::initializer_list<Item> items) {
  return std::data(items)[pick(0, static_cast<int>(items.size()) - 1)];
}

}  // namespace gemmcast::test
