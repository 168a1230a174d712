// A stand-in for NVIDIA's libraries that computes nothing, under which the real CUDA LibTorch runs without a
// GPU. docs/development.md has its settings, its log and the rules that it checks.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <string>

/// Defines a library's function that succeeds and reads none of its arguments, whatever its prototype is.
#define DRY_IGNORED(name) DRY_DEFINE(name, (), return 0;)
/// One whose first argument is where to put a new handle.
#define DRY_CREATES(name) DRY_DEFINE(name, (void** made), *made = bench::dry::new_handle(); return 0;)
#define DRY_DEFINE(name, parameters, ...)              \
  extern "C" int dry_##name parameters __asm__(#name); \
  int dry_##name parameters { __VA_ARGS__ }

namespace bench::dry {

struct Hardware {
  std::string name;
  int count;
  int capability;
  size_t memory_bytes;
  int processors;
  int processor_threads;
  int shared_bytes;  // that a block may ask for
  int replay_ms;
};
const Hardware& hardware();

/// LibTorch registers its kernels before this library's variables are constructed, and frees memory after
/// they would be destroyed.
template <class State>
State& global() {
  static auto* const state = new State;
  return *state;
}
/// Guards every global().
inline auto locked() { return std::unique_lock(global<std::recursive_mutex>()); }

inline void* new_handle() { return std::calloc(1, 256); }

// These two are each thread's own, as in CUDA.
int& current_device();
cudaError_t& last_error();

void log(const std::string& lines);
/// Whether work outside graphs is logged too.
bool logs_all();
/// Logs a rule that was broken, and gives the error that CUDA would.
cudaError_t broken(const std::string& rule, cudaError_t error = cudaErrorStreamCaptureUnsupported);

bool is_capturing();
/// Whether a capture forbids this thread to wait, allocate or free.
bool capture_forbids_waiting();

/// Puts work on a stream, or into its graph.
cudaError_t enqueue(cudaStream_t stream, const std::string& work);
/// The same for what only a stream of the current device can run.
cudaError_t enqueue_kernel(cudaStream_t stream, const std::string& work);
/// `name` may be mangled.
cudaError_t launch(const char* name, dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream);

}  // namespace bench::dry
