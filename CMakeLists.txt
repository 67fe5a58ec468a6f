cmake_minimum_required(VERSION 4.4)
project(hebbly VERSION 0.2.0 LANGUAGES C CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Hebbly needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is "
    "${CMAKE_CXX_COMPILER_VERSION}. Name another in CXX, or use environment.yml.")
endif()

option(HEBBLY_TESTS "Build the tests" OFF)
option(HEBBLY_PYTHON "Build the Python module" OFF)
option(HEBBLY_SANITIZE "Check addresses and undefined behaviour, with clang" OFF)
option(HEBBLY_UNITY "Compile each directory as one translation unit, which is faster from scratch" ON)
option(HEBBLY_WERROR "Make warnings errors" OFF)
set(HEBBLY_OPTIMIZATION -O2 CACHE STRING "The optimisation level of all but the CPU kernels")

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "${HEBBLY_OPTIMIZATION} -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${HEBBLY_WERROR}>:-Werror>)

# A wheel goes to machines, and into processes, whose C++ library is older than this compiler's.
if(SKBUILD)
  add_link_options(-static-libstdc++ LINKER:--exclude-libs,ALL)
endif()

if(HEBBLY_SANITIZE)
  # The check of function types reads the bytes before a function, and an assembled loop has none.
  string(APPEND CMAKE_CXX_FLAGS " -fsanitize=address,undefined -fno-sanitize-recover=all"
    " -fno-sanitize=function -shared-libasan -gline-tables-only -Wno-pass-failed")
  set(CMAKE_CXX_FLAGS_RELEASE -O1)
  # With forced inlining, instrumenting one file of kernels takes many minutes.
  add_compile_definitions(HEBBLY_INLINE=inline HEBBLY_KERNEL=)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir
    OUTPUT_VARIABLE CMAKE_BUILD_RPATH OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

find_package(Boost CONFIG REQUIRED COMPONENTS context serialization)
find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C HL)
find_package(MPI COMPONENTS C)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(PNG REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_library(PAGMO_LIBRARY pagmo REQUIRED)
find_path(PAGMO_INCLUDE_DIR pagmo/algorithms/cmaes.hpp REQUIRED)
find_library(MATIO_LIBRARY matio REQUIRED)
find_path(MATIO_INCLUDE_DIR matio.h REQUIRED)
find_library(LZF_LIBRARY lzf REQUIRED)
find_path(LZF_INCLUDE_DIR lzf.h PATH_SUFFIXES liblzf REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_path(ROBIN_MAP_INCLUDE_DIR tsl/robin_map.h REQUIRED)
find_path(CEREAL_INCLUDE_DIR cereal/cereal.hpp REQUIRED)
find_path(XBYAK_INCLUDE_DIR xbyak/xbyak.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

include(cmake/cuda.cmake)

# Compiles a target's sources directory by directory, since parsing the same headers again takes most of
# the time of a build, and of clang-tidy. So a directory's files must not share a private name.
function(compile_by_directory target)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH directory)
    string(REGEX REPLACE "/models/[^/]+$" "/models" directory "${directory}") # the studies go together
    cmake_path(GET directory FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${group}")
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${HEBBLY_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

add_library(hebbly_internal_headers INTERFACE)
target_include_directories(hebbly_internal_headers INTERFACE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(hebbly_internal_headers SYSTEM INTERFACE
  $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)

add_subdirectory(kernels)
add_subdirectory(engine)

file(GLOB cli_sources CONFIGURE_DEPENDS tools/cli/*.cpp)
add_executable(hebbly_cli ${cli_sources})
compile_by_directory(hebbly_cli)
set_target_properties(hebbly_cli PROPERTIES OUTPUT_NAME hebbly)
target_link_libraries(hebbly_cli PRIVATE
  hebbly hebbly_internal_headers CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)

add_executable(hebbly_call_api EXCLUDE_FROM_ALL bench/call_api.cpp)
target_link_libraries(hebbly_call_api PRIVATE hebbly hebbly_internal_headers nlohmann_json::nlohmann_json)

add_subdirectory(tools/python)
get_property(cpu_kernels GLOBAL PROPERTY hebbly_cpu_kernels)
include(cmake/install.cmake)

if(HEBBLY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
