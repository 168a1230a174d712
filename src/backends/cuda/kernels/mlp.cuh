// A narrow MLP in one kernel, after Müller et al. (2021). A block takes some samples through all layers and
// back in shared memory. Each warp has 16 of them, and only the weights' gradients need the whole block.
// Every layer is padded with zeros to kWidth x kWidth.
#pragma once

#include "sums.cuh"
#include "tiles.cuh"

namespace bench::gpu {

/// The columns of the tiles into which a layer's gradient is cut.
__device__ constexpr int gradient_columns(int width) { return width < 32 ? width : 32; }

template <class T, int kWidth>
class MlpBlock {
 public:
  __device__ explicit MlpBlock(const Mlp& arguments) : a_(arguments) {}

  __device__ void run() {
    if (a_.holds_weights) stage_weights(0, layers());
    float squared_error = 0;
    const Index stride = static_cast<Index>(gridDim.x) * rows();
    for (Index top = static_cast<Index>(blockIdx.x) * rows(); top < a_.rows; top += stride) {
      first_row_ = top + warp() * kWarpRows;
      if (a_.targets != nullptr) prefetch_rows(a_.targets, first_row_, outputs());
      prefetch_rows(a_.x, first_row_ + stride, inputs());
      read_rows<float>(a_.x, inputs(), [&](int own, Index /*at*/, int /*count*/, const Pack<float>& x) {
        store<T>(own_rows(0), own, kPack, x);
      });
      forward();
      squared_error += meet_outputs();
      if (trains()) backward(/*adds=*/top >= stride);
      __syncthreads();
    }
    if (!trains()) return;
    squared_error = sum_along(squared_error, 0);
    if (threadIdx.x < 4) partials(layers())[threadIdx.x] = squared_error;
  }

 private:
  static constexpr int kPitch = kWidth + 16 / sizeof(T);  // so that eight rows fall in different banks
  static constexpr int kRowPacks = kWidth / kPack;
  using Rows = Tile<kWidth / 8>;

  __device__ int layers() const { return a_.shape.layers; }
  __device__ int inputs() const { return a_.shape.widths[0]; }
  __device__ int outputs() const { return a_.shape.widths[layers()]; }
  __device__ bool trains() const { return a_.work != MlpWork::infer; }
  __device__ static int warp() { return threadIdx.x / kWarp; }
  __device__ static int lane() { return threadIdx.x % kWarp; }
  __device__ static int rows() { return blockDim.x / kWarp * kWarpRows; }

  // Shared memory has the weights; then each layer's inputs and the outputs, which their gradients replace.
  // Inference has one buffer for all.
  __device__ T* weights(int layer) const {
    return reinterpret_cast<T*>(shared_memory()) + (a_.holds_weights ? layer : 0) * kWidth * kPitch;
  }
  __device__ T* buffer(int index) const {
    return weights(layers() - 1) + (kWidth + (trains() ? index : 0) * rows()) * kPitch;
  }
  __device__ T* own_rows(int index) const { return buffer(index) + warp() * kWarpRows * kPitch; }
  __device__ float* partials(int layer) const {
    return a_.partials + static_cast<Index>(blockIdx.x) * (layers() * kWidth * kWidth + 4) +
           layer * kWidth * kWidth;
  }

  __device__ void stage_weights(int first, int end) const {
    constexpr int kPacks = kWidth * kRowPacks;
    fetch_and_use<4, int>(
        first * kPacks + threadIdx.x, end * kPacks, blockDim.x,
        [&](int pack, bool exists) {
          const int layer = exists ? pack / kPacks : 0;
          const int row = pack % kPacks / kRowPacks;
          const int column = pack % kRowPacks * kPack;
          const int width = a_.shape.widths[layer];
          return load<float>(a_.weights[layer], row * width + column,
                             exists && row < a_.shape.widths[layer + 1] ? pack_count(width - column) : 0);
        },
        [&](int pack, const Pack<float>& values) {
          store<T>(weights(pack / kPacks), pack % kPacks / kRowPacks * kPitch + pack % kRowPacks * kPack,
                   kPack, values);
        });
    __syncthreads();
  }

