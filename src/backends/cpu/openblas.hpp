#pragma once

#include <sched.h>

#include <string>
#include <vector>

#include "kernels.hpp"

namespace gemmcast::cpu {

/// OpenBLAS, loaded when first asked for: it starts threads as it loads, and predicting needs none.
class OpenBlas {
 public:
  /// Null when it is not installed.
  static const OpenBlas* find();

  /// Sizes must be below 2^31.
  void multiply(const Gemm& gemm, const Matrices& matrices) const;
  /// Gives the number that it will really use.
  [[nodiscard]] int use_threads(int threads) const;
  /// One mask for each thread in use, the caller's first. Only pthread builds can do this.
  void set_affinities(std::vector<cpu_set_t>& masks) const;
  /// Calls `job` on each of its threads, with arguments `stride` bytes apart. False if it cannot.
  bool run_on_threads(int threads, void (*job)(void*), void* arguments, int stride) const;
  /// Such as `OpenBLAS 0.3.21`.
  [[nodiscard]] std::string version() const;
  /// The kernels in use, such as `Haswell`.
  [[nodiscard]] std::string core_type() const;

 private:
  template <typename T>
  using CblasGemm = void (*)(int order, int a_transposed, int b_transposed, int m, int n, int k,
                             T alpha, const T* a, int lda, const T* b, int ldb, T beta, T* c,
                             int ldc);

  template <typename T>
  static void multiply_with(CblasGemm<T> routine, const Gemm& gemm, const Matrices& matrices);

  CblasGemm<float> m_sgemm = nullptr;
  CblasGemm<double> m_dgemm = nullptr;
  void (*m_set_threads)(int) = nullptr;
  int (*m_get_threads)() = nullptr;
  int (*m_set_affinity)(int thread, std::size_t bytes, cpu_set_t* mask) = nullptr;
  int (*m_run_on_threads)(int threads, void (*job)(void*), void* arguments, int stride) = nullptr;
  char* (*m_config)() = nullptr;
  char* (*m_core_name)() = nullptr;
};

}  // namespace gemmcast::cpu
