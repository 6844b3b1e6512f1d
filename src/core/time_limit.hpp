#pragma once

#include <chrono>

#include "gemmcast/error.hpp"

namespace gemmcast {

/// While one lives, its thread's long work ends with an `Expired` once the time is up.
class TimeLimit {
 public:
  struct Expired : OperationError {
    using OperationError::OperationError;
  };

  explicit TimeLimit(std::chrono::seconds allowed) { deadline() = Clock::now() + allowed; }
  TimeLimit(const TimeLimit&) = delete;
  TimeLimit& operator=(const TimeLimit&) = delete;
  ~TimeLimit() { deadline() = Clock::time_point::max(); }

  static void check() {
    if (deadline() != Clock::time_point::max() && Clock::now() > deadline())
      throw Expired("the answer takes too long: ask for less, or use the command line");
  }

 private:
  using Clock = std::chrono::steady_clock;

  static Clock::time_point& deadline() {
    thread_local Clock::time_point moment = Clock::time_point::max();
    return moment;
  }
};

}  // namespace gemmcast
