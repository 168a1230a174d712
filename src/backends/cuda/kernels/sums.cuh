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

__device__ inline float sum_of(const Elements& values) {
  float sum = 0;
  for_pack([&](int i) { sum += values[i]; });
  return sum;
}

/// How many blocks of each group have saved their partials. Each count ends at zero again. A kernel's
/// launches share them, and so must not overlap: bench computes on one stream.
static __device__ unsigned arrivals[2 * kMostSummingBlocks];

/// True in the last of `count` blocks to call it, which can then read with __ldcg what the others wrote.
__device__ inline bool arrives_last(int counter, unsigned count) {
  __threadfence();
  __syncthreads();
  if (count == 1) return true;
  if (threadIdx.x == 0 && threadIdx.y == 0) {
    *shared_floats() = atomicInc(arrivals + counter, count - 1) == count - 1 ? 1 : 0;
    __threadfence();
  }
  __syncthreads();
  return *shared_floats() != 0;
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

  /// Adds up all threads' sums, and calls use(column, totals) once for each column. The last block of each
  /// group of slices adds up the group, and the last of those the groups, so the order is always the same. It
  /// takes a pack of floats a thread.
  template <int kParts, class Use>
  __device__ void total(const Elements (&sums)[kParts], float* partials, Use use) const {
#pragma unroll
    for (int part = 0; part < kParts; ++part) save(sums[part], partials, part, kParts);
    // One block does this while the GPU waits, so it has many wide loads under way.
    const auto add_up = [&](unsigned top, unsigned slices, unsigned stride, auto finish) {
      struct Fetched {
        float4 parts[kParts];
      };
      for_own_columns<4>([&](int /*i*/, Index column) {
        float totals[4][kParts] = {};
        fetch_and_use<9 / kParts, unsigned>(
            0, slices, 1,
            [&](unsigned slice, bool exists) {
              Fetched in{};
#pragma unroll
              for (int part = 0; part < kParts; ++part) {
                const float* from = partials + place(top + slice * stride, part, kParts) + column;
                if (exists) in.parts[part] = __ldcg(reinterpret_cast<const float4*>(from));
              }
              return in;
            },
            [&](unsigned /*slice*/, const Fetched& in) {
#pragma unroll
              for (int part = 0; part < kParts; ++part) {
                totals[0][part] += in.parts[part].x, totals[1][part] += in.parts[part].y;
                totals[2][part] += in.parts[part].z, totals[3][part] += in.parts[part].w;
              }
            });
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if (column + i < shape.columns) finish(column + i, totals[i]);
        }
      });
    };
    const unsigned group = 1 + static_cast<unsigned>(sqrtf(static_cast<float>(gridDim.y)));
    const unsigned top = blockIdx.y / group * group;
    const unsigned members = gridDim.y - top < group ? gridDim.y - top : group;
    if (!arrives_last(top * gridDim.x + blockIdx.x, members)) return;
    add_up(top, members, 1, [&](Index column, const float (&totals)[kParts]) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) partials[place(top, part, kParts) + column] = totals[part];
    });
    const unsigned groups = (gridDim.y + group - 1) / group;
    if (arrives_last(kMostSummingBlocks + blockIdx.x, groups)) add_up(0, groups, group, use);
  }

  template <int kParts>
  __device__ void total(const Elements (&sums)[kParts], const ColumnSums& to) const {
    if (to.partials == nullptr) return;
    total(sums, to.partials, [&](Index column, const float (&totals)[kParts]) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        if (to.totals[part] != nullptr)
          to.totals[part][column] = totals[part] + (to.adds[part] ? to.totals[part][column] : 0);
      }
    });
  }

  Matrix shape;
  Index first;
  int count;

 private:
  __device__ Index place(unsigned slice, int part, int parts) const {
    return (slice * parts + part) * ((shape.columns + kPack - 1) / kPack * kPack);
  }

  /// Shares the block's columns out among all its threads, kCount at a time.
  template <int kCount, class Use>
  __device__ void for_own_columns(Use use) const {
    const int width = blockDim.x * kPack;
#pragma unroll 1
    for (int i = (threadIdx.y * blockDim.x + threadIdx.x) * kCount; i < width;
         i += blockDim.x * blockDim.y * kCount) {
      const Index column = static_cast<Index>(blockIdx.x) * width + i;
      if (column < shape.columns) use(i, column);
    }
  }

  /// Adds up the block's sums, as part `part` of `parts` in its row of partials.
  __device__ void save(const Elements& sums, float* partials, int part, int parts) const {
    __syncthreads();
    store<float>(shared_floats(), (threadIdx.y * blockDim.x + threadIdx.x) * kPack, kPack, sums);
    __syncthreads();
    for_own_columns<1>([&](int i, Index column) {
      float total = 0;
      for (unsigned y = 0; y < blockDim.y; ++y) total += shared_floats()[y * blockDim.x * kPack + i];
      partials[place(blockIdx.y, part, parts) + column] = total;
    });
  }
};

/// Adds up the partials' columns, one by x, with the slices shared out by y. True for the one thread that has
/// a column's total. It takes a float a thread.
__device__ inline bool total_partials(const Partials& partials, float& total) {
  const bool exists = thread_in_grid() < partials.columns;
  float sum = 0;
  fetch_and_use<8, int>(
      threadIdx.y, exists ? partials.slices : 0, blockDim.y,
      [&](int slice, bool is) { return is ? partials.sums[slice * partials.columns + thread_in_grid()] : 0; },
      [&](int /*slice*/, float value) { sum += value; });
  shared_floats()[threadIdx.y * blockDim.x + threadIdx.x] = sum;
  __syncthreads();
  if (!exists || threadIdx.y != 0) return false;
  total = 0;
#pragma unroll 8
  for (unsigned y = 0; y < blockDim.y; ++y) total += shared_floats()[y * blockDim.x + threadIdx.x];
  return true;
}

template <class>
__global__ void __launch_bounds__(512) sum_partials(const SumPartials a) {
  if (float total = 0; total_partials(a.partials, total)) a.totals[thread_in_grid()] = total;
}

template <class T>
__global__ void __launch_bounds__(256, 3) sum_columns(const SumColumns a) {
  const Columns columns(a.shape);
  Elements sums[1] = {};
  columns.walk<4>(
      /*upwards=*/true, [&](Index at, int count) { return load<T>(a.x, at, count); },
      [&](Index /*at*/, const Pack<T>& x) { for_pack([&](int i) { sums[0][i] += x[i]; }); });
  columns.total(sums, a.sums);
}

template <class T>
struct TwoPacks {
  Pack<T> x, other;
};

/// The rows of two matrices that registers have room for.
template <class T>
constexpr int kPairsAhead = sizeof(T) == 2 ? 2 : 1;

}  // namespace bench::gpu
