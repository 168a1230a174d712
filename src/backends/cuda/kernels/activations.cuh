// A bias with GELU, and SwiGLU.
#pragma once

#include "amax.cuh"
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
  Largest<T> largest;
  columns.walk<2 * kPairsAhead<T>>(
      /*upwards=*/true, [&](Index at, int count) { return load<T>(a.x, at, count); },
      [&](Index at, const Pack<T>& x) {
        const Elements y =
            gated(a.by_tanh, x, bias, [](int /*i*/, float sum, Gate gate) { return sum * gate.value; });
        largest.see(y);
        store<T>(a.result, at, columns.count, y);
      });
  largest.report(a.amax);
}

template <class T>
__global__ void __launch_bounds__(256, 3) bias_gelu_backward(const BiasGelu a) {
  const Columns columns(a.shape);
  const Pack<float> bias = columns.of(a.bias);
  Elements dbias[1] = {};
  Largest<T> largest;
  columns.walk<kPairsAhead<T>>(
      /*upwards=*/true,
      [&](Index at, int count) { return TwoPacks<T>{load<T>(a.x, at, count), load<T>(a.dy, at, count)}; },
      [&](Index at, const TwoPacks<T>& in) {
        const Elements dx = gated(a.by_tanh, in.x, bias, [&](int i, float sum, Gate gate) {
          return in.other[i] * (gate.value + sum * gate.slope);
        });
        for_pack([&](int i) { dbias[0][i] += dx[i]; });
        largest.see(dx);
        store<T>(a.result, at, columns.count, dx);
      });
  largest.report(a.amax);
  columns.total(dbias, a.sums);
}

/// A thread's pack, in the matrices that have the pitch and in those that are dense. The host sees that packs
/// number under 2^31.
struct SwigluPack {
  __device__ explicit SwigluPack(const Swiglu& a) {
    const auto packs = static_cast<unsigned>((a.shape.columns + kPack - 1) / kPack);
    const Index row = static_cast<unsigned>(thread_in_grid()) / packs;
    const Index column = (thread_in_grid() - row * packs) * kPack;
    pitched = row * a.pitch + column;
    dense = row * a.shape.columns + column;
    count = row < a.shape.rows ? pack_count(a.shape.columns - column) : 0;
  }

  Index pitched, dense;
  int count;
};

template <class T>
__global__ void __launch_bounds__(256) swiglu_forward(const Swiglu a) {
  const SwigluPack own(a);
  const Pack<T> gate = load<T>(a.gate, own.pitched, own.count);
  const Pack<T> up = load<T>(a.up, own.pitched, own.count);
  const Elements y = elements_of([&](int i) { return gate[i] * sigmoid(gate[i]) * up[i]; });
  store<T>(a.y, own.dense, own.count, y);
  Largest<T> largest;
  largest.see(y);
  largest.report(a.amax);
}

template <class T>
__global__ void __launch_bounds__(256) swiglu_backward(const Swiglu a) {
  const SwigluPack own(a);
  const Pack<T> gate = load<T>(a.gate, own.pitched, own.count);
  const Pack<T> up = load<T>(a.up, own.pitched, own.count);
  const Pack<T> dy = load<T>(a.dy, own.dense, own.count);
  const Elements open = elements_of([&](int i) { return sigmoid(gate[i]); });
  Largest<T> largest;
  const auto write = [&](void* gradient, const Elements& values) {
    largest.see(values);
    store<T>(gradient, own.pitched, own.count, values);
  };
  write(a.dup, elements_of([&](int i) { return dy[i] * gate[i] * open[i]; }));
  write(a.dgate, elements_of([&](int i) { return dy[i] * up[i] * open[i] * (1 + gate[i] * (1 - open[i])); }));
  largest.report(a.amax);
}

}  // namespace bench::gpu
