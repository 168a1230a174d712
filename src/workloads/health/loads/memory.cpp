// Every word of every block gets another value, and all are written before any is read. So an address that
// reaches the wrong cell shows, and so does a cell that forgets, since no cache holds that much.
#include <sys/mman.h>

#include "base/interrupt.h"
#include "base/random.h"
#include "loads.h"
#include "ops/device/failure.h"

namespace bench {
namespace {

/// Each odd pass inverts the one before, so that every bit holds both values.
int64_t salt_of(int64_t pass, size_t block) {
  const auto bits = static_cast<int64_t>(Random(pass / 2, block).bits());
  return pass % 2 == 0 ? bits : ~bits;
}

/// The host's come in huge pages, since faulting small ones in would take most of the time.
torch::Tensor block_like(const torch::Tensor& base) {
  if (!base.is_cpu()) return torch::empty_like(base);
  const size_t bytes = base.nbytes();
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, bytes, MADV_HUGEPAGE);
  return torch::from_blob(
      memory, base.sizes(), [bytes](void* address) { munmap(address, bytes); }, base.options());
}

}  // namespace

void test_memory(Device& device, const StressTask& task, double seconds, double filling_s,
                 DeviceStress& found) {
  const std::unique_ptr<Timeline> timeline = device.make_timeline();
  const double began_s = timeline->wall_s();
  const auto within = [&](double limit_s) {
    return timeline->wall_s() - began_s < limit_s && interrupts() == 0;
  };
  const torch::Tensor base = random_bits(task.block_bytes).to(device.handle());
  torch::Tensor expected = torch::empty_like(base);
  std::vector<torch::Tensor> blocks;
  const auto write = [&](torch::Tensor& target, int64_t pass, size_t block) {
    torch::bitwise_xor_out(target, base, salt_of(pass, block));
  };
  try {
    do {
      torch::Tensor block = block_like(base);
      write(block, 0, blocks.size());
      blocks.push_back(block);
    } while ((std::ssize(blocks) + 3) * task.block_bytes <= found.offered_bytes && within(filling_s));
  } catch (const std::exception& error) {
    if (!is_out_of_memory(error) || blocks.size() < 2) throw;
    blocks.pop_back();  // another process has taken some, and comparing needs a little
  }
  found.tested_bytes = std::ssize(blocks) * task.block_bytes;

  for (int64_t pass = 0;; ++pass) {
    for (size_t block = 0; block < blocks.size() && interrupts() == 0; ++block) {
      write(expected, pass, block);
      compare_bits(blocks[block], expected, found.patterns);
    }
    if (!within(pass == 0 ? INFINITY : seconds)) return;
    for (size_t block = 0; block < blocks.size(); ++block) write(blocks[block], pass + 1, block);
  }
}

}  // namespace bench
