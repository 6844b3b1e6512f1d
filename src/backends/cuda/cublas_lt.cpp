// cuBLAS is column-major, and our C is row-major. So it is given the transposed product,
// C' = B' A', in which our B is its A. Our `tn` is then its TN, the only form that fp8 and fp4
// have.

#include "cublas_lt.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "measure/backend.hpp"
#include "measure/elements.hpp"
#include "measure/shared_library.hpp"

#define GEMMCAST_HAS_FP4 (CUDART_VERSION >= 12080)

namespace gemmcast::cuda {
namespace {

struct Types {
  cudaDataType operand;
  cudaDataType result;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  cudaDataType scalar = CUDA_R_32F;
};

Types types_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::fp64: return {CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F, CUDA_R_64F};
    case Dtype::tf32: return {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32};
    case Dtype::fp16: return {CUDA_R_16F, CUDA_R_16F};
    case Dtype::bf16: return {CUDA_R_16BF, CUDA_R_16BF};
    case Dtype::fp8: return {CUDA_R_8F_E4M3, CUDA_R_16BF};
    case Dtype::int8: return {CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I, CUDA_R_32I};
#if GEMMCAST_HAS_FP4
    case Dtype::fp4: return {CUDA_R_4F_E2M1, CUDA_R_16BF};
#endif
    default: return {CUDA_R_32F, CUDA_R_32F};
  }
}

/// alpha or beta, in each type that the library may want.
struct Scalar {
  Scalar(double value, Dtype dtype)
      : as_double(value),
        as_float(static_cast<float>(value)),
        as_integer(dtype == Dtype::int8 ? static_cast<std::int32_t>(value) : 0) {}

  [[nodiscard]] const void* as(cudaDataType type) const {
    if (type == CUDA_R_64F) return &as_double;
    return type == CUDA_R_32I ? static_cast<const void*>(&as_integer) : &as_float;
  }

  double as_double;
  float as_float;
  std::int32_t as_integer;
};

}  // namespace

std::optional<CublasLt> CublasLt::load() {
  const std::string name = fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
  const char* home = std::getenv("CUDA_HOME");
  const measure::SharedLibrary library(
      {name, fmt::format("{}/lib64/{}", home != nullptr ? home : "/usr/local/cuda", name),
       GEMMCAST_CUDA_LIBRARIES "/" + name});
  CublasLt lt;
  const bool is_whole =
      library.bind(lt.version, "cublasLtGetVersion") &&
      library.bind(lt.status_text, "cublasLtGetStatusString") &&
      library.bind(lt.create, "cublasLtCreate") && library.bind(lt.destroy, "cublasLtDestroy") &&
      library.bind(lt.create_operation, "cublasLtMatmulDescCreate") &&
      library.bind(lt.destroy_operation, "cublasLtMatmulDescDestroy") &&
      library.bind(lt.set_in_operation, "cublasLtMatmulDescSetAttribute") &&
      library.bind(lt.create_layout, "cublasLtMatrixLayoutCreate") &&
      library.bind(lt.destroy_layout, "cublasLtMatrixLayoutDestroy") &&
      library.bind(lt.set_in_layout, "cublasLtMatrixLayoutSetAttribute") &&
      library.bind(lt.create_preference, "cublasLtMatmulPreferenceCreate") &&
      library.bind(lt.destroy_preference, "cublasLtMatmulPreferenceDestroy") &&
      library.bind(lt.set_in_preference, "cublasLtMatmulPreferenceSetAttribute") &&
      library.bind(lt.choose_algorithm, "cublasLtMatmulAlgoGetHeuristic") &&
      library.bind(lt.multiply, "cublasLtMatmul");
  return is_whole ? std::optional(lt) : std::nullopt;
}

std::string cublas_refusal(const Gemm& gemm) {
  if (std::max({gemm.m, gemm.n, gemm.k, gemm.batch}) > std::numeric_limits<std::int32_t>::max())
    return "cuBLASLt takes sizes below 2^31";
  const auto is_whole = [](double value) {
    return value == std::round(value) && std::abs(value) < 1e9;
  };
  if (gemm.dtype == Dtype::int8 && !(is_whole(gemm.alpha) && is_whole(gemm.beta)))
    return "int8 takes whole numbers for alpha and beta";
  if (gemm.dtype == Dtype::fp4 && !GEMMCAST_HAS_FP4)
    return "fp4 needs a build with CUDA 12.8 or later";
  const bool is_narrow_float = gemm.dtype == Dtype::fp8 || gemm.dtype == Dtype::fp4;
  if (is_narrow_float && gemm.layout == Layout::tn &&
      (gemm.k % (gemm.dtype == Dtype::fp4 ? 32 : 16) != 0 || gemm.n % 8 != 0)) {
    return "fp8 and fp4 need leading dimensions that are multiples of 16 bytes";
  }
  return "";
}

void CublasGemm::check(cublasStatus_t status, std::string_view call) const {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string cause = fmt::format("{}: {}", call, m_library.status_text(status));
  // The library calls some combinations of types and sizes invalid, where it has no kernel.
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH ||
      status == CUBLAS_STATUS_INVALID_VALUE) {
    throw measure::Unsupported(cause);
  }
  throw measure::KernelFailure(cause);
}

template <typename Value>
void CublasGemm::set(cublasLtMatmulDescAttributes_t attribute, Value value) {
  check(m_library.set_in_operation(m_operation.get(), attribute, &value, sizeof(Value)),
        "cublasLtMatmulDescSetAttribute");
}

