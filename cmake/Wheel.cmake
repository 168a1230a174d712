# What goes into the wheel. auditwheel then adds the libraries that these need, except PyTorch's.

set(programs bench)
if(BENCH_TESTS)  # for gpu-check's pack
  list(APPEND programs torch_tests)
endif()
set_target_properties(${programs} ${mpi_modules} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS ${programs} ${mpi_modules} RUNTIME DESTINATION libtorch_bench/bin
        LIBRARY DESTINATION libtorch_bench/lib)
install(DIRECTORY docs DESTINATION libtorch_bench PATTERN *.png EXCLUDE)

file(CONFIGURE OUTPUT built_for.json CONTENT [[{"torch": "@LibTorch_VERSION@", "cuda": "@WHEEL_CUDA@"}]])
install(FILES "${PROJECT_BINARY_DIR}/built_for.json" DESTINATION libtorch_bench)
