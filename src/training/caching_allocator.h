// PyTorch's CUDA caching allocator with its default settings, on sizes alone.
#pragma once

#include <array>
#include <cmath>
#include <vector>

namespace bench {

inline constexpr double kMebibyte = 1 << 20;

inline double rounded_up(double count, double unit) { return std::ceil(count / unit) * unit; }

struct MemoryEvent {
  enum class Kind : char { allocate, free, empty_cache } kind;
  bool once;  // it does not happen in later steps
  int buffer;
  double bytes;
};
using MemoryEvents = std::vector<MemoryEvent>;

class CachingAllocator {
 public:
  void play(const MemoryEvents& events);
  /// Gives back the segments that hold nothing.
  void empty_cache();
  /// A CUDA graph has a pool of its own, so from now on no earlier segment is used. Nothing in those may be
  /// freed any more.
  void begin_graph() { free_ = {}; }

  double reserved_bytes() const { return reserved_bytes_; }
  double peak_allocated_bytes() const { return peak_allocated_bytes_; }

 private:
  static constexpr int kNone = -1;

  struct Block {
    double bytes, offset;
    int segment;
    int before = kNone, after = kNone;  // in its segment
    bool small = false, free = false;
  };

  int allocate(double bytes);
  void release(int block);
  int add(const Block& block);
  void merge_with_next(int block);
  /// Where the block is or would be among the free ones.
  std::vector<int>::iterator place_of(const Block& block);

  std::vector<Block> blocks_;
  std::vector<int> unused_;               // of those
  std::array<std::vector<int>, 2> free_;  // large and small, each in the order in which they are tried
  std::vector<int> block_of_;             // each buffer
  int segments_ = 0;
  double reserved_bytes_ = 0, allocated_bytes_ = 0, peak_allocated_bytes_ = 0;
};

}  // namespace bench
