// cuBLAS and cuBLASLt. Their headers need ones that PyTorch's wheels lack, so each function is declared here
// as far as the last argument that it reads.
#include <library_types.h>

#include "dry_gpu.h"

namespace bench::dry {
namespace {

struct BlasHandle {
  cudaStream_t stream = nullptr;
};

struct MatrixLayout {
  cudaDataType type;
  int64_t rows, columns, stride;
};

struct Product {
  int64_t m, n, k;
  cudaDataType type = CUDA_R_32F;
  std::initializer_list<int64_t> strides;
  int64_t batch = 1;
};

int multiply(cudaStream_t stream, const Product& product) {
  const cudaDataType type = product.type;
  std::string text = "matmul ";
  const bool is_fp8 = type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2;
  text += is_fp8                ? "fp8"
          : type == CUDA_R_16BF ? "bf16"
          : type == CUDA_R_16F  ? "fp16"
          : type == CUDA_R_64F  ? "fp64"
                                : "fp32";
  text += " m=" + std::to_string(product.m) + " n=" + std::to_string(product.n) +
          " k=" + std::to_string(product.k) + " batch=" + std::to_string(product.batch);
  // The fast kernels need rows that start at multiples of 16 bytes.
  bool aligned = true;
  for (const int64_t stride : product.strides) aligned = aligned && stride % 8 == 0;
  if (!aligned && (type == CUDA_R_16BF || type == CUDA_R_16F)) text += " unaligned";
  return enqueue_kernel(stream, text);
}

}  // namespace
}  // namespace bench::dry

using namespace bench::dry;

#define DRY_BLAS(name) DRY_DEFINE(name, (BlasHandle * handle), return enqueue_kernel(handle->stream, #name);)

DRY_CREATES(cublasCreate_v2)
DRY_IGNORED(cublasDestroy_v2)
DRY_IGNORED(cublasGetMathMode)
DRY_IGNORED(cublasSetMathMode)
DRY_IGNORED(cublasGetPointerMode_v2)
DRY_IGNORED(cublasSetPointerMode_v2)
DRY_IGNORED(cublasSetWorkspace_v2)

DRY_BLAS(cublasSgemmEx)
DRY_BLAS(cublasSgemmStridedBatched)
DRY_BLAS(cublasDgemmStridedBatched)
DRY_BLAS(cublasSgemv_v2)
DRY_BLAS(cublasDgemv_v2)
DRY_BLAS(cublasSdot_v2)
DRY_BLAS(cublasDdot_v2)
DRY_BLAS(cublasDotEx)

DRY_CREATES(cublasLtMatmulDescCreate)
DRY_IGNORED(cublasLtMatmulDescSetAttribute)
DRY_IGNORED(cublasLtMatmulDescDestroy)
DRY_CREATES(cublasLtMatmulPreferenceCreate)
DRY_IGNORED(cublasLtMatmulPreferenceSetAttribute)
DRY_IGNORED(cublasLtMatmulPreferenceDestroy)
DRY_IGNORED(cublasLtMatrixLayoutSetAttribute)

extern "C" {

int cublasSetStream_v2(BlasHandle* handle, cudaStream_t stream) {
  handle->stream = stream;
  return 0;
}

int cublasSgemm_v2(BlasHandle* handle, int, int, int m, int n, int k) {
  return multiply(handle->stream, {m, n, k});
}
int cublasDgemm_v2(BlasHandle* handle, int, int, int m, int n, int k) {
  return multiply(handle->stream, {m, n, k, CUDA_R_64F});
}
int cublasGemmEx(BlasHandle* handle, int, int, int m, int n, int k, void*, void*, cudaDataType type, int lda,
                 void*, int, int ldb, void*, void*, int, int ldc) {
  return multiply(handle->stream, {m, n, k, type, {lda, ldb, ldc}});
}
int cublasGemmStridedBatchedEx(BlasHandle* handle, int, int, int m, int n, int k, void*, void*,
                               cudaDataType type, int lda, int64_t, void*, int, int ldb, int64_t, void*,
                               void*, int, int ldc, int64_t, int batch) {
  return multiply(handle->stream, {m, n, k, type, {lda, ldb, ldc}, batch});
}

int cublasLtMatrixLayoutCreate(MatrixLayout** made, cudaDataType type, int64_t rows, int64_t columns,
                               int64_t stride) {
  *made = new MatrixLayout{type, rows, columns, stride};
  return 0;
}
int cublasLtMatrixLayoutDestroy(MatrixLayout* layout) {
  delete layout;
  return 0;
}
int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int, void*, int* found) {
  *found = 1;
  return 0;
}
int cublasLtMatmul(void*, void*, void*, void*, MatrixLayout* a, void*, MatrixLayout* b, void*, void*, void*,
                   void*, MatrixLayout* result, void*, void*, size_t, cudaStream_t stream) {
  const int64_t k = a->rows * a->columns / result->rows;  // whether or not it is transposed
  return multiply(stream,
                  {result->rows, result->columns, k, a->type, {a->stride, b->stride, result->stride}});
}
}
