// Include this before any Highway header.
#pragma once

#include <algorithm>
#include <memory>
#include <new>

#include "arena.h"
#include "kernels.h"

// One target for each vector width, and the portable fallback. The others would only add compile time, and
// SVE's vectors cannot be kept in arrays.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_AVX3 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define BENCH_UNROLL _Pragma("GCC unroll 36")
// For a lambda that works on vectors.
#define BENCH_INLINE HWY_ATTR __attribute__((always_inline))

namespace bench::kernels {

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

struct Bf16 {
  uint16_t bits;
};
struct Half {
  uint16_t bits;
};

inline constexpr int64_t kLineFloats = 16;

/// A stride of an odd number of cache lines, so that a column's values do not compete for one cache set.
constexpr int64_t odd_lines(int64_t floats) { return round_up(floats, kLineFloats) | kLineFloats; }

/// Uninitialised values that start on a cache line.
template <class T = float>
class Buffer {
 public:
  explicit Buffer(int64_t count) : values_(static_cast<T*>(allocate(count * sizeof(T)))) {}
  Buffer(int64_t count, T value) : Buffer(count) { std::fill_n(get(), count, value); }

  T* get() const { return values_.get(); }
  T& operator[](int64_t index) const { return get()[index]; }

 private:
  static constexpr std::align_val_t kAlignment{kLineFloats * sizeof(float)};
  static void* allocate(size_t bytes) {
    void* memory = arena::take(bytes);
    return memory != nullptr ? memory : ::operator new(bytes, kAlignment);
  }
  struct Free {
    void operator()(T* values) const {
      if (!arena::give_back(values)) ::operator delete(values, kAlignment);
    }
  };
  std::unique_ptr<T, Free> values_;
};

struct Share {
  int64_t part, begin, end;
};

inline int64_t parts_for(const Pool& pool, int64_t count) { return std::min(pool.threads, count); }

/// Gives each of parts_for(count) threads a fixed share of [0, count), so that sums always come out the same.
template <class Task>
void share_out(const Pool& pool, int64_t count, const Task& task) {
  const int64_t parts = parts_for(pool, count);
  if (parts == 1) {
    task(Share{0, 0, count});
  } else if (parts > 1) {
    pool.run(parts,
             [&](int64_t part) { task(Share{part, count * part / parts, count * (part + 1) / parts}); });
  }
}

template <class Task>
void for_each(const Pool& pool, int64_t count, const Task& task) {
  share_out(pool, count, [&](const Share& share) {
    for (int64_t index = share.begin; index < share.end; ++index) task(index);
  });
}

/// Fewer threads for little work: waking one costs more than it saves below `least_each`.
inline Pool sized_for(const Pool& pool, int64_t work, int64_t least_each) {
  return {std::clamp<int64_t>(work / least_each, 1, pool.threads), pool.run};
}

/// That, for a pass that does little to each of its values.
inline Pool sized_for_pass(const Pool& pool, int64_t values) { return sized_for(pool, values, 16'384); }

/// sums += row.
void add_row(int64_t count, const float* row, float* sums);

/// The sum of a row of `width` values from each thread, always in the same order.
template <class T = float>
class PartialSums {
 public:
  PartialSums(int64_t parts, int64_t width)
      : parts_(parts), width_(width), stride_(round_up(width, kLineFloats)), values_(parts * stride_, T{0}) {}

  T* of(int64_t part) const { return values_.get() + part * stride_; }
  /// Call it once.
  T* total() const {
    for (int64_t part = 1; part < parts_; ++part)
      std::transform(of(0), of(0) + width_, of(part), of(0), std::plus<>());
    return of(0);
  }

 private:
  int64_t parts_, width_, stride_;
  Buffer<T> values_;
};

/// A large array of which each part writes a whole version. The first is in the array's own place.
class SummedParts {
 public:
  SummedParts(int64_t parts, int64_t count, float* total)
      : parts_(parts),
        count_(count),
        stride_(round_up(count, kLineFloats)),
        total_(total),
        others_((parts - 1) * stride_) {}

  float* of(int64_t part) const { return part == 0 ? total_ : others_.get() + (part - 1) * stride_; }
  void sum(const Pool& pool) const {
    if (parts_ == 1) return;
    share_out(sized_for_pass(pool, parts_ * count_), count_, [&](const Share& share) {
      for (int64_t part = 1; part < parts_; ++part)
        add_row(share.end - share.begin, of(part) + share.begin, total_ + share.begin);
    });
  }

 private:
  int64_t parts_, count_, stride_;
  float* total_;
  Buffer<> others_;
};

}  // namespace bench::kernels
