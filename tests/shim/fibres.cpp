#include <dlfcn.h>
#include <ucontext.h>

#include <algorithm>
#include <csetjmp>
#include <memory>
#include <mutex>
#include <numeric>
#include <random>
#include <stdexcept>
#include <utility>
#include <vector>

#include "builtins.h"
#include "shim.h"

namespace bench::shim {
namespace {

constexpr size_t kStackBytes = 48 << 10;
constexpr std::align_val_t kSharedAlignment{16};

/// Opens when all its threads have come. As on a GPU, a block's does not wait for those that have ended.
struct Barrier {
  size_t expected = 0;
  size_t arrived = 0;
  uint64_t openings = 0;

  void open_if_full() {
    if (arrived == 0 || arrived < expected) return;
    arrived = 0;
    ++openings;
  }
};

struct Warp {
  Barrier barrier;
  std::array<std::array<Offer, 32>, 2> offers;  // in turn, since a quick lane may be one exchange ahead
};

/// Where a stack goes on.
struct Place {
  std::jmp_buf registers;
  const ucontext_t* start = nullptr;  // until it has run
};

/// swapcontext would make a system call each time, and take most of the tests' time.
[[gnu::noinline]] void jump(Place& from, Place& to) {
  // The C library's own: a fortified one refuses to change stacks, and ASan's is slow.
  static const auto long_jump = reinterpret_cast<void (*)(std::jmp_buf, int)>(dlsym(RTLD_NEXT, "_longjmp"));
  if (_setjmp(from.registers) != 0) return;
  if (to.start != nullptr) setcontext(std::exchange(to.start, nullptr));
  long_jump(to.registers, 1);
}

struct Fibre {
  ucontext_t context;
  Place place{.start = &context};
  std::vector<char> stack = std::vector<char>(kStackBytes);
  size_t thread = 0;
  const Barrier* awaited = nullptr;  // null when it is idle
  uint64_t awaited_openings = 0;
};

/// A fibre takes one thread after another until one has to wait, so a kernel that never waits costs no
/// switches.
class Scheduler {  // NOLINT(bugprone-random-generator-seed): the orders are to repeat
 public:
  void run(const Grid& grid, Order order, const std::function<void()>& thread) {
    const std::scoped_lock one_grid_at_a_time(mutex_);
    thread_ = &thread;
    gridDim = {static_cast<unsigned>(grid.blocks[0]), static_cast<unsigned>(grid.blocks[1])};
    blockDim = {static_cast<unsigned>(grid.threads[0]), static_cast<unsigned>(grid.threads[1])};
    shared_bytes = grid.shared_bytes;
    shared.reset(static_cast<unsigned char*>(operator new(shared_bytes, kSharedAlignment)));
    threads_ = in_order(blockDim.x * blockDim.y, order);
    for (const size_t index : in_order(grid.blocks[0] * grid.blocks[1], order)) {
      blockIdx = {static_cast<unsigned>(index % gridDim.x), static_cast<unsigned>(index / gridDim.x)};
      run_block();
    }
  }

  void wait_at(Barrier& barrier) {
    Fibre& fibre = *current_;
    fibre.awaited = &barrier;
    fibre.awaited_openings = barrier.openings;
    ++barrier.arrived;
    barrier.open_if_full();
    jump(fibre.place, own_place_);
  }

  Warp& warp() { return warps_[current_->thread / 32]; }

  struct Free {
    void operator()(unsigned char* memory) const { operator delete(memory, kSharedAlignment); }
  };
  std::unique_ptr<unsigned char, Free> shared;
  size_t shared_bytes = 0;
  Barrier block;

 private:
  std::vector<size_t> in_order(size_t count, Order order) {
    std::vector<size_t> indices(count);
    std::iota(indices.begin(), indices.end(), 0);
    if (order == Order::backwards) std::ranges::reverse(indices);
    if (order == Order::shuffled) std::ranges::shuffle(indices, random_);
    return indices;
  }

  void become(size_t thread) const {
    threadIdx = {static_cast<unsigned>(thread % blockDim.x), static_cast<unsigned>(thread / blockDim.x)};
  }

  static void work();

  void resume(Fibre& fibre) {
    current_ = &fibre;
    become(fibre.thread);
    jump(own_place_, fibre.place);
    if (failure_) abandon(std::exchange(failure_, nullptr));
  }

