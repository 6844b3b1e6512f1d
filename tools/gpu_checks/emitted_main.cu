// Usage: PROGRAM DEVICE M N K. Checks the emitted `Gemm` in the layout tn, and prints the
// milliseconds of one launch.

#include EMITTED_HEADER

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

namespace {

using Operand = Gemm::ElementA;
using Result = Gemm::ElementC;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "%s failed: %s\n", what, cudaGetErrorString(cudaGetLastError()));
  std::exit(1);
}

template <typename Value>
Value* on_device(std::size_t count) {
  Value* memory = nullptr;
  require(cudaMalloc(&memory, count * sizeof(Value)) == cudaSuccess, "cudaMalloc");
  return memory;
}

/// Repeats a pattern whose length is a prime, so a wrong stride reads other values.
struct Matrix {
  Matrix(std::size_t count, std::size_t period) : pattern(period), data(on_device<Operand>(count)) {
    std::mt19937 random(period);
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (Operand& value : pattern)
      value = Operand((std::is_integral_v<Operand> ? 127 : 1) * uniform(random));
    std::vector<Operand> values(count);
    for (std::size_t at = 0; at < count; at += period)
      std::copy_n(pattern.begin(), std::min(period, count - at), &values[at]);
    cudaMemcpy(data, values.data(), count * sizeof(Operand), cudaMemcpyHostToDevice);
  }
  double operator[](std::size_t at) const {
    return static_cast<double>(pattern[at % pattern.size()]);
  }

  std::vector<Operand> pattern;
  Operand* data;
};

template <typename Kernel>
typename Kernel::Arguments arguments_of(int m, int n, int k, Operand* a, Operand* b, Result* c) {
  constexpr auto kMode = cutlass::gemm::GemmUniversalMode::kGemm;
  const std::int64_t none = 0;
  const std::int64_t depth = k;
  const std::int64_t width = n;
  if constexpr (cutlass::gemm::detail::IsCutlass3GemmKernel<typename Kernel::GemmKernel>::value) {
    return {kMode,
            {m, n, k, 1},
            {a, {depth, {}, none}, b, {depth, {}, none}},
            {{1, 0}, c, {width, {}, none}, c, {width, {}, none}}};
  } else {
    using Scalar = typename Kernel::EpilogueOutputOp::ElementCompute;
    return {
        kMode, {m, n, k}, 1,    {Scalar(1), Scalar(0)}, a, b, c, c, none, none, none, none, depth,
        depth, width,     width};
  }
}

void check_result(int m, int n, int k, const Matrix& a, const Matrix& b, const Result* c) {
  std::mt19937 random;
  for (int sample = 0; sample < 256; ++sample) {
    const std::size_t row = sample == 0 ? m - 1 : random() % m;
    const std::size_t column = sample == 0 ? n - 1 : random() % n;
    Result found;
    cudaMemcpy(&found, c + row * n + column, sizeof found, cudaMemcpyDeviceToHost);
    double sum = 0;
    double squares = 0;
    for (int depth = 0; depth < k; ++depth) {
      const double product = a[row * k + depth] * b[column * k + depth];
      sum += product;
      squares += product * product;
    }
    require(std::abs(static_cast<double>(found) - sum) <= 0.03 * std::sqrt(squares),
            "comparing with the reference");
  }
}

/// The median over about 50 ms of a graph's replays.
double launch_ms(Gemm& gemm, cudaStream_t stream) {
  constexpr int kLaunches = 32;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
  for (int launch = 0; launch < kLaunches; ++launch) gemm.run(stream);
  cudaStreamEndCapture(stream, &graph);
  require(cudaGraphInstantiate(&replay, graph, 0) == cudaSuccess, "capturing a graph");
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  std::vector<float> samples_ms;
  for (float spent_ms = 0; spent_ms < 50 || samples_ms.size() < 3; spent_ms += samples_ms.back()) {
    cudaEventRecord(start, stream);
    cudaGraphLaunch(replay, stream);
    cudaEventRecord(stop, stream);
    require(cudaEventSynchronize(stop) == cudaSuccess, "replaying the graph");
    cudaEventElapsedTime(&samples_ms.emplace_back(), start, stop);
  }
  std::sort(samples_ms.begin(), samples_ms.end());
  return samples_ms[samples_ms.size() / 2] / kLaunches;
}

}  // namespace

int main(int count, char** words) {
  require(count == 5 && cudaSetDevice(std::atoi(words[1])) == cudaSuccess, "choosing the device");
  const int m = std::atoi(words[2]);
  const int n = std::atoi(words[3]);
  const int k = std::atoi(words[4]);
  const Matrix a(std::size_t{1} * m * k, 65521);
  const Matrix b(std::size_t{1} * n * k, 65537);
  Result* c = on_device<Result>(std::size_t{1} * m * n);
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  const auto arguments = arguments_of<Gemm>(m, n, k, a.data, b.data, c);
  const std::size_t workspace_bytes = Gemm::get_workspace_size(arguments);
  Gemm gemm;
  require(gemm(arguments, workspace_bytes > 0 ? on_device<char>(workspace_bytes) : nullptr,
               stream) == cutlass::Status::kSuccess &&
              cudaStreamSynchronize(stream) == cudaSuccess,
          "running the kernel");
  check_result(m, n, k, a, b, c);
  std::printf("%.6g\n", launch_ms(gemm, stream));
}
