#include "runtime.hpp"

#include <fmt/format.h>

#include "gemmcast/error.hpp"
#include "measure/backend.hpp"

namespace gemmcast::cuda {

void check(cudaError_t error, std::string_view call) {
  if (error != cudaSuccess)
    throw measure::KernelFailure(fmt::format("{}: {}", call, cudaGetErrorString(error)));
}

Owned<void*> allocate(const Runtime& runtime, std::size_t bytes) {
  void* memory = nullptr;
  const cudaError_t error = runtime.allocate(&memory, bytes);
  if (error == cudaErrorMemoryAllocation) {
    // Else CUTLASS would find it after its next launch, and take it for its own.
    runtime.take_last_error();
    return nullptr;
  }
  check(error, "cudaMalloc");
  return {memory, runtime.release};
}

cudaDeviceProp find_gpu(const Runtime& runtime, int index) {
  const auto refuse = [&](const std::string& cause) {
    throw OperationError(fmt::format("cannot use cuda:{}: {}", index, cause));
  };
  int driver = 0;
  if (runtime.driver_version(&driver) != cudaSuccess || driver == 0)
    refuse("no NVIDIA driver is installed (libcuda.so.1 was not found)");
  // On failure the count is left as it is.
  int count = 0;
  const cudaError_t error = runtime.device_count(&count);
  if (error == cudaErrorInsufficientDriver) {
    refuse(fmt::format("the NVIDIA driver supports CUDA {}.{}, and this build needs CUDA {}",
                       driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000));
  }
  if (error != cudaSuccess) refuse(cudaGetErrorString(error));
  if (index >= count)
    refuse(fmt::format("this process sees {} GPU{}", count, count == 1 ? "" : "s"));
  cudaDeviceProp properties{};
  check(runtime.properties(&properties, index), "cudaGetDeviceProperties");
  return properties;
}

}  // namespace gemmcast::cuda