  [[noreturn]] void abandon(const std::exception_ptr& failure) {
    fibres_.clear();
    std::rethrow_exception(failure);
  }

  Fibre& fibre_at(size_t index) {
    if (index < fibres_.size()) return *fibres_[index];
    Fibre& fibre = *fibres_.emplace_back(std::make_unique<Fibre>());
    getcontext(&fibre.context);
    fibre.context.uc_stack = {.ss_sp = fibre.stack.data(), .ss_size = kStackBytes};
    makecontext(&fibre.context, work, 0);
    return fibre;
  }

  /// Each pass lets the first thread that can go on do so, and its warp with it, so that one warp gets as far
  /// ahead of the others as the barriers allow.
  void run_block() {
    std::memset(shared.get(), 0xff, shared_bytes);
    block = {threads_.size()};
    warps_.resize((threads_.size() + 31) / 32);
    for (Warp& one : warps_) one.barrier = {32};
    started_ = 0;
    std::vector<std::vector<Fibre*>> waiting(warps_.size());
    for (size_t used = 0; started_ < threads_.size(); ++used) {
      Fibre& fibre = fibre_at(used);
      resume(fibre);
      if (fibre.awaited != nullptr) waiting[fibre.thread / 32].push_back(&fibre);
    }
    const auto advance = [&](const std::vector<Fibre*>& lanes) {
      bool moved = false;
      for (Fibre* lane : lanes) {
        if (lane->awaited == nullptr || lane->awaited->openings == lane->awaited_openings) continue;
        resume(*lane);
        moved = true;
      }
      return moved;
    };
    while (block.expected > 0) {
      if (std::ranges::none_of(
              threads_, [&](size_t thread) { return thread % 32 == 0 && advance(waiting[thread / 32]); }))
        abandon(std::make_exception_ptr(std::logic_error("shim: threads wait for one another for ever")));
    }
  }

  std::mutex mutex_;
  std::mt19937 random_;
  const std::function<void()>* thread_ = nullptr;
  std::vector<size_t> threads_;
  size_t started_ = 0;
  std::vector<Warp> warps_;
  std::vector<std::unique_ptr<Fibre>> fibres_;
  Fibre* current_ = nullptr;
  Place own_place_{};
  std::exception_ptr failure_;
} scheduler;

void Scheduler::work() {
  Scheduler& self = scheduler;
  for (Fibre& fibre = *self.current_;; jump(fibre.place, self.own_place_)) {
    try {
      while (self.started_ < self.threads_.size()) {
        self.become(fibre.thread = self.threads_[self.started_++]);
        (*self.thread_)();
        --self.block.expected;
        self.block.open_if_full();
      }
    } catch (...) {
      self.failure_ = std::current_exception();
    }
    fibre.awaited = nullptr;
  }
}

}  // namespace

void run(const Grid& grid, Order order, const std::function<void()>& thread) {
  const auto [across, down] = grid.blocks;
  if (across < 1 || across > INT32_MAX || down < 1 || down > 65535 || grid.threads[0] < 1 ||
      grid.threads[1] < 1 || grid.threads[0] * grid.threads[1] > 1024)
    throw std::logic_error("shim: no GPU takes that grid");
  scheduler.run(grid, order, thread);
}

const std::array<Offer, 32>& exchange(const Offer& own) {
  Warp& warp = scheduler.warp();
  std::array<Offer, 32>& offers = warp.offers[warp.barrier.openings % 2];
  offers[lane()] = own;
  scheduler.wait_at(warp.barrier);
  return offers;
}

unsigned char* shared_memory() { return scheduler.shared.get(); }

void expect_aligned(const void* address, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(address) % bytes != 0)
    throw std::logic_error("shim: a vector is misaligned");
}

void expect_shared(const void* address, size_t bytes) {
  const auto offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(shared_memory());
  if (offset % bytes != 0 || offset >= scheduler.shared_bytes || offset + bytes > scheduler.shared_bytes)
    throw std::logic_error("shim: a matrix's row is misaligned, or outside shared memory");
}

}  // namespace bench::shim

// NOLINTBEGIN(bugprone-reserved-identifier)
void __syncthreads() { bench::shim::scheduler.wait_at(bench::shim::scheduler.block); }
void __syncwarp() { bench::shim::scheduler.wait_at(bench::shim::scheduler.warp().barrier); }
// NOLINTEND(bugprone-reserved-identifier)