Owned<cublasLtMatrixLayout_t> CublasGemm::layout(cudaDataType type, std::int64_t rows,
                                                 std::int64_t columns) const {
  cublasLtMatrixLayout_t created = nullptr;
  check(m_library.create_layout(&created, type, rows, columns, rows), "cublasLtMatrixLayoutCreate");
  Owned<cublasLtMatrixLayout_t> owned(created, m_library.destroy_layout);
  if (m_gemm.batch == 1) return owned;
  const auto count = static_cast<std::int32_t>(m_gemm.batch);
  const std::int64_t stride = rows * columns;
  check(m_library.set_in_layout(created, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count),
        "cublasLtMatrixLayoutSetAttribute");
  check(m_library.set_in_layout(created, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride,
                                sizeof stride),
        "cublasLtMatrixLayoutSetAttribute");
  return owned;
}

CublasGemm::CublasGemm(const CublasLt& library, cublasLtHandle_t handle, const Runtime& runtime,
                       cudaStream_t stream, const Gemm& gemm)
    : m_library(library), m_handle(handle), m_gemm(gemm) {
  const Types types = types_of(gemm.dtype);
  cublasLtMatmulDesc_t operation = nullptr;
  check(library.create_operation(&operation, types.compute, types.scalar),
        "cublasLtMatmulDescCreate");
  m_operation = {operation, library.destroy_operation};
  // Read as column-major, a row-major matrix is already its transpose.
  set<std::int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, gemm.b_is_row_major() ? CUBLAS_OP_N : CUBLAS_OP_T);
  set<std::int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, gemm.a_is_row_major() ? CUBLAS_OP_N : CUBLAS_OP_T);
  m_b_layout = gemm.b_is_row_major() ? layout(types.operand, gemm.n, gemm.k)
                                     : layout(types.operand, gemm.k, gemm.n);
  m_a_layout = gemm.a_is_row_major() ? layout(types.operand, gemm.k, gemm.m)
                                     : layout(types.operand, gemm.m, gemm.k);
  m_c_layout = layout(types.result, gemm.n, gemm.m);
  if (gemm.dtype == Dtype::fp4) add_unit_scales(runtime, stream);
  choose_algorithm();
}

/// fp4 comes with a scale for each 16 elements along k. All are 1, so their order does not matter.
void CublasGemm::add_unit_scales([[maybe_unused]] const Runtime& runtime,
                                 [[maybe_unused]] cudaStream_t stream) {
#if GEMMCAST_HAS_FP4
  constexpr int kOneInE4m3 = 0x38;
  // The scales lie in whole tiles of 128 rows by 64 elements.
  const auto bytes_for = [&](std::int64_t rows) {
    return static_cast<std::size_t>((rows + 127) / 128 * ((m_gemm.k + 63) / 64) * 512 *
                                    m_gemm.batch);
  };
  const std::size_t bytes = bytes_for(m_gemm.n) + bytes_for(m_gemm.m);
  m_scales = allocate(runtime, bytes);
  if (!m_scales) throw std::bad_alloc();
  cuda::check(runtime.set_bytes(m_scales.get(), kOneInE4m3, bytes, stream), "cudaMemsetAsync");
  // They are freed at once if the library then has no kernel.
  cuda::check(runtime.wait_for_stream(stream), "cudaMemsetAsync");
  set<std::int32_t>(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3);
  set<std::int32_t>(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3);
  set<const void*>(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, m_scales.get());
  set<const void*>(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
                   static_cast<char*>(m_scales.get()) + bytes_for(m_gemm.n));
#endif
}

void CublasGemm::choose_algorithm() {
  cublasLtMatmulPreference_t created = nullptr;
  check(m_library.create_preference(&created), "cublasLtMatmulPreferenceCreate");
  const Owned<cublasLtMatmulPreference_t> preference(created, m_library.destroy_preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(m_library.set_in_preference(created, attribute, &value, sizeof value),
          "cublasLtMatmulPreferenceSetAttribute");
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{kWorkspaceBytes});
  // The first matrix of a batch lies on 256 bytes, and the others where their size puts them.
  const auto alignment = [&](std::int64_t elements, measure::Encoding encoding) {
    const std::uint64_t bytes = m_gemm.batch > 1 ? elements * measure::bits_of(encoding) / 8 : 0;
    return static_cast<std::uint32_t>((bytes | 256U) & -(bytes | 256U));
  };
  const measure::Encoding operand = measure::operand_encoding(m_gemm.dtype);
  const std::uint32_t c_alignment =
      alignment(m_gemm.m * m_gemm.n, measure::result_encoding(m_gemm.dtype));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(m_gemm.k * m_gemm.n, operand));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(m_gemm.m * m_gemm.k, operand));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, c_alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, c_alignment);

  cublasLtMatmulHeuristicResult_t choice{};
  int count = 0;
  check(m_library.choose_algorithm(m_handle, m_operation.get(), m_b_layout.get(), m_a_layout.get(),
                                   m_c_layout.get(), m_c_layout.get(), created, 1, &choice, &count),
        "cublasLtMatmulAlgoGetHeuristic");
  check(count == 0 ? CUBLAS_STATUS_NOT_SUPPORTED : choice.state, "cublasLtMatmulAlgoGetHeuristic");
  m_algorithm = choice.algo;
}

void CublasGemm::launch(const Problem& problem, cudaStream_t stream) const {
  const cudaDataType type = types_of(m_gemm.dtype).scalar;
  const Scalar alpha(m_gemm.alpha, m_gemm.dtype);
  const Scalar beta(m_gemm.beta, m_gemm.dtype);
  check(m_library.multiply(m_handle, m_operation.get(), alpha.as(type), problem.b, m_b_layout.get(),
                           problem.a, m_a_layout.get(), beta.as(type), problem.c, m_c_layout.get(),
                           problem.c, m_c_layout.get(), &m_algorithm, problem.workspace,
                           kWorkspaceBytes, stream),
        "cublasLtMatmul");
}

}  // namespace gemmcast::cuda
