# The dry GPU and the tests on it. It has what one build of LibTorch calls, so only scripts/dry-gpu builds them.

find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS "${LibTorch_INCLUDE_DIR}/../../nvidia/cudnn/include" REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS library/*.cpp)
add_library(dry_gpu SHARED ${sources})
target_include_directories(dry_gpu SYSTEM PRIVATE "${CUDNN_INCLUDE_DIR}"
                           $<TARGET_PROPERTY:LibTorch::CUDA,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(dry_gpu PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(dry_gpu PROPERTIES OUTPUT_NAME cuda SOVERSION 1)  # so that it is also the driver
add_library(old_cudnn MODULE old_cudnn/old_cudnn.cpp)

list(APPEND environment "BENCH_DRY_GPU=$<TARGET_FILE:dry_gpu>" "BENCH_OLD_CUDNN=$<TARGET_FILE:old_cudnn>")
bench_tests(dry_gpu FOLDERS . USES cli)
add_dependencies(dry_gpu_tests bench dry_gpu old_cudnn)
# In two halves, which can run side by side since no time counts.
add_test(NAME dry_gpu_2 COMMAND dry_gpu_tests --gtest_brief=1)
set(halves "${environment};GTEST_TOTAL_SHARDS=2")
set_tests_properties(dry_gpu PROPERTIES ENVIRONMENT "${halves};GTEST_SHARD_INDEX=0" COST 2)
set_tests_properties(dry_gpu_2 PROPERTIES ENVIRONMENT "${halves};GTEST_SHARD_INDEX=1" COST 1 TIMEOUT 900)

list(APPEND environment "LD_PRELOAD=$<TARGET_FILE:dry_gpu>" DRY_GPUS=2)
bench_tests(dry_gpu_rules FOLDERS rules TORCH USES backends)
add_dependencies(dry_gpu_rules_tests dry_gpu)
