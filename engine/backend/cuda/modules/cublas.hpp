// The only code that links to cuBLAS.
#pragma once

#include "engine/backend/cuda/device.hpp"

struct CUstream_st;

namespace hebbly::cuda {

// With one stream and a fixed workspace, cuBLAS gives the same bits on every run.
constexpr i64 kBlasWorkspace = 32 << 20;

using Blas = std::function<void(const MatrixProduct&)>;

}  // namespace hebbly::cuda

// The GPU's context must be current.
extern "C" void hebbly_open_blas(hebbly::cuda::Blas& blas, CUstream_st* stream, void* workspace);
