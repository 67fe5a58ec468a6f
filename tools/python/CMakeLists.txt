# The build tree has the packages in share/hebbly/python, where the command looks for its figures.
set(packages ${PROJECT_BINARY_DIR}/share/hebbly/python)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py py.typed)
foreach(module ${modules})
  cmake_path(GET module PARENT_PATH directory)
  file(MAKE_DIRECTORY ${packages}/${directory})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${packages}/${module} SYMBOLIC)
endforeach()
if(NOT HEBBLY_PYTHON)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
# With nanobind's run-time code in a package of its own, one module serves every Python from 3.10 on.
nanobind_add_module(_core NB_SUPPRESS_WARNINGS BACKEND_MODULE nanobind_backend
  bind_compiled_runs.cpp bind_network_fit.cpp bind_recordings.cpp bind_runs.cpp bind_searches.cpp)
target_link_libraries(_core PRIVATE hebbly)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(_core PROPERTIES
  UNITY_BUILD ${HEBBLY_UNITY} LIBRARY_OUTPUT_DIRECTORY ${packages}/hebbly INSTALL_RPATH $ORIGIN/lib)
if(NOT HEBBLY_SANITIZE) # whose module Python cannot import unaided
  nanobind_add_stub(_core_stub MODULE _core OUTPUT ${packages}/hebbly/_core.pyi
    PYTHON_PATH ${packages}/hebbly DEPENDS _core)
endif()
if(SKBUILD)
  install(TARGETS _core DESTINATION .)
  install(FILES ${packages}/hebbly/_core.pyi DESTINATION .)
endif()
