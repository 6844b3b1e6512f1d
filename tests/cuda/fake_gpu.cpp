#include "fake_gpu.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "measure/fibres.hpp"
#include "measure/reference.hpp"

namespace gemmcast::test {
namespace {

FakeGpu* current = nullptr;
constexpr const char* kBusId = "0000:3B:00.0";

template <typename Handle>
cudaError_t make_handle(Handle* handle, double value = 0) {
  *handle = reinterpret_cast<Handle>(new double(value));
  ++current->live_handles;
  return cudaSuccess;
}

template <typename Handle>
double& value_of(Handle handle) {
  return *reinterpret_cast<double*>(handle);
}

template <typename Handle>
cudaError_t drop_handle(Handle handle) {
  delete &value_of(handle);
  --current->live_handles;
  return cudaSuccess;
}

cudaError_t enqueue(const std::function<void()>& work) {
  if (current->captured_launches >= 0) return cudaErrorStreamCaptureUnsupported;
  current->stream.push_back(work);
  return cudaSuccess;
}

/// Gives a query's answer.
template <typename Value, typename Status = cudaError_t>
Status give(Value* place, const std::type_identity_t<Value>& value, Status status = {}) {
  if (status == Status{}) *place = value;
  return status;
}

cudaError_t launch_cutlass(const cuda::Problem& p, cudaStream_t /*stream*/, Dtype dtype) {
  const auto layout = static_cast<Layout>((p.a_is_row_major ? 2 : 0) + (p.b_is_row_major ? 1 : 0));
  current->launch([=] {
    multiply_plainly({p.m, p.n, p.k, p.batch, dtype, layout, p.alpha, p.beta},
                     static_cast<const std::byte*>(p.a), static_cast<const std::byte*>(p.b),
                     static_cast<std::byte*>(p.c));
  });
  return cudaSuccess;
}

void fake_device(cuda::Runtime& r) {
  r.driver_version = [](int* version) { return give(version, current->driver_version); };
  r.device_count = [](int* count) {
    return give(count, 1,
                current->driver_version < 13000 ? cudaErrorInsufficientDriver : cudaSuccess);
  };
  r.set_device = [](int) { return cudaSuccess; };
  r.properties = [](cudaDeviceProp* found, int) { return give(found, current->properties); };
  r.attribute = [](int* value, cudaDeviceAttr which, int) {
    return give(value, which == cudaDevAttrClockRate ? 2'610'000 : 10'501'000);
  };
  r.pci_bus_id = [](char* text, int length, int) {
    std::snprintf(text, length, "%s", kBusId);
    return cudaSuccess;
  };
  r.take_last_error = [] { return cudaSuccess; };
  r.memory_info = [](std::size_t* free, std::size_t* total) {
    return give(free, *total = std::size_t{1} << 30U);
  };
  r.allocate = [](void** memory, std::size_t bytes) {
    std::vector<std::byte> block(bytes);
    *memory = block.data();
    current->allocations[*memory] = std::move(block);
    return cudaSuccess;
  };
  r.release = [](void* memory) {
    EXPECT_EQ(current->allocations.erase(memory), 1U);
    return cudaSuccess;
  };
  r.kernel_attributes = [](cudaFuncAttributes* found, const void*) {
    return give(&found->ptxVersion, current->ptx_version);
  };
  r.blocks_per_sm = [](int* blocks, const void*, int threads, std::size_t) {
    return give(blocks, std::min(32, 2048 / threads));
  };
}

void fake_stream(cuda::Runtime& r) {
  r.copy = [](void* to, const void* from, std::size_t bytes, cudaMemcpyKind, cudaStream_t) {
    return enqueue([=] { std::memcpy(to, from, bytes); });
  };
  r.set_bytes = [](void* to, int value, std::size_t bytes, cudaStream_t) {
    return enqueue([=] { std::memset(to, value, bytes); });
  };
  r.create_stream = [](cudaStream_t* stream, unsigned) { return make_handle(stream); };
  r.destroy_stream = drop_handle;
  r.query_stream = [](cudaStream_t) { return cudaSuccess; };
  r.wait_for_stream = [](cudaStream_t) {
    for (; !current->stream.empty(); current->stream.pop_front()) current->stream.front()();
    current->time_s += 5e-6;
    return current->captured_launches >= 0 ? cudaErrorStreamCaptureUnsupported
                                           : current->error_on_waiting;
  };
  r.create_event = [](cudaEvent_t* event) { return make_handle(event); };
  r.destroy_event = drop_handle;
  r.record_event = [](cudaEvent_t event, cudaStream_t) {
    value_of(event) = NAN;
    return enqueue([=] { value_of(event) = current->time_s; });
  };
  r.elapsed_ms = [](float* elapsed_ms, cudaEvent_t start, cudaEvent_t stop) {
    const double elapsed_s = value_of(stop) - value_of(start);
    return give(elapsed_ms, static_cast<float>(elapsed_s * 1e3),
                std::isnan(elapsed_s) ? cudaErrorNotReady : cudaSuccess);
  };
  r.begin_capture = [](cudaStream_t, cudaStreamCaptureMode) {
    return give(&current->captured_launches, 0);
  };
  r.end_capture = [](cudaStream_t, cudaGraph_t* graph) {
    ++current->graphs_built;
    return make_handle(graph, std::exchange(current->captured_launches, -1));
  };
  r.destroy_graph = drop_handle;
  r.instantiate_graph = [](cudaGraphExec_t* instance, cudaGraph_t graph, unsigned long long) {
    return make_handle(instance, value_of(graph));
  };
  r.destroy_instance = drop_handle;
  r.upload_graph = [](cudaGraphExec_t, cudaStream_t) { return cudaSuccess; };
  r.launch_graph = [](cudaGraphExec_t instance, cudaStream_t) {
    return enqueue([launches = value_of(instance)] { current->time_s += 1e-5 * launches; });
  };
}

void fake_kernels(cuda::Runtime& r) {
  r.launch_tiled = [](int tile, const cuda::Problem& problem, cudaStream_t) {
    current->launch([=] { run_tiled_on_fibres(tile, problem); });
    return cudaSuccess;
  };
  r.launch_delay = [](cudaStream_t) { return enqueue([] { current->time_s += 1e-4; }); };
  using Launch = decltype(cuda::CutlassKernel::launch);
  const std::map<std::string, Launch> launches{
      {"fp32", [](auto& p, auto stream) { return launch_cutlass(p, stream, Dtype::fp32); }},
      {"tf32", [](auto& p, auto stream) { return launch_cutlass(p, stream, Dtype::tf32); }},
      {"fp16", [](auto& p, auto stream) { return launch_cutlass(p, stream, Dtype::fp16); }},
      {"bf16", [](auto& p, auto stream) { return launch_cutlass(p, stream, Dtype::bf16); }}};
  for (cuda::CutlassKernel& kernel : r.cutlass) kernel.launch = launches.at(kernel.dtype);
}

cuda::Nvml fake_nvml() {
  constexpr nvmlReturn_t kOk = NVML_SUCCESS;
  cuda::Nvml n;
  n.initialise = [] { return kOk; };
  n.find_by_bus_id = [](const char* id, nvmlDevice_t* device) {
    return give(device, reinterpret_cast<nvmlDevice_t>(current),
                std::string(id) == kBusId ? kOk : NVML_ERROR_NOT_FOUND);
  };
  n.energy_mj = [](nvmlDevice_t, unsigned long long* energy_mj) {
    ++current->energy_queries;
    // 400 W, in steps of 100 ms.
    return give(energy_mj, 40'000 * std::llround(10 * current->time_s), current->energy_status);
  };
  n.power_mw = [](nvmlDevice_t, unsigned* power_mw) {
    return give(power_mw, 398'000, current->power_status);
  };
  n.limit_mw = [](nvmlDevice_t, unsigned* limit_mw) {
    return give(limit_mw, current->limit_mw, NVML_SUCCESS);
  };
  n.clock_mhz = [](nvmlDevice_t, nvmlClockType_t type, unsigned* mhz) {
    return give(mhz, type == NVML_CLOCK_SM ? 1755 : 2619, NVML_SUCCESS);
  };
  n.temperature_c = [](nvmlDevice_t, nvmlTemperatureSensors_t, unsigned* degrees) {
    return give(degrees, 66, NVML_SUCCESS);
  };
  n.clock_reasons = [](nvmlDevice_t, unsigned long long* reasons) {
    return give(reasons,
                nvmlClocksEventReasonSwPowerCap | nvmlClocksThrottleReasonHwThermalSlowdown |
                    nvmlClocksEventReasonGpuIdle,
                NVML_SUCCESS);
  };
  n.processes = [](nvmlDevice_t, unsigned* count, nvmlProcessInfo_t*) {
    return give(count, static_cast<unsigned>(current->processes.size()), NVML_SUCCESS);
  };
  n.process_use = [](nvmlDevice_t, nvmlProcessUtilizationSample_t* samples, unsigned* count,
                     unsigned long long) {
    for (*count = 0; *count < current->processes.size(); ++*count) {
      samples[*count].pid = 100 + *count;
      samples[*count].smUtil = current->processes[*count];
    }
    return NVML_SUCCESS;
  };
  return n;
}

}  // namespace

FakeGpu::FakeGpu() {
  current = this;
  std::snprintf(properties.name, sizeof properties.name, "NVIDIA H100 80GB HBM3");
  properties.major = 9;
  properties.multiProcessorCount = 132;
  properties.totalGlobalMem = std::size_t{81'559} << 20U;
  properties.l2CacheSize = 50 << 20;
  properties.memoryBusWidth = 5120;
  properties.warpSize = 32;
  properties.maxThreadsPerMultiProcessor = 2048;
  properties.sharedMemPerMultiprocessor = 228 << 10;
  properties.sharedMemPerBlockOptin = 227 << 10;
}

FakeGpu::~FakeGpu() {
  EXPECT_EQ(live_handles, 0);
  EXPECT_TRUE(allocations.empty());
  current = nullptr;
}

FakeGpu& fake_gpu() { return *current; }

void FakeGpu::launch(const std::function<void()>& compute) {
  if (captured_launches >= 0) {
    ++captured_launches;
    return;
  }
  stream.emplace_back([this, compute] {
    compute();
    time_s += 1e-5;
  });
}

cuda::Vendor FakeGpu::vendor() {
  cuda::Vendor vendor{.nvml = fake_nvml(), .load_cublas = fake_cublas};
  fake_device(vendor.runtime);
  fake_stream(vendor.runtime);
  fake_kernels(vendor.runtime);
  return vendor;
}

}  // namespace gemmcast::test
