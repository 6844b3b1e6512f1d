// Usage: gemmcast-bench-cpu [--probe | SHAPE:LAYOUT...]
// Times `blocked` beside OpenBLAS and oneDNN, in fp32, and prints a Markdown table.
// --probe prints OpenBLAS's core type and its GFLOP/s, for choosing OPENBLAS_CORETYPE.

#include <cblas.h>
#include <dnnl.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <functional>
#include <map>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/openblas.hpp"
#include "backends/cpu/thread_pins.hpp"
#include "core/text.hpp"
#include "measure/sensors.hpp"

// oneDNN takes its thread count from OpenMP.
extern "C" void omp_set_num_threads(int threads);

namespace gemmcast {
namespace {

struct Group {
  std::string name;
  std::vector<std::string> shapes;
};

const std::vector<Group> kGroups{
    {"Square",
     {"64x64x64", "128x128x128", "256x256x256", "512x512x512", "1024x1024x1024", "2048x2048x2048"}},
    {"Odd", {"97x101x103", "255x257x259", "511x769x383", "1001x1003x997", "1531x333x2047"}},
    // ResNet-50's layers as im2col makes them: pixels by filters, and filters by pixels.
    {"Convolution-like",
     {"12544x64x147", "3136x64x576", "784x128x1152", "196x256x2304", "49x512x4608", "256x3136x64",
      "512x196x1024"}},
    {"Skinny",
     {"1x4096x4096", "4x1024x1024", "16x4096x1024", "32x1000x2048", "4096x1x1024", "4096x8x1024",
      "2048x2048x16", "64x64x16384"}}};

/// On huge pages where the system gives them, as `measure` has its operands.
class Matrix {
 public:
  explicit Matrix(std::int64_t elements)
      : m_bytes(static_cast<std::size_t>(elements) * sizeof(float)) {
    void* start =
        mmap(nullptr, m_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    madvise(start, m_bytes, MADV_HUGEPAGE);
    data = static_cast<float*>(start);
    std::minstd_rand random(static_cast<unsigned>(elements));
    std::generate_n(data, elements,
                    [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
  }
  ~Matrix() { munmap(data, m_bytes); }
  Matrix(const Matrix&) = delete;
  Matrix& operator=(const Matrix&) = delete;

  float* data;

 private:
  std::size_t m_bytes;
};

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// The median of a short run of calls, after a warm-up.
double seconds_per_call(const std::function<void()>& call) {
  measure::SteadyClock clock;
  do call();
  while (clock.now_s() < 0.003);
  std::vector<double> samples_s;
  for (double start_s = clock.now_s(); samples_s.empty() || start_s < 0.012;) {
    call();
    samples_s.push_back(clock.now_s() - start_s);
    start_s = clock.now_s();
  }
  return median(samples_s);
}

/// GFLOP/s of blocked, OpenBLAS and oneDNN. They take turns, so that drift hits all alike.
std::array<double, 3> race(const Gemm& gemm, int threads) {
  const Matrix a(gemm.m * gemm.k);
  const Matrix b(gemm.k * gemm.n);
  const Matrix c(gemm.m * gemm.n);
  const auto m = static_cast<int>(gemm.m);
  const auto n = static_cast<int>(gemm.n);
  const auto k = static_cast<int>(gemm.k);
  const bool a_rows = gemm.a_is_row_major();
  const bool b_rows = gemm.b_is_row_major();
  openblas_set_num_threads(threads);
  omp_set_num_threads(threads);
  const std::array<std::function<void()>, 3> rivals{
      [&] {
        cpu::blocked_gemm(gemm, {a.data, b.data, c.data}, {}, threads);
      },
      [&] {
        cblas_sgemm(CblasRowMajor, a_rows ? CblasNoTrans : CblasTrans,
                    b_rows ? CblasNoTrans : CblasTrans, m, n, k, 1, a.data, a_rows ? k : m, b.data,
                    b_rows ? n : k, 0, c.data, n);
      },
      [&] {
        dnnl_sgemm(a_rows ? 'N' : 'T', b_rows ? 'N' : 'T', m, n, k, 1, a.data, a_rows ? k : m,
                   b.data, b_rows ? n : k, 0, c.data, n);
      }};
  std::vector<float> first;
  for (const auto& rival : rivals) {
    std::fill_n(c.data, gemm.m * gemm.n, NAN);
    rival();
    if (first.empty()) first.assign(c.data, c.data + gemm.m * gemm.n);
    const auto agree = [&](float left, float right) { return std::abs(left - right) < 1e-5 * k; };
    if (!std::equal(first.begin(), first.end(), c.data, agree))
      throw std::runtime_error("the results differ for " + shape_text(gemm));
  }
  std::array<std::vector<double>, 3> rounds_s;
  for (std::size_t turn = 0; turn < 9 * rivals.size(); ++turn) {
    // The last library's idle threads spin for a while, on the cores that the next one needs.
    if (threads > 1) std::this_thread::sleep_for(std::chrono::milliseconds(35));
    const std::size_t rival = (turn + turn / rivals.size()) % rivals.size();
    const cpu::ThreadPins pins(threads, rival == 1 ? cpu::OpenBlas::find() : nullptr);
    rounds_s[rival].push_back(seconds_per_call(rivals[rival]));
  }
  std::array<double, 3> gflops{};
  // Each one's best round, as a neighbour on a shared machine only ever slows a round.
  for (std::size_t rival = 0; rival < rivals.size(); ++rival)
    gflops[rival] = gemm.operations() / std::ranges::min(rounds_s[rival]) / 1e9;
  return gflops;
}

struct Ratios {
  /// Logarithms of our speed over OpenBLAS's, over oneDNN's, and over the faster one's.
  std::array<double, 3> sums{};
  int count = 0;
  double worst = HUGE_VAL;
  std::string worst_case;

  void add(const std::array<double, 3>& gflops, const std::string& name) {
    const double ratio = gflops[0] / std::max(gflops[1], gflops[2]);
    sums[0] += std::log(gflops[0] / gflops[1]);
    sums[1] += std::log(gflops[0] / gflops[2]);
    sums[2] += std::log(ratio);
    ++count;
    if (ratio < worst) std::tie(worst, worst_case) = std::tie(ratio, name);
  }

  void print(const std::string& name, int threads) const {
    fmt::print("| {} | {} | {} | {:.2f}x | {:.2f}x | **{:.2f}x** | {:.2f}x, {} |\n", name, threads,
               count, std::exp(sums[0] / count), std::exp(sums[1] / count),
               std::exp(sums[2] / count), worst, worst_case);
  }
};

void compare(const std::vector<Group>& groups) {
  fmt::print("`blocked` on {}; {}; oneDNN {}.{}.{}.\n\n", cpu::vector_unit().name,
             openblas_get_config(), dnnl_version()->major, dnnl_version()->minor,
             dnnl_version()->patch);
  fmt::print(
      "| Shapes | Threads | Cases | Over OpenBLAS | Over oneDNN | Over the faster | Worst case |\n"
      "|---|--:|--:|--:|--:|--:|---|\n");
  for (const int threads : {1, 2}) {
    Ratios all;
    for (const Group& group : groups) {
      Ratios part;
      for (const std::string& shape : group.shapes) {
        const std::vector<std::string_view> words = split(shape, ':');
        Gemm gemm = parse_shape(words.front());
        gemm.dtype = Dtype::fp32;
        for (const Layout layout : words.size() > 1
                                       ? std::vector{parse_layout(words[1])}
                                       : std::vector{Layout::tn, Layout::tt, Layout::nt}) {
          gemm.layout = layout;
          const std::string name = fmt::format("{} {}", shape_text(gemm), to_string(layout));
          const std::array<double, 3> gflops = race(gemm, threads);
          fmt::print(
              stderr, "{:>20} {:6.1f} GFLOP/s; OpenBLAS {:6.1f}; oneDNN {:6.1f}; {:.2f}x  {}\n",
              name, gflops[0], gflops[1], gflops[2], gflops[0] / std::max(gflops[1], gflops[2]),
              cpu::describe_blocked(gemm, {}, threads));
          part.add(gflops, name);
          all.add(gflops, name);
        }
      }
      part.print(group.name, threads);
    }
    all.print("**All**", threads);
  }
}

}  // namespace
}  // namespace gemmcast

int main(int argc, char** argv) {
  using namespace gemmcast;
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words == std::vector<std::string>{"--probe"}) {
      const Gemm gemm{.m = 768, .n = 768, .k = 768, .dtype = Dtype::fp32};
      fmt::print("{:.1f} {}\n", race(gemm, 1)[1], openblas_get_corename());
    } else {
      compare(words.empty() ? kGroups : std::vector<Group>{{"Given", words}});
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gemmcast-bench-cpu: %s\n", error.what());
    return 1;
  }
}
