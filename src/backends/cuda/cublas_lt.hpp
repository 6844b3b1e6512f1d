#pragma once

#include <cublasLt.h>

#include <optional>
#include <string>

#include "gemmcast/gemm.hpp"
#include "runtime.hpp"

namespace gemmcast::cuda {

/// The part of cuBLASLt that is used. It is loaded at first use, as it takes 200 MB to do so.
struct CublasLt {
  /// Empty when the library is not installed.
  static std::optional<CublasLt> load();

  decltype(&cublasLtGetVersion) version = nullptr;
  decltype(&cublasLtGetStatusString) status_text = nullptr;
  decltype(&cublasLtCreate) create = nullptr;
  decltype(&cublasLtDestroy) destroy = nullptr;
  decltype(&cublasLtMatmulDescCreate) create_operation = nullptr;
  decltype(&cublasLtMatmulDescDestroy) destroy_operation = nullptr;
  decltype(&cublasLtMatmulDescSetAttribute) set_in_operation = nullptr;
  decltype(&cublasLtMatrixLayoutCreate) create_layout = nullptr;
  decltype(&cublasLtMatrixLayoutDestroy) destroy_layout = nullptr;
  decltype(&cublasLtMatrixLayoutSetAttribute) set_in_layout = nullptr;
  decltype(&cublasLtMatmulPreferenceCreate) create_preference = nullptr;
  decltype(&cublasLtMatmulPreferenceDestroy) destroy_preference = nullptr;
  decltype(&cublasLtMatmulPreferenceSetAttribute) set_in_preference = nullptr;
  decltype(&cublasLtMatmulAlgoGetHeuristic) choose_algorithm = nullptr;
  decltype(&cublasLtMatmul) multiply = nullptr;
};

/// Why cuBLASLt cannot do the GEMM, as far as that is known without asking it.
std::string cublas_refusal(const Gemm& gemm);

/// One GEMM with the library's first choice of kernel, which is what frameworks take.
class CublasGemm {
 public:
  /// Throws Unsupported when the library has no kernel for it. The arguments must outlive this.
  CublasGemm(const CublasLt& library, cublasLtHandle_t handle, const Runtime& runtime,
             cudaStream_t stream, const Gemm& gemm);

  void launch(const Problem& problem, cudaStream_t stream) const;

 private:
  void check(cublasStatus_t status, std::string_view call) const;
  template <typename Value>
  void set(cublasLtMatmulDescAttributes_t attribute, Value value);
  [[nodiscard]] Owned<cublasLtMatrixLayout_t> layout(cudaDataType type, std::int64_t rows,
                                                     std::int64_t columns) const;
  void add_unit_scales(const Runtime& runtime, cudaStream_t stream);
  void choose_algorithm();

  const CublasLt& m_library;
  cublasLtHandle_t m_handle;
  Gemm m_gemm;
  Owned<cublasLtMatmulDesc_t> m_operation;
  Owned<cublasLtMatrixLayout_t> m_a_layout;
  Owned<cublasLtMatrixLayout_t> m_b_layout;
  Owned<cublasLtMatrixLayout_t> m_c_layout;
  Owned<void*> m_scales;
  cublasLtMatmulAlgo_t m_algorithm{};
};

}  // namespace gemmcast::cuda
