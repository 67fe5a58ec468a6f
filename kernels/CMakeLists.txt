# One library for each instruction set, with every symbol hidden: Eigen's inline functions for
# AVX-512 must never be linked to a caller that was chosen for an older processor.
function(add_cpu_kernels name)
  add_library(hebbly_cpu_${name} MODULE
    cpu/arrays.cpp cpu/draws.cpp cpu/elementwise.cpp cpu/library.cpp cpu/spectrum.cpp
    cpu/synapses.cpp cpu/traversals.cpp cpu/weights.cpp)
  target_include_directories(hebbly_cpu_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(hebbly_cpu_${name} PRIVATE Eigen3::Eigen)
  target_compile_definitions(hebbly_cpu_${name} PRIVATE EIGEN_DONT_PARALLELIZE)
  # None of these changes a value, but for fusing a multiplication with an addition.
  target_compile_options(hebbly_cpu_${name} PRIVATE
    $<$<NOT:$<BOOL:${HEBBLY_SANITIZE}>>:-O3>
    -fopenmp-simd -fno-math-errno -fno-trapping-math -ffp-contract=fast ${ARGN})
  target_link_options(hebbly_cpu_${name} PRIVATE -Wl,-Bsymbolic)
  set_target_properties(hebbly_cpu_${name} PROPERTIES
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  set_property(GLOBAL APPEND PROPERTY hebbly_cpu_kernels hebbly_cpu_${name})
endfunction()

add_cpu_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_kernels(avx2 -march=x86-64-v3 -mtune=generic)
  add_cpu_kernels(avx512 -march=x86-64-v4 -mtune=generic -mprefer-vector-width=512)
endif()
