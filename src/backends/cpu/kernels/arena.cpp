#include "arena.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "support.h"

namespace bench::kernels::arena {
namespace {

constexpr int64_t kLeastBytes = 32 << 10;
constexpr int64_t kHugePage = 2 << 20;

/// One range of addresses, which is made writable from its start as it fills. An array takes the smallest
/// hole that it fits, and holes that touch are joined.
class Arena {
 public:
  Arena(char* start, int64_t bytes) : start_(start), bytes_(bytes) {}

  bool holds(const void* memory) const {
    return !std::less<>()(memory, start_) && std::less<>()(memory, start_ + bytes_);
  }

  void* take(size_t wanted) {
    if (wanted > static_cast<size_t>(bytes_)) return nullptr;
    // With an odd number of lines, arrays that are read side by side fall in different cache sets.
    const int64_t bytes = 4 * odd_lines(ceil_div(static_cast<int64_t>(wanted), 4));
    const std::scoped_lock lock(mutex_);
    int64_t place = top_;
    if (const auto found = by_size_.lower_bound({bytes, 0}); found != by_size_.end()) {
      const int64_t size = found->first;
      place = found->second;
      remove_hole(holes_.find(place));
      if (size > bytes) add_hole(place + bytes, size - bytes);
    } else if (!raise_top(top_ + bytes)) {
      return nullptr;
    }
    taken_[place] = bytes;
    return start_ + place;
  }

  void give_back(const void* memory) {
    const std::scoped_lock lock(mutex_);
    int64_t begin = static_cast<const char*>(memory) - start_;
    int64_t end = begin + taken_.extract(begin).mapped();
    if (const auto next = holes_.find(end); next != holes_.end()) end += remove_hole(next);
    if (auto before = holes_.lower_bound(begin); before != holes_.begin()) {
      --before;
      if (before->first + before->second == begin) begin -= remove_hole(before);
    }
    if (end == top_) {
      top_ = begin;
    } else {
      add_hole(begin, end - begin);
    }
  }

 private:
  using Ranges = std::map<int64_t, int64_t>;  // bytes by place

  bool raise_top(int64_t top) {
    const int64_t end = round_up(top, kHugePage);
    if (end > bytes_ ||
        (end > writable_ && mprotect(start_ + writable_, end - writable_, PROT_READ | PROT_WRITE) != 0))
      return false;
    writable_ = std::max(writable_, end);
    top_ = top;
    return true;
  }

  void add_hole(int64_t place, int64_t bytes) {
    try {
      holes_[place] = bytes;
      by_size_.emplace(bytes, place);
    } catch (const std::bad_alloc&) {
      return;  // the hole goes unused, since a tensor's destructor may not throw
    }
  }
  int64_t remove_hole(Ranges::iterator hole) {
    const int64_t bytes = hole->second;
    by_size_.erase({bytes, hole->first});
    holes_.erase(hole);
    return bytes;
  }

  char* const start_;
  const int64_t bytes_;
  std::mutex mutex_;
  int64_t top_ = 0, writable_ = 0;
  Ranges taken_, holes_;
  std::set<std::pair<int64_t, int64_t>> by_size_;  // the holes
};

/// Small arrays come by the thousand, and malloc is slow to align them. They are rounded up to a power of
/// two, and each such size has a list of free blocks, cut from slabs at the start of the arena.
class SmallBlocks {
 public:
  static constexpr int64_t kSlabs = 512;

  explicit SmallBlocks(char* start) : start_(start) {}

  bool holds(const void* memory) const {
    return !std::less<>()(memory, start_) && std::less<>()(memory, start_ + kSlabs * kLeastBytes);
  }

  void* take(size_t bytes) {
    const int power = std::bit_width(std::max<size_t>(bytes, 4 * kLineFloats) - 1);
    const std::scoped_lock lock(mutex_);
    if (free_[power] == nullptr && slabs_ < kSlabs) {
      for (int64_t at = 0; at < kLeastBytes; at += int64_t{1} << power)
        push(start_ + slabs_ * kLeastBytes + at, power);
      powers_[slabs_++] = power;
    }
    return free_[power] == nullptr ? nullptr
                                   : std::exchange(free_[power], *static_cast<void**>(free_[power]));
  }

  void give_back(void* memory) {
    const std::scoped_lock lock(mutex_);
    push(memory, powers_[(static_cast<char*>(memory) - start_) / kLeastBytes]);
  }

 private:
  void push(void* block, int power) { *static_cast<void**>(block) = std::exchange(free_[power], block); }

  char* const start_;
  std::mutex mutex_;
  int64_t slabs_ = 0;
  std::array<int, kSlabs> powers_{};
  std::array<void*, std::bit_width<size_t>(kLeastBytes)> free_{};
};

SmallBlocks* small;
std::atomic<Arena*> opened;  // never freed, since arrays are given back until the process has ended

Arena* reserve() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) return nullptr;
  const int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  size_t room = bytes + kHugePage;
  void* start = mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  madvise(start, room, MADV_HUGEPAGE);  // a product's rows lie on more small pages than the TLB holds
  auto* arena = new Arena(static_cast<char*>(std::align(kHugePage, bytes, start, room)), bytes);
  void* slabs = arena->take(SmallBlocks::kSlabs * kLeastBytes);
  small = slabs != nullptr ? new SmallBlocks(static_cast<char*>(slabs)) : nullptr;
  return small != nullptr ? arena : nullptr;
}

}  // namespace

bool open() {
  static const bool is_open = (opened = reserve()) != nullptr;
  return is_open;
}

void* take(size_t bytes) {
  Arena* arena = opened;
  if (arena == nullptr || bytes == 0) return nullptr;
  return bytes >= kLeastBytes ? arena->take(bytes) : small->take(bytes);
}

bool give_back(void* memory) {
  Arena* arena = opened;
  if (arena == nullptr || !arena->holds(memory)) return false;
  small->holds(memory) ? small->give_back(memory) : arena->give_back(memory);
  return true;
}

}  // namespace bench::kernels::arena
