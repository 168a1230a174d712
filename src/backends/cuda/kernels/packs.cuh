// Moving values eight at a time. Arithmetic is always in float32.
#pragma once

#include "types.cuh"
#ifdef __CUDACC__
#include "instructions.cuh"
#endif

namespace bench::gpu {

template <class T>
__device__ inline T narrow(float value) {
  if constexpr (kSame<T, float>) {
    return value;
  } else {
    return {static_cast<unsigned short>(round_pair(T(), value, 0))};
  }
}

template <class T>
__device__ inline float rounded(float value) {
  return widen(narrow<T>(value));
}

struct Elements {
  float at[kPack];
  __device__ float& operator[](int i) { return at[i]; }
  __device__ float operator[](int i) const { return at[i]; }
};

/// Values as memory has them. Nothing waits for a load until one of them is read.
template <class T>
struct Pack {
  static constexpr int kWords = kPack * sizeof(T) / 4;
  unsigned words[kWords];

  __device__ float operator[](int i) const {
    if constexpr (kSame<T, float>) {
      return __uint_as_float(words[i]);
    } else {
      return widen(T{static_cast<unsigned short>(words[i / 2] >> 16 * (i % 2))});
    }
  }
};

template <class Function>
__device__ inline void for_pack(Function function) {
#pragma unroll
  for (int i = 0; i < kPack; ++i) function(i);
}

template <class Function>
__device__ inline Elements elements_of(Function function) {
  Elements values;
  for_pack([&](int i) { values[i] = function(i); });
  return values;
}

/// How many of a pack's values exist, if it starts this far from the end.
__device__ inline int pack_count(Index left) {
  return left < 0 ? 0 : left < kPack ? static_cast<int>(left) : kPack;
}

__device__ inline bool is_whole(const void* address, int count) {
  return count == kPack && reinterpret_cast<unsigned long long>(address) % 16 == 0;
}

/// `count` values from element `at` on, and zeros after them.
template <class T>
__device__ inline Pack<T> load(const void* array, Index at, int count) {
  const T* from = static_cast<const T*>(array) + at;
  Pack<T> pack{};
  if (is_whole(from, count)) {
#pragma unroll
    for (int i = 0; i < Pack<T>::kWords; i += 4) {
      const uint4 four = reinterpret_cast<const uint4*>(from)[i / 4];
      pack.words[i] = four.x, pack.words[i + 1] = four.y, pack.words[i + 2] = four.z,
      pack.words[i + 3] = four.w;
    }
  } else if (count > 0) {
    for_pack([&](int i) {
      if constexpr (kSame<T, float>) {
        if (i < count) pack.words[i] = __float_as_uint(from[i]);
      } else {
        if (i < count) pack.words[i / 2] |= static_cast<unsigned>(from[i].bits) << 16 * (i % 2);
      }
    });
  }
  return pack;
}

/// The first `count` of Elements or of a Pack. What is kStreamed is the first to leave the cache.
template <class T, bool kStreamed = false, class Source>
__device__ inline void store(void* array, Index at, int count, const Source& values) {
  T* to = static_cast<T*>(array) + at;
  if (is_whole(to, count)) {
    const auto word = [&](int i) {
      if constexpr (kSame<T, float>) {
        return __float_as_uint(values[i]);
      } else {
        return round_pair(T(), values[2 * i], values[2 * i + 1]);
      }
    };
#pragma unroll
    for (int i = 0; i < Pack<T>::kWords; i += 4) {
      const uint4 four = {word(i), word(i + 1), word(i + 2), word(i + 3)};
      if constexpr (kStreamed) {
        __stcs(reinterpret_cast<uint4*>(to) + i / 4, four);
      } else {
        reinterpret_cast<uint4*>(to)[i / 4] = four;
      }
    }
  } else {
    for_pack([&](int i) {
      if (i < count) to[i] = narrow<T>(values[i]);
    });
  }
}

/// Zeros if the array is null.
template <class T>
__device__ inline Pack<T> load_if_given(const void* array, Index at, int count) {
  return array != nullptr ? load<T>(array, at, count) : Pack<T>{};
}

/// For each index from `first` by `stride`, gives `use` what `fetch` loads. Memory is busy only while many
/// loads are under way, so `kAhead` are fetched before any is used. `fetch` is told whether its index exists.
template <int kAhead, class Number, class Fetch, class Use>
__device__ inline void fetch_and_use(Number first, Number end, Number stride, Fetch fetch, Use use) {
#pragma unroll 1
  for (Number at = first; at < end; at += kAhead * stride) {
    decltype(fetch(at, true)) fetched[kAhead];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) fetched[i] = fetch(at + i * stride, at + i * stride < end);
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      if (at + i * stride < end) use(at + i * stride, fetched[i]);
    }
  }
}

__device__ inline Index thread_in_grid() { return static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x; }

__device__ inline float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }

}  // namespace bench::gpu
