// An LSTM's gates. A thread has one unit of one sample.
#pragma once

#include "packs.cuh"

namespace bench::gpu {

template <class T>
struct LstmUnit {
  __device__ explicit LstmUnit(const LstmCell& a) : index(thread_in_grid()) {
    const Index sample = index / a.units;
    const int unit = static_cast<int>(index - sample * a.units);
    gates = static_cast<T*>(a.gates) + sample * a.gate_pitch + unit;
    hidden = static_cast<T*>(a.hidden) + sample * a.hidden_pitch + unit;
    const auto sum = [&](int gate) {
      return widen(gates[gate * a.units]) + a.input_bias[gate * a.units + unit] +
             a.hidden_bias[gate * a.units + unit];
    };
    input = sigmoid(sum(0)), forget = sigmoid(sum(1)), candidate = tanhf(sum(2)), output = sigmoid(sum(3));
    before = a.cell_before[index];
    cell = forget * before + input * candidate;
  }

  Index index;
  T *gates, *hidden;
  float input, forget, candidate, output, before, cell;
};

template <class T>
__global__ void __launch_bounds__(256) lstm_cell_forward(const LstmCell a) {
  if (thread_in_grid() >= static_cast<Index>(a.samples) * a.units) return;
  const LstmUnit<T> own(a);
  a.cell[own.index] = own.cell;
  *own.hidden = narrow<T>(own.output * tanhf(own.cell));
}

template <class T>
__global__ void __launch_bounds__(256) lstm_cell_backward(const LstmCell a) {
  if (thread_in_grid() >= static_cast<Index>(a.samples) * a.units) return;
  const LstmUnit<T> own(a);
  const float dhidden = widen(*own.hidden);
  const float squashed = tanhf(own.cell);
  const float dcell = a.cell[own.index] + dhidden * own.output * (1 - squashed * squashed);
  a.cell[own.index] = dcell * own.forget;
  own.gates[0] = narrow<T>(dcell * own.candidate * own.input * (1 - own.input));
  own.gates[a.units] = narrow<T>(dcell * own.before * own.forget * (1 - own.forget));
  own.gates[2 * a.units] = narrow<T>(dcell * own.input * (1 - own.candidate * own.candidate));
  own.gates[3 * a.units] = narrow<T>(dhidden * squashed * own.output * (1 - own.output));
}

}  // namespace bench::gpu
