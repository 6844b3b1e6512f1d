#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "cublas_lt.hpp"
#include "gemmcast/catalogue.hpp"
#include "nvml.hpp"
#include "runtime.hpp"

namespace gemmcast::cuda {

/// All that the back end calls. By default, the real things.
struct Vendor {
  Runtime runtime{};
  Nvml nvml = Nvml::load();
  std::function<std::optional<CublasLt>()> load_cublas = &CublasLt::load;
};

std::string pci_bus_id(const Runtime& runtime, int index);

std::shared_ptr<const Device> probe_device(const Catalogue& catalogue, int index,
                                           const Vendor& vendor);
std::unique_ptr<measure::Backend> make_backend(int index, Vendor vendor);

}  // namespace gemmcast::cuda
