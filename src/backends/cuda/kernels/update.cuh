// The optimizer. One pass over the gradients finds their norm, which also shows an overflow. A second
// unscales and clips them, takes AdamW's or SGD's step, and writes the weights' 16-bit casts.
#pragma once

#include "sums.cuh"

namespace bench::gpu {

__device__ inline int tensor_of_block(const Update& a) {
  int low = 0;
#pragma unroll
  for (int step = 32; step > 0; step /= 2) {
    if (low + step < a.count && a.tensors[low + step].first_block <= static_cast<int>(blockIdx.x))
      low += step;
  }
  return low;
}

__device__ inline bool has_narrow_gradient(const Update& a) {
  return (a.narrow_gradients >> tensor_of_block(a) & 1) != 0;
}

template <class T>
__device__ inline void square_gradient(const Update& a) {
  const Updated& tensor = a.tensors[tensor_of_block(a)];
  constexpr Index kStride = kUpdateThreads * kPack;
  const Index first = (blockIdx.x - tensor.first_block) * kStride * kSquaredPacks + threadIdx.x * kPack;
  const float factor = a.loss_scale != nullptr ? 1 / *a.loss_scale : 1;
  float sum = 0;
  fetch_and_use<kSquaredPacks>(
      first, first + kSquaredPacks * kStride, kStride,
      [&](Index at, bool /*exists*/) { return load<T>(tensor.gradient, at, pack_count(tensor.count - at)); },
      [&](Index /*at*/, const Pack<T>& gradient) {
        for_pack([&](int i) { sum += (factor * gradient[i]) * (factor * gradient[i]); });
      });
  sum = sum_along(sum, 0);
  if (threadIdx.x == 0) a.squares[blockIdx.x] = sum;
}

/// Gradients are in float32, or else in T.
template <class T>
__global__ void __launch_bounds__(kUpdateThreads) gradient_squares(const Update a) {
  has_narrow_gradient(a) ? square_gradient<T>(a) : square_gradient<float>(a);
}

/// One block.
template <class>
__global__ void __launch_bounds__(1024) plan_update(const PlanUpdate a) {
  float sum = 0;
  fetch_and_use<8, int>(
      threadIdx.x, a.count, blockDim.x, [&](int i, bool exists) { return exists ? a.squares[i] : 0; },
      [&](int /*i*/, float square) { sum += square; });
  sum = sum_along(sum, 0);
  if (threadIdx.x != 0) return;
  const bool overflowed = a.loss_scale != nullptr && !(sum < 3e38F);
  const float excess = a.clip > 0 ? (sqrtf(sum) + 1e-6F) / a.clip : 1;
  const float divisor = (excess < 1 ? 1 : excess) * (a.loss_scale != nullptr ? *a.loss_scale : 1);
  const float step = a.step != nullptr && !overflowed ? ++*a.step : 1;
  *a.plan = {overflowed ? 1.0F : 0.0F, 1 / divisor, -1 / expm1f(step * a.log_beta1),
             1 / sqrtf(-expm1f(step * a.log_beta2))};
}

template <class Stored, class Gradient, class Cast>
__device__ inline void update_pack(const Update& a) {
  const Updated& tensor = a.tensors[tensor_of_block(a)];
  const Index at = (thread_in_grid() - static_cast<Index>(tensor.first_block) * kUpdateThreads) * kPack;
  const int count = pack_count(tensor.count - at);
  const auto fetch = [&](const void* array) { return load_if_given<Stored>(array, at, count); };
  const Pack<Stored> old = fetch(tensor.weight);
  const Pack<Gradient> scaled = load<Gradient>(tensor.gradient, at, count);
  const Pack<Stored> old_first = fetch(tensor.first_moment);
  const Pack<Stored> old_second = fetch(tensor.second_moment);
  const UpdatePlan plan = a.plan != nullptr ? *a.plan : UpdatePlan{0, 1, 1, 1};
  const float lr = *tensor.lr;
  if (plan.overflowed != 0) return;

  const Elements gradient = elements_of([&](int i) { return plan.gradient_factor * scaled[i]; });
  Elements first;
  Elements weight;
  if (tensor.second_moment != nullptr) {
    first = elements_of([&](int i) { return old_first[i] + a.first_rate * (gradient[i] - old_first[i]); });
    const Elements second = elements_of(
        [&](int i) { return old_second[i] + a.second_rate * (gradient[i] * gradient[i] - old_second[i]); });
    store<Stored>(tensor.second_moment, at, count, second);
    weight = elements_of([&](int i) {
      const float direction =
          __fdividef(plan.first_correction * first[i], plan.second_correction * sqrtf(second[i]) + a.epsilon);
      return old[i] - lr * (direction + tensor.decay * old[i]);
    });
  } else {
    first = elements_of(
        [&](int i) { return a.first_rate * old_first[i] + (gradient[i] + tensor.decay * old[i]); });
    weight = elements_of([&](int i) { return old[i] - lr * first[i]; });
  }
  store<Stored>(tensor.weight, at, count, weight);
  if (tensor.first_moment != nullptr) store<Stored>(tensor.first_moment, at, count, first);
  if (tensor.copy != nullptr) store<Cast>(tensor.copy, at, count, weight);
  if (a.writes_gradients) store<Gradient>(tensor.gradient, at, count, gradient);
}

/// Weights in float32, with their casts, and any narrow gradients, in T.
template <class T>
__global__ void __launch_bounds__(kUpdateThreads) update_weights(const Update a) {
  has_narrow_gradient(a) ? update_pack<float, T, T>(a) : update_pack<float, float, T>(a);
}

/// Weights that are stored in T, as their gradients and moments are.
template <class T>
__global__ void __launch_bounds__(kUpdateThreads) update_narrow_weights(const Update a) {
  update_pack<T, T, T>(a);
}

}  // namespace bench::gpu
