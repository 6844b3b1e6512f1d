#pragma once

#include <cstddef>
#include <functional>

namespace gemmcast::forest {

/// The threads that this process may run at once.
int available_threads();

/// Calls `job(0)` to `job(count - 1)`, started in order, on up to `threads` threads. The first
/// exception is thrown again once all have stopped.
void parallel_for(std::size_t count, int threads, const std::function<void(std::size_t)>& job);

}  // namespace gemmcast::forest
