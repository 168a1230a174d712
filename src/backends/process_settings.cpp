// The settings of the process that bear on its speed.
#include <ATen/Parallel.h>
#include <malloc.h>

#include <climits>
#include <utility>

#include "backends.h"
#include "base/host/resources.h"
#include "bench/device/device.h"

namespace bench {
namespace {

/// By default glibc hands a tensor's pages back to the kernel and faults them in again on every step, which
/// costs a small network a third of its speed, and by a different amount in each process.
bool keep_freed_pages() {
  static const bool kept = mallopt(M_MMAP_MAX, 0) == 1 && mallopt(M_TRIM_THRESHOLD, INT_MAX) == 1;
  return kept;
}

}  // namespace

void configure_process(const Spec& spec) {
  keep_freed_pages();
  at::set_num_threads(static_cast<int>(spec.threads));
  // OpenMP's, the loader's and the one that watches for pauses. Later calls find OpenMP's running.
  static bool checked = false;
  if (!std::exchange(checked, true)) io::check_threads(spec.threads + spec.num_workers);
  // LibTorch's default is TF32 for cuDNN but not for matrix products. Its newer setters must not be mixed in.
  at::globalContext().setAllowTF32CuDNN(spec.precision == Precision::tf32);
  at::globalContext().setAllowTF32CuBLAS(spec.precision == Precision::tf32);
}

std::string host_allocator() { return keep_freed_pages() ? "malloc, freed pages kept" : "malloc"; }

void return_huge_tensors(Machine& machine) {
  if (mallopt(M_MMAP_THRESHOLD, 32 << 20) == 1 && mallopt(M_MMAP_MAX, 1 << 16) == 1)
    machine.allocator += " below 32 MiB";
}

}  // namespace bench
