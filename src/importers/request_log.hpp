#pragma once

#include <functional>
#include <memory>

#include "data/text_source.hpp"
#include "data/traffic.hpp"

namespace gemmcast::importers {

/// A table or JSON with a time and two lengths for each request: see docs/traffic.md. `note` hears
/// of a unit that was assumed, and of the rows that were left out. Throws InputError.
Traffic read_request_log(std::unique_ptr<TextSource> source,
                         const std::function<void(const std::string&)>& note);

}  // namespace gemmcast::importers
