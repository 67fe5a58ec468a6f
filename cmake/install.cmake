# Built-in models and kernel headers are compiled into the library, which loads the modules beside it.
set(modules ${cpu_kernels})
foreach(module hebbly_cmaes hebbly_mpi hebbly_driver hebbly_nvrtc12 hebbly_nvrtc13
    hebbly_cublas12 hebbly_cublas13)
  if(TARGET ${module})
    list(APPEND modules ${module})
  endif()
endforeach()
set_target_properties(hebbly_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
set_target_properties(hebbly hebbly_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS hebbly EXPORT hebbly DESTINATION lib)
install(TARGETS ${modules} DESTINATION lib)
install(TARGETS hebbly_cli DESTINATION bin)
if(SKBUILD)
  return()
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(hebbly-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT hebbly NAMESPACE hebbly:: FILE hebbly-config.cmake DESTINATION lib/cmake/hebbly)
install(FILES ${PROJECT_BINARY_DIR}/hebbly-config-version.cmake DESTINATION lib/cmake/hebbly)
install(DIRECTORY include/hebbly DESTINATION include)
# The include paths of release 0.1 lead to the public headers.
foreach(path analysis/analyse analysis/decoding analysis/embedding analysis/mbtdr analysis/measures
    analysis/reactivation analysis/statistics analysis/summary analysis/trials fit/compare
    fit/fit fit/like hebbly io/result model/layered model/load recording/recording run/run
    run/simulation run/team run/throughput study/study)
  file(CONFIGURE OUTPUT v0.1/engine/${path}.hpp CONTENT "#include <hebbly/hebbly.hpp>\n")
endforeach()
install(DIRECTORY ${PROJECT_BINARY_DIR}/v0.1 DESTINATION include/hebbly)
install(DIRECTORY tools/python/hebbly_figures DESTINATION share/hebbly/python FILES_MATCHING PATTERN *.py)
install(FILES docs/model.schema.json DESTINATION share/hebbly)
