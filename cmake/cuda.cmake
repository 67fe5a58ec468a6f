# Finds NVRTC, cuBLAS and the driver's interface. Hebbly needs no nvcc, so the libraries alone will do,
# from a toolkit, a conda environment, or the wheels that tools/setup.sh puts in the build directory.
option(HEBBLY_CUDA "Build the CUDA back end if its libraries are found" ON)

find_program(NVCC nvcc)
if(NVCC)
  file(REAL_PATH ${NVCC} nvcc_path)
  cmake_path(SET beside_nvcc NORMALIZE ${nvcc_path}/../..)
endif()
file(GLOB wheels ${PROJECT_BINARY_DIR}/cuda/nvidia/*)
file(GLOB conda $ENV{CONDA_PREFIX}/targets/*)
set(roots ${CUDAToolkit_ROOT} ${wheels} ${conda} $ENV{CUDA_HOME} $ENV{CUDA_PATH} ${beside_nvcc} /usr/local/cuda)

find_path(NVRTC_INCLUDE_DIR nvrtc.h HINTS ${roots} PATH_SUFFIXES include)
find_path(CUDA_DRIVER_INCLUDE_DIR cuda.h HINTS ${roots} PATH_SUFFIXES include)
find_library(NVRTC_LIBRARY NAMES libnvrtc.so.13 libnvrtc.so.12 NAMES_PER_DIR HINTS ${roots} PATH_SUFFIXES lib64 lib)
find_library(CUDA_DRIVER_LIBRARY NAMES cuda libcuda.so.1 HINTS ${roots}
  PATHS /usr/lib/wsl/lib PATH_SUFFIXES lib64/stubs lib/stubs stubs)

find_library(CUBLAS_LIBRARY NAMES libcublas.so.13 libcublas.so.12 NAMES_PER_DIR HINTS ${roots} PATH_SUFFIXES lib64 lib)
# cuBLAS's header includes these others, which wheels and conda keep in packages of their own.
foreach(header cublas_v2.h crt/host_defines.h nv/target)
  string(MAKE_C_IDENTIFIER ${header}_DIR directory)
  find_path(${directory} ${header} HINTS ${roots} PATH_SUFFIXES include include/cccl)
  list(APPEND cublas_includes ${${directory}})
endforeach()
list(APPEND cublas_includes ${CUDA_DRIVER_INCLUDE_DIR})

if(HEBBLY_CUDA AND NVRTC_INCLUDE_DIR AND NVRTC_LIBRARY AND CUDA_DRIVER_LIBRARY AND CUBLAS_LIBRARY
   AND NOT cublas_includes MATCHES NOTFOUND)
  set(HEBBLY_HAS_CUDA ON)
  message(STATUS "Building the CUDA back end with ${NVRTC_LIBRARY}")
endif()
