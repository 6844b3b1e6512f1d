#pragma once

#include "gemmcast/session.hpp"

namespace gemmcast::app {

/// Measures the first entries that the device at hand can run, and moves them to the front in
/// their measured order.
void verify(const TuneRequest& request, const Listener& listener, Ranking& ranking);

}  // namespace gemmcast::app