  __device__ const T* ready_weights(int layer) const {
    if (!a_.holds_weights) {
      __syncthreads();
      stage_weights(layer, layer + 1);
    }
    return weights(layer);
  }

  __device__ void prefetch_rows(const float* matrix, Index first, int width) const {
    for (int i = lane() * 32; i < kWarpRows * width; i += kWarp * 32) {
      if (first * width + i < a_.rows * width) prefetch(matrix + first * width + i);
    }
  }

  /// Calls use(element in the warp's rows, element in the matrix, count, values) for this lane's packs. A
  /// null matrix reads as zeros.
  template <class Type, class Use>
  __device__ void read_rows(const void* matrix, int width, Use use) const {
    const auto at = [&](int pack) {
      return (first_row_ + pack / kRowPacks) * width + pack % kRowPacks * kPack;
    };
    const auto count = [&](int pack) {
      return first_row_ + pack / kRowPacks < a_.rows ? pack_count(width - pack % kRowPacks * kPack) : 0;
    };
    fetch_and_use<(kWidth < 64 ? kWidth / 16 : 4), int>(
        lane(), kWarpRows * kRowPacks, kWarp,
        [&](int pack, bool /*exists*/) {
          return matrix != nullptr ? load<Type>(matrix, at(pack), count(pack)) : Pack<Type>{};
        },
        [&](int pack, const Pack<Type>& values) {
          use(pack / kRowPacks * kPitch + pack % kRowPacks * kPack, at(pack), count(pack), values);
        });
    __syncwarp();
  }

  __device__ void forward() const {
    for (int layer = 0; layer < layers(); ++layer) {
      Rows y{};
      y.template add_product<kPitch, false, false>(own_rows(layer), ready_weights(layer), kWidth);
      const auto apply = [&](auto function) {
        y.for_pairs([&](int /*row*/, int /*column*/, float& first, float& second) {
          first = function(first), second = function(second);
        });
      };
      const MlpActivation activation = layer + 1 < layers() ? a_.activation : MlpActivation::linear;
      if (activation == MlpActivation::relu) apply([](float x) { return x < 0 ? 0 : x; });
      if (activation == MlpActivation::sigmoid) apply([](float x) { return sigmoid(x); });
      if (activation == MlpActivation::tanh) apply([](float x) { return tanhf(x); });
      y.template save<kPitch>(own_rows(layer + 1));
    }
  }

  /// Writes the outputs, and puts their gradient in their place. The errors are not scaled down by the batch
  /// until they are float32, so fp16 needs no loss scale for them.
  __device__ float meet_outputs() const {
    T* own = own_rows(layers());
    float squared_error = 0;
    if (a_.work == MlpWork::backward) {
      read_rows<T>(a_.dy, outputs(), [&](int place, Index /*at*/, int /*count*/, const Pack<T>& dy) {
        store<T>(own, place, kPack, dy);
      });
      return 0;
    }
    read_rows<float>(a_.targets, outputs(), [&](int place, Index at, int count, const Pack<float>& targets) {
      const Pack<T> y = load<T>(own, place, kPack);
      store<T>(a_.y, at, count, y);
      if (!trains()) return;
      const Elements errors = elements_of([&](int i) { return i < count ? y[i] - targets[i] : 0; });
      for_pack([&](int i) { squared_error += errors[i] * errors[i]; });
      store<T>(own, place, kPack, errors);
    });
    return squared_error;
  }

