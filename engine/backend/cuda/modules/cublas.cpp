#include "engine/backend/cuda/modules/cublas.hpp"

#include <cublas_v2.h>

#include <stdexcept>

namespace hebbly::cuda {
namespace {

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(std::string("cuBLAS failed: ") + cublasGetStatusString(status));
}

template <class T>
void multiply(cublasHandle_t handle, const MatrixProduct& product, cudaDataType type,
              cublasComputeType_t arithmetic) {
  const T one = 1;
  const T kept = product.adds ? 1 : 0;
  const auto& [a, b, c] = std::tie(product.a, product.b, product.c);
  check(cublasGemmStridedBatchedEx_64(
      handle, a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
      product.rows, product.columns, product.inner, &one, a.start, type, a.pitch, a.stride, b.start,
      type, b.pitch, b.stride, &kept, c.start, type, c.pitch, c.stride, product.batch, arithmetic,
      CUBLAS_GEMM_DEFAULT));
}

}  // namespace
}  // namespace hebbly::cuda

void hebbly_open_blas(hebbly::cuda::Blas& blas, CUstream_st* stream, void* workspace) {
  using namespace hebbly;
  using namespace hebbly::cuda;
  cublasHandle_t made = nullptr;
  check(cublasCreate(&made));
  const std::shared_ptr<cublasContext> handle(made, cublasDestroy);
  check(cublasSetStream(made, stream));
  check(cublasSetWorkspace(made, workspace, kBlasWorkspace));
  blas = [handle](const MatrixProduct& product) {
    if (product.precision == Precision::f64)
      return multiply<double>(handle.get(), product, CUDA_R_64F, CUBLAS_COMPUTE_64F);
    multiply<float>(
        handle.get(), product, CUDA_R_32F,
        product.precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
  };
}
