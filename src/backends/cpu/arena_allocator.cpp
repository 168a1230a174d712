#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include "backends/backends.h"
#include "backends/cpu/kernels/arena.h"
#include "bench/device/device.h"

namespace bench {
namespace {

/// oneDNN frees by the raw deleter, so one function frees both kinds of memory.
class ArenaAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    void* memory = kernels::arena::take(bytes);
    if (memory == nullptr) memory = c10::alloc_cpu(bytes);
    return {memory, memory, release, torch::kCPU};
  }
  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  static void release(void* memory) {
    if (!kernels::arena::give_back(memory)) c10::free_cpu(memory);
  }
};

}  // namespace

void keep_tensors_in_arena(Machine& machine) {
  static ArenaAllocator allocator;
  if (!kernels::arena::open()) return;
  c10::SetCPUAllocator(&allocator, /*priority=*/1);
  machine.allocator += "; tensors in an arena";
}

}  // namespace bench
