#include "local.hpp"

#include <charconv>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cuda/cuda_backend.hpp"
#include "core/text.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

/// Empty for the host.
std::optional<int> cuda_index(std::string_view name) {
  const std::string lowered = to_lower(trim(name));
  if (lowered == "host") return std::nullopt;
  if (lowered == "cuda") return 0;
  int index = -1;
  const char* end = lowered.data() + lowered.size();
  if (lowered.starts_with("cuda:") && std::from_chars(lowered.data() + 5, end, index).ptr == end &&
      index >= 0)
    return index;
  throw InputError(quote(name) +
                   " is no device of this machine: use host or cuda:N, such as cuda:0");
}

}  // namespace

std::shared_ptr<const Device> probe_local_device(const Catalogue& catalogue,
                                                 std::string_view name) {
  if (const auto index = cuda_index(name)) return cuda::probe_device(catalogue, *index);
  // A model or a measurement file may already describe this machine.
  if (auto known = catalogue.find_known(cpu::host_name())) return known;
  return catalogue.find_or_describe(cpu::describe_host());
}

std::unique_ptr<measure::Backend> open_backend(std::string_view name) {
  const auto index = cuda_index(name);
  return index ? cuda::make_backend(*index) : cpu::make_backend();
}

}  // namespace gemmcast