  __device__ void backward(bool adds) const {
    for (int layer = layers() - 1; layer >= 0; --layer) {
      add_weight_gradient(layer, buffer(layer + 1), adds);
      if (layer == 0 && a_.dx == nullptr) return;
      Rows dx{};
      dx.template add_product<kPitch, false, true>(own_rows(layer + 1), ready_weights(layer), kWidth);
      const auto apply = [&](auto through) {
        dx.for_pairs([&](int row, int column, float& first, float& second) {
          const float2 y = load_pair(own_rows(layer) + row * kPitch + column);
          first = through(first, y.x), second = through(second, y.y);
        });
      };
      const MlpActivation activation = layer > 0 ? a_.activation : MlpActivation::linear;
      if (activation == MlpActivation::relu) apply([](float dy, float y) { return y <= 0 ? 0 : dy; });
      if (activation == MlpActivation::sigmoid) apply([](float dy, float y) { return dy * y * (1 - y); });
      if (activation == MlpActivation::tanh) apply([](float dy, float y) { return dy * (1 - y * y); });
      __syncthreads();  // other warps read these inputs for the weights' gradient
      dx.template save<kPitch>(own_rows(layer));
    }
    read_rows<float>(nullptr, inputs(), [&](int place, Index at, int count, const Pack<float>& /*zeros*/) {
      const Pack<T> dx = load<T>(own_rows(0), place, kPack);
      store<float>(a_.dx, at, count, elements_of([&](int i) { return a_.dx_scale * dx[i]; }));
    });
  }

  /// The block's partials are in the order of the tiles' registers, so that they move 16 bytes a lane.
  __device__ void add_weight_gradient(int layer, const T* arriving, bool adds) const {
    constexpr int kColumns = gradient_columns(kWidth);
    constexpr int kAcross = kWidth / kColumns;
    __syncthreads();
    for (int tile = warp(); tile < kWidth / 16 * kAcross; tile += blockDim.x / kWarp) {
      auto* saved = reinterpret_cast<float4*>(partials(layer) + tile * 16 * kColumns) + lane();
      float4 before[kColumns / 8];
#pragma unroll
      for (int n = 0; n < kColumns / 8; ++n) before[n] = adds ? saved[n * kWarp] : float4{};
      Tile<kColumns / 8> gradient{};
      gradient.template add_product<kPitch, true, true>(arriving + tile / kAcross * 16,
                                                        buffer(layer) + tile % kAcross * kColumns, rows());
#pragma unroll
      for (int n = 0; n < kColumns / 8; ++n) {
        const float (&sums)[4] = gradient.sums[n];
        saved[n * kWarp] = {before[n].x + sums[0], before[n].y + sums[1], before[n].z + sums[2],
                            before[n].w + sums[3]};
      }
    }
  }

  const Mlp& a_;
  Index first_row_ = 0;  // of this warp
};

template <class T, int kWidth>
__global__ void __launch_bounds__(256, 1) mlp(const Mlp a) {
  MlpBlock<T, kWidth>(a).run();
}

/// Adds up the blocks' partials, and puts each where its weight is.
template <class>
__global__ void __launch_bounds__(512) mlp_totals(const MlpTotals a) {
  float total = 0;
  if (!total_partials(a.partials, total)) return;
  const int square = a.padded_width * a.padded_width;
  const int layer = static_cast<int>(thread_in_grid()) / square;
  const int element = static_cast<int>(thread_in_grid()) % square;
  if (layer == a.shape.layers) {
    if (element == 0) *a.loss = a.loss_scale * total;
    return;
  }
  const int columns = gradient_columns(a.padded_width);
  const int across = a.padded_width / columns;
  const int tile = element / (16 * columns);
  const int fragment = element % (16 * columns) / 128;
  const int lane = element / 4 % kWarp;
  const int row = tile / across * 16 + lane / 4 + element / 2 % 2 * 8;
  const int column = tile % across * columns + fragment * 8 + lane % 4 * 2 + element % 2;
  int first = 0;
  for (int i = 0; i < layer; ++i) first += a.shape.widths[i] * a.shape.widths[i + 1];
  if (row < a.shape.widths[layer + 1] && column < a.shape.widths[layer])
    a.gradients[first + row * a.shape.widths[layer] + column] = a.gradient_scale * total;
}

}  // namespace bench::gpu
