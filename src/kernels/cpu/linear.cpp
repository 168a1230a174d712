#include <algorithm>
#include <limits>

#include "support.h"

namespace bench::kernels {
namespace {

/// Below this, waking other threads costs more than they save.
constexpr int64_t kMultiplyAddsPerThread = 100'000;

Pool sized_for(const Pool& pool, const LinearShape& shape) {
  return {std::clamp<int64_t>(shape.batch * shape.in * shape.out / kMultiplyAddsPerThread, 1, pool.threads),
          pool.run};
}

}  // namespace

void linear_forward(const Pool& pool, const LinearShape& shape, const float* x, const float* weight,
                    const float* bias, float* y) {
  const Product whole{shape.batch, shape.out, shape.in, {x, shape.in}, Matrix{weight, shape.in}.transposed(),
                      y,           shape.out};
  const Pool used = sized_for(pool, shape);
  for_each(used, used.threads, [&](int64_t index) {
    const Product part = slice(whole, index, used.threads);
    multiply(part);
    const float* part_bias = bias + (part.c - y) % shape.out;
    const float floor = shape.relu ? 0 : -std::numeric_limits<float>::infinity();
    for (int64_t row = 0; row < part.rows; ++row) {
      float* values = part.c + row * shape.out;
      for (int64_t i = 0; i < part.columns; ++i)
        values[i] = std::max(values[i] + part_bias[i], floor);  // keeps NaN
    }
  });
}

void linear_backward(const Pool& pool, const LinearShape& shape, const float* x, const float* weight,
                     const float* y, const float* dy, float* dx, float* dweight, float* dbias) {
  const Pool used = sized_for(pool, shape);
  const bool relu = shape.relu;
  const Buffer passed(relu ? shape.batch * shape.out : 0);
  // Threads that shared short rows would share their cache lines too.
  share_out({shape.out < 512 ? 1 : used.threads, used.run}, shape.out, [&](const Share share) {
    std::fill(dbias + share.begin, dbias + share.end, 0.0F);
    for (int64_t at = 0; at < shape.batch * shape.out; at += shape.out) {
      for (int64_t i = share.begin; relu && i < share.end; ++i) {
        const float arriving = dy[at + i];
        passed[at + i] = y[at + i] <= 0 ? 0 : arriving;
      }
      const float* row = (relu ? passed.get() : dy) + at;
      for (int64_t i = share.begin; i < share.end; ++i) dbias[i] += row[i];
    }
  });
  const Matrix gradient{relu ? passed.get() : dy, shape.out};
  const Product for_weight{shape.out,     shape.in, shape.batch, gradient.transposed(),
                           {x, shape.in}, dweight,  shape.in};
  const Product for_input{shape.batch, shape.in, shape.out, gradient, {weight, shape.in}, dx, shape.in};
  for_each(used, used.threads, [&](int64_t index) {
    multiply(slice(for_weight, index, used.threads));
    if (dx != nullptr) multiply(slice(for_input, index, used.threads));
  });
}

}  // namespace bench::kernels
