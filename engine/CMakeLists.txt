file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/models/*.json
  ${PROJECT_SOURCE_DIR}/kernels/common/*
  ${PROJECT_SOURCE_DIR}/kernels/cuda/*)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE embedded_paths)
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${embedded}" -DOUTPUT=embedded.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${embedded_paths} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  VERBATIM)

# The library has two parts. The simulator does not depend on the other, which reads recordings,
# analyses them, fits models to them and runs the studies.
file(GLOB_RECURSE simulator_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER simulator_sources EXCLUDE REGEX "/modules/[^/]+$")
file(GLOB_RECURSE analysis_sources CONFIGURE_DEPENDS
  analysis/*.cpp fit/*.cpp network_fit/*.cpp recording/*.cpp study/*.cpp
  ${PROJECT_SOURCE_DIR}/models/*.cpp)
list(FILTER analysis_sources EXCLUDE REGEX "/modules/[^/]+$")
list(REMOVE_ITEM simulator_sources ${analysis_sources})
add_library(hebbly_simulator OBJECT ${simulator_sources} embedded.cpp)
add_library(hebbly_analysis OBJECT ${analysis_sources})
foreach(part hebbly_simulator hebbly_analysis)
  compile_by_directory(${part})
  set_target_properties(${part} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${part} SYSTEM PRIVATE ${HDF5_INCLUDE_DIRS})
  target_link_libraries(${part} PUBLIC hebbly_internal_headers
    PRIVATE Eigen3::Eigen fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)
endforeach()
target_include_directories(hebbly_simulator SYSTEM PRIVATE ${MATIO_INCLUDE_DIR} ${LZF_INCLUDE_DIR}
  ${ROBIN_MAP_INCLUDE_DIR} ${ZIP_INCLUDE_DIR} ${CEREAL_INCLUDE_DIR} ${XBYAK_INCLUDE_DIR}
  ${XXHASH_INCLUDE_DIR})
target_compile_definitions(hebbly_simulator PRIVATE HEBBLY_VERSION="${PROJECT_VERSION}")
target_link_libraries(hebbly_simulator PRIVATE Boost::context PNG::PNG Threads::Threads ZLIB::ZLIB
  ${MATIO_LIBRARY} ${LZF_LIBRARY} ${ZIP_LIBRARY} ${HDF5_HL_LIBRARIES} ${HDF5_LIBRARIES}
  ${CMAKE_DL_LIBS})

add_library(hebbly SHARED)
add_library(hebbly::hebbly ALIAS hebbly)
target_link_libraries(hebbly PRIVATE hebbly_simulator hebbly_analysis)
target_compile_features(hebbly PUBLIC cxx_std_23)
target_include_directories(hebbly PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:include> $<INSTALL_INTERFACE:include/hebbly/v0.1>)
target_link_options(hebbly PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Before version 1, a minor release may change the binary interface. A wheel cannot hold the links.
if(NOT SKBUILD)
  set_target_properties(hebbly PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()
get_property(cpu_kernels GLOBAL PROPERTY hebbly_cpu_kernels)
add_dependencies(hebbly ${cpu_kernels})

# Loading pagmo takes longer than a small run, so only a search does it.
add_library(hebbly_cmaes MODULE fit/modules/cmaes.cpp)
target_include_directories(hebbly_cmaes SYSTEM PRIVATE ${PAGMO_INCLUDE_DIR})
target_link_libraries(hebbly_cmaes PRIVATE hebbly_internal_headers Boost::serialization Eigen3::Eigen
  ${PAGMO_LIBRARY})
target_compile_options(hebbly_cmaes PRIVATE -Wno-cpp) # pagmo includes the deprecated <ciso646>
set_target_properties(hebbly_cmaes PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(hebbly hebbly_cmaes)

# These are loaded when they are needed, so the program starts where there is no MPI or CUDA.
if(MPI_C_FOUND)
  add_library(hebbly_mpi MODULE run/modules/mpi.cpp)
  target_link_libraries(hebbly_mpi PRIVATE hebbly_internal_headers)
  target_compile_definitions(hebbly_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(hebbly_mpi PRIVATE MPI::MPI_C)
  set_target_properties(hebbly_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

# Adds the modules hebbly_LIBRARY12 and hebbly_LIBRARY13. The functions that Hebbly calls are the same
# in both versions of CUDA, so the two differ only in the library name that they ask the loader for.
# Each takes that name from an empty stub, so only one version is needed at build time.
function(add_cuda_modules library found_library wheel_directory)
  add_library(hebbly_${library} OBJECT backend/cuda/modules/${library}.cpp)
  target_include_directories(hebbly_${library} SYSTEM PRIVATE ${ARGN})
  target_link_libraries(hebbly_${library} PRIVATE hebbly_internal_headers)
  set_target_properties(hebbly_${library} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  cmake_path(GET found_library PARENT_PATH search_path)
  if(SKBUILD) # NVIDIA's wheels, and the conda environment that holds site-packages
    set(search_path $ORIGIN/../../nvidia/cu13/lib $ORIGIN/../../nvidia/${wheel_directory}/lib
      $ORIGIN/../../../.. /usr/local/cuda/lib64 ${search_path})
  endif()
  file(CONFIGURE OUTPUT empty.c CONTENT "")
  foreach(major 12 13)
    add_library(${library}${major}_stub SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
    set_target_properties(${library}${major}_stub PROPERTIES OUTPUT_NAME ${library} SOVERSION ${major}
      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stubs/${major})
    set(module hebbly_${library}${major})
    add_library(${module} MODULE)
    target_link_libraries(${module} PRIVATE hebbly_${library} ${library}${major}_stub)
    # NVRTC looks for its own built-ins, which only the older kind of search path reaches.
    target_link_options(${module} PRIVATE LINKER:--no-as-needed,--disable-new-dtags)
    set_target_properties(${module} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${search_path}")
  endforeach()
endfunction()

if(HEBBLY_HAS_CUDA)
  add_cuda_modules(nvrtc ${NVRTC_LIBRARY} cuda_nvrtc ${NVRTC_INCLUDE_DIR})
  add_cuda_modules(cublas ${CUBLAS_LIBRARY} cublas ${cublas_includes})
  add_library(hebbly_driver MODULE backend/cuda/modules/driver.cpp)
  target_include_directories(hebbly_driver SYSTEM PRIVATE ${CUDA_DRIVER_INCLUDE_DIR})
  target_link_libraries(hebbly_driver PRIVATE hebbly hebbly_internal_headers ${CUDA_DRIVER_LIBRARY})
  # The toolkit's stub of the driver must not be found at run time.
  set_target_properties(hebbly_driver PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
else()
  message(STATUS "No CUDA Toolkit 12 or later: building for the CPU only")
endif()
