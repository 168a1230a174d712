#include "gather.h"

#include <ATen/Parallel.h>
#include <omp.h>

#include "bench/base/scoped.h"
#include "order.h"

namespace bench {
namespace {

/// As in a DataLoader's worker. Otherwise each would start a pool of threads of its own.
class OneThread : Uncopyable {
 public:
  OneThread() { omp_set_num_threads(1); }
  ~OneThread() { omp_set_num_threads(threads_); }

 private:
  int threads_ = at::get_num_threads();  // a thread's first call also sets its count
};

int64_t row_values(const torch::Tensor& rows) { return c10::multiply_integers(rows.sizes().slice(1)); }

uint8_t* row_of(const torch::Tensor& rows, int64_t row) {
  return static_cast<uint8_t*>(rows.data_ptr()) + row * row_values(rows) * rows.element_size();
}

/// From a row of that type into one of `to`, which has floats where pixels are to be scaled.
void copy_row(const uint8_t* from, torch::ScalarType type, const torch::Tensor& to, int64_t row) {
  const int64_t values = row_values(to);
  if (type == to.scalar_type()) {
    std::memcpy(row_of(to, row), from, values * to.element_size());
    return;
  }
  float* scaled = to.data_ptr<float>() + row * values;
#pragma omp simd
  for (int64_t i = 0; i < values; ++i) scaled[i] = static_cast<float>(from[i]) / 255.0F;
}

}  // namespace

Gathered Gatherer::buffers(int64_t size) const {
  const auto like = [&](const torch::Tensor& rows, bool scaled) {
    std::vector<int64_t> shape = rows.sizes().vec();
    shape[0] = size;
    return device_.host_buffer(
        shape, scaled && rows.scalar_type() == torch::kByte ? torch::kFloat : rows.scalar_type());
  };
  return {like(split_.inputs, finishes_), like(split_.targets, finishes_ && !split_.reader),
          split_.transform && !finishes_ ? device_.host_buffer({size}, torch::kLong) : torch::Tensor()};
}

Gathered Gatherer::gather(std::span<const int64_t> samples, int64_t epoch) const {
  Gathered batch = buffers(std::ssize(samples));
  const torch::Tensor& inputs = split_.inputs;
  std::optional<OneThread> alone;
  torch::Tensor draws;
  if (split_.reader || split_.transform) {
    alone.emplace();
    draws = draws_for(samples, seed_, epoch);
  }
  std::vector<int64_t> read(split_.reader ? (row_values(inputs) * inputs.element_size() + 7) / 8 : 0);
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    const int64_t row = samples[i] % inputs.size(0);
    if (!split_.reader) {
      copy_row(row_of(inputs, row), inputs.scalar_type(), batch.inputs, i);
      copy_row(row_of(split_.targets, row), split_.targets.scalar_type(), batch.targets, i);
    } else if (abandoned) {
      return batch;
    } else {
      split_.reader->read(row, draws.data_ptr<int64_t>()[i], read.data(), row_of(batch.targets, i));
      copy_row(reinterpret_cast<const uint8_t*>(read.data()), inputs.scalar_type(), batch.inputs, i);
    }
  }
  if (batch.draws.defined()) {
    batch.draws.copy_(draws);
  } else if (split_.transform && !samples.empty()) {
    const torch::Tensor changed = split_.transform(batch.inputs, draws);
    if (!changed.is_same(batch.inputs))
      batch.inputs = device_.host_buffer(changed.sizes(), changed.scalar_type()).copy_(changed);
  }
  return batch;
}

Batch first_samples(const Split& split, int64_t size) {
  const Device cpu;
  const Gathered batch =
      Gatherer(split, cpu, 0, /*finishes=*/true).gather(Order(split, {}, 0).samples(0, size), 0);
  return {batch.inputs, batch.targets};
}

}  // namespace bench
