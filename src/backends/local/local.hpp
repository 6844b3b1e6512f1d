#pragma once

#include <memory>
#include <string_view>

#include "gemmcast/catalogue.hpp"
#include "measure/backend.hpp"

namespace gemmcast {

// `name` is `host` or `cuda:N`. Both throw InputError for any other, and OperationError, saying
// what is missing, when there is no such GPU to be had.

/// A Catalogue::Prober: the catalogue's entry for the device, or else a description of it.
std::shared_ptr<const Device> probe_local_device(const Catalogue& catalogue, std::string_view name);

std::unique_ptr<measure::Backend> open_backend(std::string_view name);

}  // namespace gemmcast
