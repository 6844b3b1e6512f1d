#include "openblas.hpp"

#include <optional>

#include "measure/shared_library.hpp"

namespace gemmcast::cpu {
namespace {

// Fixed by the CBLAS standard.
constexpr int kRowMajor = 101;
constexpr int kNotTransposed = 111;
constexpr int kTransposed = 112;

}  // namespace

const OpenBlas* OpenBlas::find() {
  static const std::optional<OpenBlas> loaded = []() -> std::optional<OpenBlas> {
    const measure::SharedLibrary library({"libopenblas.so.0", "libopenblas.so"});
    OpenBlas blas;
    const bool is_whole = library.bind(blas.m_sgemm, "cblas_sgemm") &&
                          library.bind(blas.m_dgemm, "cblas_dgemm") &&
                          library.bind(blas.m_set_threads, "openblas_set_num_threads") &&
                          library.bind(blas.m_get_threads, "openblas_get_num_threads") &&
                          library.bind(blas.m_config, "openblas_get_config") &&
                          library.bind(blas.m_core_name, "openblas_get_corename");
    library.bind(blas.m_set_affinity, "openblas_setaffinity");
    library.bind(blas.m_run_on_threads, "gotoblas_pthread");
    return is_whole ? std::optional(blas) : std::nullopt;
  }();
  return loaded ? &*loaded : nullptr;
}

template <typename T>
void OpenBlas::multiply_with(CblasGemm<T> routine, const Gemm& gemm, const Matrices& matrices) {
  const auto m = static_cast<int>(gemm.m);
  const auto n = static_cast<int>(gemm.n);
  const auto k = static_cast<int>(gemm.k);
  const bool a_rows = gemm.a_is_row_major();
  const bool b_rows = gemm.b_is_row_major();
  for (std::int64_t matrix = 0; matrix < gemm.batch; ++matrix) {
    routine(kRowMajor, a_rows ? kNotTransposed : kTransposed, b_rows ? kNotTransposed : kTransposed,
            m, n, k, static_cast<T>(gemm.alpha), static_cast<const T*>(matrices.a) + matrix * m * k,
            a_rows ? k : m, static_cast<const T*>(matrices.b) + matrix * k * n, b_rows ? n : k,
            static_cast<T>(gemm.beta), static_cast<T*>(matrices.c) + matrix * m * n, n);
  }
}

void OpenBlas::multiply(const Gemm& gemm, const Matrices& matrices) const {
  if (gemm.dtype == Dtype::fp64) return multiply_with(m_dgemm, gemm, matrices);
  multiply_with(m_sgemm, gemm, matrices);
}

int OpenBlas::use_threads(int threads) const {
  m_set_threads(threads);
  return m_get_threads();
}

void OpenBlas::set_affinities(std::vector<cpu_set_t>& masks) const {
  // OpenBLAS counts the caller last.
  const auto count = static_cast<int>(masks.size());
  for (int thread = 0; thread < count && m_set_affinity != nullptr; ++thread)
    m_set_affinity((thread + count - 1) % count, sizeof(cpu_set_t), &masks[thread]);
}

bool OpenBlas::run_on_threads(int threads, void (*job)(void*), void* arguments, int stride) const {
  return m_run_on_threads != nullptr && m_run_on_threads(threads, job, arguments, stride) == 0;
}

std::string OpenBlas::version() const {
  // The name and the number are followed by build options.
  const std::string config = m_config();
  return config.substr(0, config.find(' ', config.find(' ') + 1));
}

std::string OpenBlas::core_type() const { return m_core_name(); }

}  // namespace gemmcast::cpu
