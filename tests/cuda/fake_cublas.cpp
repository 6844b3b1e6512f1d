#include <gtest/gtest.h>

#include "fake_gpu.hpp"
#include "measure/elements.hpp"
#include "measure/shared_library.hpp"

namespace gemmcast::test {
namespace {

using measure::Encoding;

decltype(&cublasLtMatmulDescGetAttribute) get_from_operation = nullptr;
decltype(&cublasLtMatrixLayoutGetAttribute) get_from_layout = nullptr;

template <typename Value, typename Getter, typename Descriptor, typename Attribute>
Value read(Getter getter, Descriptor descriptor, Attribute attribute) {
  Value value{};
  EXPECT_EQ(getter(descriptor, attribute, &value, sizeof(Value), nullptr), CUBLAS_STATUS_SUCCESS);
  return value;
}

/// Column-major, as the library has it.
struct Matrix {
  Matrix(cublasLtMatrixLayout_t layout, bool transposed)
      : is_transposed(transposed),
        rows(read<std::int64_t>(get_from_layout, layout, CUBLASLT_MATRIX_LAYOUT_ROWS)),
        columns(read<std::int64_t>(get_from_layout, layout, CUBLASLT_MATRIX_LAYOUT_COLS)),
        leading(read<std::int64_t>(get_from_layout, layout, CUBLASLT_MATRIX_LAYOUT_LD)),
        stride(read<std::int64_t>(get_from_layout, layout,
                                  CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)),
        batch(read<std::int32_t>(get_from_layout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)) {
    static const std::map<std::uint32_t, Encoding> kEncodings{
        {CUDA_R_64F, Encoding::fp64},     {CUDA_R_32F, Encoding::fp32},
        {CUDA_R_16F, Encoding::fp16},     {CUDA_R_16BF, Encoding::bf16},
        {CUDA_R_8F_E4M3, Encoding::e4m3}, {CUDA_R_4F_E2M1, Encoding::e2m1},
        {CUDA_R_8I, Encoding::int8},      {CUDA_R_32I, Encoding::int32}};
    encoding =
        kEncodings.at(read<std::uint32_t>(get_from_layout, layout, CUBLASLT_MATRIX_LAYOUT_TYPE));
    if (is_transposed) std::swap(rows, columns);
  }

  [[nodiscard]] std::size_t index(std::int64_t matrix, std::int64_t row,
                                  std::int64_t column) const {
    return matrix * stride + (is_transposed ? row * leading + column : column * leading + row);
  }

  bool is_transposed;
  std::int64_t rows, columns, leading, stride, batch;
  Encoding encoding;
};

Matrix operand(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t which,
               cublasLtMatrixLayout_t layout) {
  return {layout, read<std::int32_t>(get_from_operation, operation, which) == CUBLAS_OP_T};
}

cublasStatus_t choose(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                      cublasLtMatrixLayout_t a_layout, cublasLtMatrixLayout_t b_layout,
                      cublasLtMatrixLayout_t c_layout, cublasLtMatrixLayout_t /*d*/,
                      cublasLtMatmulPreference_t /*preference*/, int /*most*/,
                      cublasLtMatmulHeuristicResult_t* /*choices*/, int* count) {
  const Matrix a = operand(operation, CUBLASLT_MATMUL_DESC_TRANSA, a_layout);
  const Matrix b = operand(operation, CUBLASLT_MATMUL_DESC_TRANSB, b_layout);
  const Matrix c(c_layout, false);
  EXPECT_EQ(std::tie(a.rows, a.columns, b.columns, a.batch),
            std::tie(c.rows, b.rows, c.columns, c.batch));
  const bool needs_tn = a.encoding == Encoding::e4m3 || a.encoding == Encoding::e2m1;
  *count = needs_tn && (!a.is_transposed || b.is_transposed) ? 0 : 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t multiply(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                        const void* alpha_at, const void* a_at, cublasLtMatrixLayout_t a_layout,
                        const void* b_at, cublasLtMatrixLayout_t b_layout, const void* beta_at,
                        const void* c_at, cublasLtMatrixLayout_t c_layout, void* d_at,
                        cublasLtMatrixLayout_t /*d*/, const cublasLtMatmulAlgo_t* /*algorithm*/,
                        void* workspace, std::size_t workspace_bytes, cudaStream_t /*stream*/) {
  const Matrix a = operand(operation, CUBLASLT_MATMUL_DESC_TRANSA, a_layout);
  const Matrix b = operand(operation, CUBLASLT_MATMUL_DESC_TRANSB, b_layout);
  const Matrix c(c_layout, false);
  EXPECT_GE(fake_gpu().allocations.at(workspace).size(), workspace_bytes);
  const auto type =
      read<std::int32_t>(get_from_operation, operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE);
  const Encoding scalar = type == CUDA_R_64F   ? Encoding::fp64
                          : type == CUDA_R_32I ? Encoding::int32
                                               : Encoding::fp32;
  const auto bytes = [](const void* at) { return static_cast<const std::byte*>(at); };
  const double alpha = load(scalar, bytes(alpha_at), 0);
  const double beta = load(scalar, bytes(beta_at), 0);
  const void* a_scales =
      read<const void*>(get_from_operation, operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER);
  const void* b_scales =
      read<const void*>(get_from_operation, operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER);
  fake_gpu().launch([=] {
    // The last scale of a tile of 128 rows by 64 elements.
    const double scale = a.encoding != Encoding::e2m1
                             ? 1
                             : load(Encoding::e4m3, bytes(a_scales), 511) *
                                   load(Encoding::e4m3, bytes(b_scales), 511);
    for (std::int64_t element = 0; element < c.batch * c.rows * c.columns; ++element) {
      const std::int64_t matrix = element / (c.rows * c.columns);
      const std::int64_t row = element % c.rows;
      const std::int64_t column = element / c.rows % c.columns;
      double sum = 0;
      for (std::int64_t step = 0; step < a.columns; ++step) {
        sum += load(a.encoding, bytes(a_at), a.index(matrix, row, step)) *
               load(b.encoding, bytes(b_at), b.index(matrix, step, column));
      }
      const std::size_t at = c.index(matrix, row, column);
      store(c.encoding, static_cast<std::byte*>(d_at), at,
            alpha * scale * sum + (beta == 0 ? 0 : beta * load(c.encoding, bytes(c_at), at)));
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

std::optional<cuda::CublasLt> fake_cublas() {
  std::optional<cuda::CublasLt> library = cuda::CublasLt::load();
  if (!library) return library;
  const measure::SharedLibrary loaded({"libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR)});
  loaded.bind(get_from_operation, "cublasLtMatmulDescGetAttribute");
  loaded.bind(get_from_layout, "cublasLtMatrixLayoutGetAttribute");
  library->create = [](cublasLtHandle_t* handle) {
    *handle = reinterpret_cast<cublasLtHandle_t>(&fake_gpu());
    return CUBLAS_STATUS_SUCCESS;
  };
  library->destroy = [](cublasLtHandle_t) { return CUBLAS_STATUS_SUCCESS; };
  library->choose_algorithm = choose;
  library->multiply = multiply;
  return library;
}

}  // namespace gemmcast::test
