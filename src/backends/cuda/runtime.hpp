#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>

#include "kernels.hpp"

namespace gemmcast::cuda {

/// The CUDA runtime and our kernels as a table, so that tests can put a double in their place.
struct Runtime {
  decltype(&cudaDriverGetVersion) driver_version = &cudaDriverGetVersion;
  decltype(&cudaGetDeviceCount) device_count = &cudaGetDeviceCount;
  decltype(&cudaSetDevice) set_device = &cudaSetDevice;
  decltype(&cudaGetDeviceProperties) properties = &cudaGetDeviceProperties;
  decltype(&cudaDeviceGetAttribute) attribute = &cudaDeviceGetAttribute;
  decltype(&cudaDeviceGetPCIBusId) pci_bus_id = &cudaDeviceGetPCIBusId;
  decltype(&cudaGetLastError) take_last_error = &cudaGetLastError;

  decltype(&cudaMemGetInfo) memory_info = &cudaMemGetInfo;
  decltype(&cudaMalloc) allocate = &cudaMalloc;
  decltype(&cudaFree) release = &cudaFree;
  decltype(&cudaMemcpyAsync) copy = &cudaMemcpyAsync;
  decltype(&cudaMemsetAsync) set_bytes = &cudaMemsetAsync;

  decltype(&cudaStreamCreateWithFlags) create_stream = &cudaStreamCreateWithFlags;
  decltype(&cudaStreamDestroy) destroy_stream = &cudaStreamDestroy;
  decltype(&cudaStreamSynchronize) wait_for_stream = &cudaStreamSynchronize;
  decltype(&cudaStreamQuery) query_stream = &cudaStreamQuery;
  decltype(&cudaEventCreate) create_event = &cudaEventCreate;
  decltype(&cudaEventDestroy) destroy_event = &cudaEventDestroy;
  decltype(&cudaEventRecord) record_event = &cudaEventRecord;
  decltype(&cudaEventElapsedTime) elapsed_ms = &cudaEventElapsedTime;

  decltype(&cudaStreamBeginCapture) begin_capture = &cudaStreamBeginCapture;
  decltype(&cudaStreamEndCapture) end_capture = &cudaStreamEndCapture;
  decltype(&cudaGraphDestroy) destroy_graph = &cudaGraphDestroy;
  decltype(&cudaGraphInstantiateWithFlags) instantiate_graph = &cudaGraphInstantiateWithFlags;
  decltype(&cudaGraphExecDestroy) destroy_instance = &cudaGraphExecDestroy;
  decltype(&cudaGraphUpload) upload_graph = &cudaGraphUpload;
  decltype(&cudaGraphLaunch) launch_graph = &cudaGraphLaunch;

  decltype(&cudaFuncGetAttributes) kernel_attributes = &cudaFuncGetAttributes;
  decltype(&cudaOccupancyMaxActiveBlocksPerMultiprocessor) blocks_per_sm =
      &cudaOccupancyMaxActiveBlocksPerMultiprocessor;
  decltype(&cuda::launch_tiled) launch_tiled = &cuda::launch_tiled;
  decltype(&cuda::launch_delay) launch_delay = &cuda::launch_delay;
  std::vector<CutlassKernel> cutlass = cutlass_kernels();
};

/// Throws KernelFailure, naming the call and the error.
void check(cudaError_t error, std::string_view call);

/// Frees a handle of the runtime or of a library.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

/// Null when the device has no room.
Owned<void*> allocate(const Runtime& runtime, std::size_t bytes);

/// Throws OperationError, saying what is missing, unless that GPU can be used.
cudaDeviceProp find_gpu(const Runtime& runtime, int index);

}  // namespace gemmcast::cuda
