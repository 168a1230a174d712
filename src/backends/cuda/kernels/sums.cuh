// Sums along rows and down columns. They are taken in a fixed order, so a run repeats.
#pragma once

#include "packs.cuh"

namespace bench::gpu {

__device__ inline float* shared_floats() { return reinterpret_cast<float*>(shared_memory()); }

/// Combines each of the values over the threads that share threadIdx.y, which are whole warps, and gives them
/// all the results. It takes kCount floats a warp in `slot`, which is free again after the next barrier.
template <int kCount, class Combine>
__device__ inline void combine_along(float (&values)[kCount], int slot, Combine combine) {
  const int warps = blockDim.x / kWarp;
  float* scratch = shared_floats() + (slot * blockDim.y + threadIdx.y) * warps * kCount;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
#pragma unroll
    for (int apart = kWarp / 2; apart > 0; apart /= 2)
      values[i] = combine(values[i], __shfl_xor_sync(~0U, values[i], apart));
    if (threadIdx.x % kWarp == 0) scratch[i * warps + threadIdx.x / kWarp] = values[i];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = scratch[i * warps];
#pragma unroll 1
  for (int warp = 1; warp < warps; ++warp) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = combine(values[i], scratch[i * warps + warp]);
  }
}

template <int kCount>
__device__ inline void sum_along(float (&values)[kCount], int slot) {
  combine_along(values, slot, [](float a, float b) { return a + b; });
}

__device__ inline float sum_along(float value, int slot) {
  float values[1] = {value};
  sum_along(values, slot);
  return values[0];
}

/// A pack's first element, and its row.
struct At {
  Index element;
  unsigned row;
  __device__ operator Index() const { return element; }  // NOLINT(google-explicit-constructor)
};

/// A thread's part of a matrix: one pack of columns by x, and every so-manyth row by y. So what belongs to a
/// column stays in registers.
struct Columns {
  __device__ explicit Columns(Matrix matrix)
      : shape(matrix), first(thread_in_grid() * kPack), count(pack_count(matrix.columns - first)) {}

  template <class T = float>
  __device__ Pack<T> of(const void* row) const {
    return load<T>(row, first, count);
  }

  /// Calls fetch(at, count), and then use(at, fetched). Going `upwards` finds in the cache what the
  /// kernel before wrote last, and leaves there what the next reads first.
  template <int kAhead, class Fetch, class Use>
  __device__ void walk(bool upwards, Fetch fetch, Use use) const {
    const auto at = [&](unsigned taken) {
      const unsigned row = upwards ? shape.rows - 1 - taken : taken;
      return At{static_cast<Index>(row) * static_cast<unsigned>(shape.columns) + first, row};
    };
    fetch_and_use<kAhead, unsigned>(
        blockIdx.y * blockDim.y + threadIdx.y, count > 0 ? shape.rows : 0, gridDim.y * blockDim.y,
        [&](unsigned row, bool exists) { return fetch(at(row), exists ? count : 0); },
        [&](unsigned row, const auto& fetched) { use(at(row), fetched); });
  }

  /// Adds up the block's sums, as part `part` of `parts` in its row of partials. It takes a pack of floats a
  /// thread.
  __device__ void save(const Elements& sums, float* partials, int part, int parts) const {
    const int width = blockDim.x * kPack;
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
    __syncthreads();
    store<float>(shared_floats(), thread * kPack, kPack, sums);
    __syncthreads();
    for (int i = thread; i < width; i += blockDim.x * blockDim.y) {
      float total = 0;
      for (unsigned y = 0; y < blockDim.y; ++y) total += shared_floats()[y * width + i];
      const Index column = static_cast<Index>(blockIdx.x) * width + i;
      if (column < shape.columns) partials[(blockIdx.y * parts + part) * shape.columns + column] = total;
    }
  }

  Matrix shape;
  Index first;
  int count;
};

/// Adds up the partials' columns, one by x in each of their kParts parts, with the slices shared out by y.
/// True for the one thread that has a column's totals. It takes kParts floats a thread.
template <int kParts>
__device__ inline bool total_partials(const Partials& partials, float (&totals)[kParts]) {
  const Index width = partials.columns / kParts;
  const bool exists = thread_in_grid() < width;
  float sums[kParts] = {};
#pragma unroll 8
  for (int slice = threadIdx.y; slice < (exists ? partials.slices : 0); slice += blockDim.y) {
#pragma unroll
    for (int part = 0; part < kParts; ++part)
      sums[part] += partials.sums[slice * partials.columns + part * width + thread_in_grid()];
  }
  const auto place = [](int part, int y) {
    return shared_floats() + (part * blockDim.y + y) * blockDim.x + threadIdx.x;
  };
#pragma unroll
  for (int part = 0; part < kParts; ++part) *place(part, threadIdx.y) = sums[part];
  __syncthreads();
  if (!exists || threadIdx.y != 0) return false;
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    totals[part] = 0;
#pragma unroll 8
    for (unsigned y = 0; y < blockDim.y; ++y) totals[part] += *place(part, y);
  }
  return true;
}

template <class>
__global__ void __launch_bounds__(512) sum_partials(const SumPartials a) {
  float total[1];
  if (total_partials(a.partials, total)) a.totals[thread_in_grid()] = total[0];
}

template <class T>
__global__ void __launch_bounds__(256, 3) sum_columns(const SumColumns a) {
  const Columns columns(a.shape);
  Elements sums{};
  columns.walk<4>(
      /*upwards=*/true, [&](Index at, int count) { return load<T>(a.x, at, count); },
      [&](Index /*at*/, const Pack<T>& x) { for_pack([&](int i) { sums[i] += x[i]; }); });
  columns.save(sums, a.partials, 0, 1);
}

template <class T>
struct TwoPacks {
  Pack<T> x, other;
};

/// The rows of two matrices that registers have room for.
template <class T>
constexpr int kPairsAhead = sizeof(T) == 2 ? 2 : 1;

}  // namespace bench::gpu
