# An installed bench carries its libraries in lib/bench, so it can be moved, and needs neither the build folder
# nor the cache. Only glibc, and an NVIDIA driver if there is one, come from the machine.

set_target_properties(bench PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/bench")
install(TARGETS bench RUNTIME DESTINATION bin)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/bench)
install(DIRECTORY docs DESTINATION share/doc/bench)
install(CODE "set(PROGRAM [[$<TARGET_FILE:bench>]])")
install(CODE "set(OBJDUMP [[${CMAKE_OBJDUMP}]])")
foreach(module IN LISTS mpi_modules)
  set_target_properties(${module} PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS ${module} LIBRARY DESTINATION lib/bench)
  install(CODE "list(APPEND MODULES [[$<TARGET_FILE:${module}>]])")
endforeach()
install(SCRIPT cmake/Bundle.cmake)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME "bench-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
