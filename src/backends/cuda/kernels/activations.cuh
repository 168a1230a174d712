// A bias with GELU, and SwiGLU.
#pragma once

#include "sums.cuh"

namespace bench::gpu {

/// GELU is x times a gate: the normal distribution, or a sigmoid of a cubic that is close to it.
struct Gate {
  float value, slope;
};

__device__ inline Gate tanh_gate(float x) {
  constexpr float kLinear = 1.5957691216F;  // 2 sqrt(2 / pi), since (1 + tanh u) / 2 is the sigmoid of 2u
  constexpr float kCubic = 0.044715F * kLinear;
  const float gate = sigmoid(x * (kLinear + kCubic * x * x));
  return {gate, gate * (1 - gate) * (kLinear + 3 * kCubic * x * x)};
}

__device__ inline Gate normal_gate(float x) {
  return {0.5F + 0.5F * erff(0.7071067812F * x), 0.3989422804F * __expf(-0.5F * x * x)};
}

/// result(i, x, gate) for each value of the pack.
template <class T, class Result>
__device__ inline Elements gated(bool by_tanh, const Pack<T>& x, const Pack<float>& bias, Result result) {
  if (by_tanh)
    return elements_of([&](int i) { return result(i, x[i] + bias[i], tanh_gate(x[i] + bias[i])); });
  return elements_of([&](int i) { return result(i, x[i] + bias[i], normal_gate(x[i] + bias[i])); });
}

template <class T>
__global__ void __launch_bounds__(256, 3) bias_gelu_forward(const BiasGelu a) {
  const Columns columns(a.shape);
  const Pack<float> bias = columns.of(a.bias);
  columns.walk<2 * kPairsAhead<T>>(
      /*upwards=*/true, [&](Index at, int count) { return load<T>(a.x, at, count); },
      [&](Index at, const Pack<T>& x) {
        store<T>(a.result, at, columns.count,
                 gated(a.by_tanh, x, bias, [](int /*i*/, float sum, Gate gate) { return sum * gate.value; }));
      });
}

template <class T>
__global__ void __launch_bounds__(256, 3) bias_gelu_backward(const BiasGelu a) {
  const Columns columns(a.shape);
  const Pack<float> bias = columns.of(a.bias);
  Elements dbias{};
  columns.walk<kPairsAhead<T>>(
      /*upwards=*/true,
      [&](Index at, int count) { return TwoPacks<T>{load<T>(a.x, at, count), load<T>(a.dy, at, count)}; },
      [&](Index at, const TwoPacks<T>& in) {
        const Elements dx = gated(a.by_tanh, in.x, bias, [&](int i, float sum, Gate gate) {
          return in.other[i] * (gate.value + sum * gate.slope);
        });
        for_pack([&](int i) { dbias[i] += dx[i]; });
        store<T>(a.result, at, columns.count, dx);
      });
  columns.save(dbias, a.partials, 0, 1);
}

template <class T>
__global__ void __launch_bounds__(256) swiglu_forward(const Swiglu a) {
  const Index at = thread_in_grid() * kPack;
  const int count = pack_count(a.count - at);
  const Pack<T> gate = load<T>(a.gate, at, count);
  const Pack<T> up = load<T>(a.up, at, count);
  store<T>(a.y, at, count, elements_of([&](int i) { return gate[i] * sigmoid(gate[i]) * up[i]; }));
}

template <class T>
__global__ void __launch_bounds__(256) swiglu_backward(const Swiglu a) {
  const Index at = thread_in_grid() * kPack;
  const int count = pack_count(a.count - at);
  const Pack<T> gate = load<T>(a.gate, at, count);
  const Pack<T> up = load<T>(a.up, at, count);
  const Pack<T> dy = load<T>(a.dy, at, count);
  const Elements open = elements_of([&](int i) { return sigmoid(gate[i]); });
  store<T>(a.dup, at, count, elements_of([&](int i) { return dy[i] * gate[i] * open[i]; }));
  store<T>(a.dgate, at, count,
           elements_of([&](int i) { return dy[i] * up[i] * open[i] * (1 + gate[i] * (1 - open[i])); }));
}

}  // namespace bench::gpu
