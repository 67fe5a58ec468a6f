find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "fuzz_model|mock_driver")
add_executable(hebbly_tests ${sources})
compile_by_directory(hebbly_tests)
# The tests use hidden symbols, so they link the library's objects.
target_link_libraries(hebbly_tests PRIVATE
  hebbly_simulator hebbly_analysis Boost::context fmt::fmt GTest::gmock GTest::gtest_main rapidcheck
  ZLIB::ZLIB ${CMAKE_DL_LIBS})
add_dependencies(hebbly_tests hebbly)
target_compile_definitions(hebbly_tests PRIVATE
  HEBBLY_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  HEBBLY_TEST_CACHE="${CMAKE_CURRENT_BINARY_DIR}/host-kernels"
  HEBBLY_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
# RapidCheck uses std::aligned_storage, which C++23 deprecates.
target_compile_options(hebbly_tests PRIVATE -O1 -Wno-deprecated-declarations)

# This fails to link if the simulator comes to depend on the rest of the library.
if(NOT HEBBLY_SANITIZE)
  add_library(hebbly_simulator_alone MODULE)
  target_link_libraries(hebbly_simulator_alone PRIVATE hebbly_simulator)
  target_link_options(hebbly_simulator_alone PRIVATE LINKER:--no-undefined)
  set_target_properties(hebbly_simulator_alone PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()

if(HEBBLY_HAS_CUDA)
  add_library(hebbly_mock_driver SHARED mock_driver/mock_driver.cpp)
  target_include_directories(hebbly_mock_driver SYSTEM PRIVATE ${CUDA_DRIVER_INCLUDE_DIR})
  set_target_properties(hebbly_mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/mock_driver)
endif()

# The fuzzer has its own copy of the code whose branches guide it, and takes the rest from an archive.
add_library(hebbly_simulator_archive STATIC EXCLUDE_FROM_ALL)
target_link_libraries(hebbly_simulator_archive PUBLIC hebbly_simulator)
add_executable(hebbly_fuzz_model EXCLUDE_FROM_ALL io/fuzz_model.cpp)
target_link_libraries(hebbly_fuzz_model PRIVATE hebbly_simulator_archive fmt::fmt)
if(HEBBLY_SANITIZE)
  file(GLOB guiding ${PROJECT_SOURCE_DIR}/engine/model/*.cpp ${PROJECT_SOURCE_DIR}/engine/plan/*.cpp)
  target_sources(hebbly_fuzz_model PRIVATE ${guiding})
  compile_by_directory(hebbly_fuzz_model)
  target_compile_options(hebbly_fuzz_model PRIVATE -O1 -fsanitize=fuzzer)
  target_link_options(hebbly_fuzz_model PRIVATE -fsanitize=fuzzer)
endif()

include(GoogleTest)
# The tests labelled "quick" compile no kernels and run no long simulations.
string(JOIN : slow_tests */host_* */gpu_* *EachArchitecture* Nvrtc.* Orchestrator.* Spread.* Persistent.*
  SpikingNetworks.* *Brunel* WholeLanguage.* *Agreement.RandomModels* *SharedModels* ScaledKernel.*
  *RandomGradients*)
# Most of those labelled "long" repeat another test for an older GPU or in another precision.
string(JOIN : long_tests *EachArchitecture*/sm_8? *IzhikevichsReward* *WithBatchesCompile*
  On/Spiking.EveryFeatureOverManyBlocks/host_resident_* On/Agreement.RandomRulesThatFactor/host_*
  On/Layered.EveryAlgorithm*/host_*
  On/Agreement.Random*/host_*_f32 On/Agreement.Every*/host_*_f32 On/Agreement.Wide*/host_*_f32
  On/Agreement.Lateral/host_*_f64 On/Agreement.PatternSeparation/host_*_f64
  On/SharedModels.*/host_*_f32 On/Spiking.EveryFeatureOverManyBlocks/host_*_f64
  On/Spiking.EveryFeature/host_*_f32 On/*Gradients*/host_*_f32)
gtest_discover_tests(hebbly_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST TEST_FILTER ${long_tests}
  PROPERTIES LABELS long)
gtest_discover_tests(hebbly_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST
  TEST_FILTER ${slow_tests}-${long_tests})
gtest_discover_tests(hebbly_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST TEST_FILTER -${slow_tests}
  PROPERTIES LABELS quick)
