// PyTorch's CUDA caching allocator with its default settings, on sizes alone.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

namespace bench {

inline double rounded_up(double count, double unit) { return std::ceil(count / unit) * unit; }

struct MemoryEvent {
  enum class Kind : char { allocate, free, empty_cache } kind;
  bool once;  // it does not happen in later steps
  int buffer;
  int64_t bytes;
};
using MemoryEvents = std::vector<MemoryEvent>;

class CachingAllocator {
 public:
  /// The most for one tensor. No GPU holds it, and sums of such cannot overflow.
  static constexpr int64_t kMostBytes = (int64_t{1} << 44) - 512;

  void play(const MemoryEvents& events);
  /// Gives back the segments that hold nothing.
  void empty_cache();
  /// A CUDA graph has pools of its own, so from now on no earlier segment is used. Nothing in those may be
  /// freed any more.
  void begin_graph() { free_ = {}; }

  int64_t reserved_bytes() const { return reserved_bytes_; }
  /// The most in segments that had a tensor in them. It gives back the others before it runs out of memory.
  int64_t peak_held_bytes() const { return peak_held_bytes_; }

 private:
  static constexpr int kNone = -1;

  struct Block {
    int64_t bytes, address;
    bool small;                         // which pool it is in
    int before = kNone, after = kNone;  // in its segment
    bool free = false;
  };

  int allocate(int64_t bytes);
  void release(int block);
  int add(const Block& block);
  void set_free(int block, bool free);
  void merge_with_next(int block);

  std::vector<Block> blocks_;
  std::vector<int> unused_;    // of those
  std::vector<int> block_of_;  // each buffer
  /// By pool, and for speed by the bits in their size. In each list the best fit comes last.
  std::array<std::array<std::vector<int>, 46>, 2> free_;
  int64_t lowest_address_ = 0;  // the driver puts each segment below the last
  int64_t reserved_bytes_ = 0, empty_bytes_ = 0, peak_held_bytes_ = 0;
};

}  // namespace bench
