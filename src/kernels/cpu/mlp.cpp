// Rows of activations are padded to whole vectors. Each of the three products of a layer broadcasts six
// values of one operand against two vectors of the other, and applies the activation before the sums leave
// registers.
#include "bench/kernels/mlp.h"

#include <numeric>

#include "support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "mlp.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr int64_t kLanes = hn::MaxLanes(Tag());

constexpr int64_t kBlock = 96;  // samples; from 48 to 192 it hardly matters

constexpr int64_t padded(int64_t width) { return round_up(width, kLanes); }

// What becomes of a product's sum, given its place in the result.

struct Keep {
  HWY_INLINE Vector operator()(Vector sum, const float* /*place*/) const { return sum; }
};

struct Accumulate {
  HWY_INLINE Vector operator()(Vector sum, const float* place) const {
    return hn::Add(sum, hn::LoadU(Tag(), place));
  }
};

template <Activation Kind>
struct Activate {
  HWY_INLINE Vector operator()(Vector sum, const float* /*place*/) const {
    if constexpr (Kind == Activation::relu) return hn::IfThenZeroElse(hn::Le(sum, hn::Zero(Tag())), sum);
    if constexpr (Kind == Activation::sigmoid) return sigmoid(Tag(), sum);
    if constexpr (Kind == Activation::tanh) return tangent(Tag(), sum);
    return sum;
  }
};

/// The gradient takes the place of the activation that it belongs to.
template <Activation Kind>
struct Differentiate {
  HWY_INLINE Vector operator()(Vector sum, const float* place) const {
    const Vector y = hn::LoadU(Tag(), place);
    if constexpr (Kind == Activation::relu) return hn::IfThenZeroElse(hn::Le(y, hn::Zero(Tag())), sum);
    if constexpr (Kind == Activation::sigmoid) return hn::Mul(sum, sigmoid_slope(y));
    if constexpr (Kind == Activation::tanh) return hn::Mul(sum, tangent_slope(Tag(), y));
    return sum;
  }
};

/// `tiles` tiles of the product, one below the other.
template <int Rows, int Vectors, class Finish>
HWY_NOINLINE void multiply_tiles(const Product& p, int64_t first_row, int64_t tiles, int64_t column) {
  const int64_t row_stride = p.a.row_stride;
  const int64_t column_stride = p.a.column_stride;
  const int64_t b_stride = p.b.row_stride;
  const int64_t c_stride = p.c_stride;
  const int64_t depth = p.depth;
  for (int64_t top = first_row; top < first_row + tiles * Rows; top += Rows) {
    Vector sums[Rows][Vectors];
    BENCH_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = hn::Zero(Tag());
    const float* a = p.a.values + top * row_stride;
    const float* b = p.b.values + column;
#pragma GCC unroll 4
    for (int64_t k = 0; k < depth; ++k, a += column_stride, b += b_stride) {
      BENCH_UNROLL
      for (int i = 0; i < Rows * Vectors; ++i) {
        Vector& sum = sums[i / Vectors][i % Vectors];
        sum = hn::MulAdd(hn::Set(Tag(), a[i / Vectors * row_stride]),
                         hn::LoadU(Tag(), b + i % Vectors * kLanes), sum);
      }
    }
    float* c = p.c + top * c_stride + column;
    BENCH_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) {
      float* place = c + i / Vectors * c_stride + i % Vectors * kLanes;
      hn::StoreU(Finish()(sums[i / Vectors][i % Vectors], place), Tag(), place);
    }
  }
}

template <int Vectors, class Finish>
void multiply_strip(const Product& p, int64_t column) {
  // Two rows that are left over go better as two tiles of four than as one of six and one of two.
  const int64_t sixes = p.rows / 6 - (p.rows % 6 == 2 && p.rows > 6 ? 1 : 0);
  const int64_t fours = (p.rows - 6 * sixes) / 4;
  const int64_t done = 6 * sixes + 4 * fours;
  if (sixes > 0) multiply_tiles<6, Vectors, Finish>(p, 0, sixes, column);
  if (fours > 0) multiply_tiles<4, Vectors, Finish>(p, 6 * sixes, fours, column);
  if (done < p.rows) multiply_tiles<1, Vectors, Finish>(p, done, p.rows - done, column);
}

/// B's and C's rows are padded.
template <class Finish>
void multiply_small(const Product& p) {
  int64_t column = 0;
  for (; column + kLanes < p.columns; column += 2 * kLanes) multiply_strip<2, Finish>(p, column);
  if (column < p.columns) multiply_strip<1, Finish>(p, column);
}

template <template <Activation> class Finish>
void multiply_with(Activation kind, const Product& p) {
  if (kind == Activation::relu) {
    multiply_small<Finish<Activation::relu>>(p);
  } else if (kind == Activation::sigmoid) {
    multiply_small<Finish<Activation::sigmoid>>(p);
  } else if (kind == Activation::tanh) {
    multiply_small<Finish<Activation::tanh>>(p);
  } else {
    multiply_small<Keep>(p);
  }
}

void copy_rows(int64_t rows, int64_t columns, const Matrix& from, float* to, int64_t to_stride) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i) to[row * to_stride + i] = *from.from(row, i).values;
  }
}

struct Job {
  const Mlp& mlp;
  const float* x;
  float* y;                       // null if only gradients are wanted
  const float* wanted;            // the targets if there is a y, else dy
  const MlpGradients* gradients;  // null for the forward pass alone
};

/// One thread's copy of the weights, its block of activations, and its part of the weights' gradients.
class Worker {
 public:
  struct Layer {
    Layer(int64_t inputs, int64_t outputs)
        : in(inputs),
          out(outputs),
          forward(in * padded(out), 0),
          backward(out * padded(in), 0),
          dweight(out * padded(in), 0),
          output(kBlock * padded(out), 0) {}
    int64_t in, out;
    Buffer<> forward, backward, dweight, output;
  };

  explicit Worker(const Job& job) : job_(job), input_(kBlock * padded(job.mlp.widths[0]), 0) {
    for (size_t i = 0; i < job.mlp.weights.size(); ++i) {
      const Layer& layer = layers.emplace_back(job.mlp.widths[i], job.mlp.widths[i + 1]);
      const Matrix weight{job.mlp.weights[i], layer.in};
      copy_rows(layer.in, layer.out, weight.transposed(), layer.forward.get(), padded(layer.out));
      copy_rows(layer.out, layer.in, weight, layer.backward.get(), padded(layer.in));
    }
  }

  void run(int64_t first, int64_t rows) {
    first_ = first;
    rows_ = rows;
    const int64_t in = layers[0].in;
    x_ = job_.x + first * in;
    if (in != padded(in)) {
      copy_rows(rows, in, {x_, in}, input_.get(), padded(in));
      x_ = input_.get();
    }
    forward();
    if (job_.gradients == nullptr) return;
    const Layer& last = layers.back();
    if (job_.y != nullptr) compare();
    backward(job_.y != nullptr ? last.output.get() : job_.wanted + first * last.out);
  }

  std::vector<Layer> layers;
  double squared_error = 0;

 private:
  Matrix input_of(size_t i) const { return {i == 0 ? x_ : layers[i - 1].output.get(), padded(layers[i].in)}; }

  void forward() {
    for (size_t i = 0; i < layers.size(); ++i) {
      const Layer& layer = layers[i];
      const int64_t stride = padded(layer.out);
      Product product{
          rows_, layer.out, layer.in, input_of(i), {layer.forward.get(), stride}, layer.output.get(), stride};
      fetch_ahead(i);
      if (i + 1 < layers.size()) {
        multiply_with<Activate>(job_.mlp.activation, product);
      } else if (job_.y != nullptr) {
        multiply_into(product, job_.y + first_ * layer.out);
      }
    }
  }

  /// Each layer asks for its part of what the next block will read, which then arrives behind the arithmetic.
  void fetch_ahead(size_t layer) const {
    const auto fetch = [&](const float* values, int64_t width, int64_t first) {
      const int64_t part = ceil_div(rows_ * width, std::ssize(layers));
      const int64_t begin = first * width + part * static_cast<int64_t>(layer);
      for (int64_t at = begin; at < std::min(begin + part, job_.mlp.batch * width); at += kLineFloats)
        __builtin_prefetch(values + at, 0, 2);
    };
    fetch(job_.x, layers[0].in, first_ + rows_);
    if (job_.wanted != nullptr) fetch(job_.wanted, layers.back().out, first_);
  }

  /// Into rows without padding: straight if they need none, else by way of the product's own C.
  static void multiply_into(Product product, float* rows) {
    if (product.columns == product.c_stride) product.c = rows;
    multiply_small<Keep>(product);
    if (product.c != rows)
      copy_rows(product.rows, product.columns, {product.c, product.c_stride}, rows, product.columns);
  }

  /// Leaves the mean squared error's gradient, without padding, as the last layer's output.
  void compare() {
    const int64_t out = layers.back().out;
    const float* HWY_RESTRICT y = job_.y + first_ * out;
    const float* HWY_RESTRICT targets = job_.wanted + first_ * out;
    float* HWY_RESTRICT dy = layers.back().output.get();
    const float scale = 2 / static_cast<float>(job_.mlp.batch * out);
    HWY_ALIGN float squares[kLanes] = {};
    for_each_vector(rows_ * out, [&](auto d, int64_t i) HWY_ATTR {
      const auto error = hn::Sub(hn::LoadU(d, y + i), hn::LoadU(d, targets + i));
      hn::Store(hn::MulAdd(error, error, hn::Load(d, squares)), d, squares);
      hn::StoreU(hn::Mul(error, hn::Set(d, scale)), d, dy + i);
    });
    squared_error = std::accumulate(squares, squares + kLanes, squared_error);
  }

  void backward(const float* last_gradient) {
    Matrix dy{last_gradient, layers.back().out};
    for (size_t i = layers.size(); i-- > 0;) {
      const Layer& layer = layers[i];
      const int64_t stride = padded(layer.in);
      multiply_small<Accumulate>(
          {layer.out, layer.in, rows_, dy.transposed(), input_of(i), layer.dweight.get(), stride});
      const Product for_input{rows_,
                              layer.in,
                              layer.out,
                              dy,
                              {layer.backward.get(), stride},
                              i > 0 ? layers[i - 1].output.get() : input_.get(),
                              stride};
      if (i > 0) {
        multiply_with<Differentiate>(job_.mlp.activation, for_input);
      } else if (job_.gradients->x != nullptr) {
        multiply_into(for_input, job_.gradients->x + first_ * layer.in);
      }
      dy = {for_input.c, stride};
    }
  }

  const Job& job_;
  Buffer<> input_;
  const float* x_ = nullptr;
  int64_t first_ = 0;
  int64_t rows_ = 0;
};

double run_mlp(const Pool& pool, const Mlp& mlp, const float* x, float* y, const float* wanted,
               const MlpGradients* gradients) {
  const Job job{mlp, x, y, wanted, gradients};
  const int64_t blocks = ceil_div(mlp.batch, kBlock);
  std::vector<std::unique_ptr<Worker>> workers(parts_for(pool, blocks));
  share_out(pool, blocks, [&](const Share& share) {
    workers[share.part] = std::make_unique<Worker>(job);
    for (int64_t first = share.begin * kBlock; first < share.end * kBlock; first += kBlock)
      workers[share.part]->run(first, std::min(kBlock, mlp.batch - first));
  });

  for (size_t i = 0; gradients != nullptr && i < mlp.weights.size(); ++i) {
    const int64_t in = mlp.widths[i];
    float* total = gradients->weights[i];
    std::fill_n(total, in * mlp.widths[i + 1], 0.0F);
    for (const auto& worker : workers) {
      for (int64_t row = 0; row < mlp.widths[i + 1]; ++row) {
        const float* part = worker->layers[i].dweight.get() + row * padded(in);
        for (int64_t k = 0; k < in; ++k) total[row * in + k] += part[k];
      }
    }
  }
  double squared_error = 0;
  for (const auto& worker : workers) squared_error += worker->squared_error;
  return squared_error / static_cast<double>(mlp.batch * mlp.widths.back());
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(run_mlp);

void mlp_forward(const Pool& pool, const Mlp& mlp, const float* x, float* y) {
  HWY_DYNAMIC_DISPATCH(run_mlp)(pool, mlp, x, y, nullptr, nullptr);
}

void mlp_backward(const Pool& pool, const Mlp& mlp, const float* x, const float* dy,
                  const MlpGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(run_mlp)(pool, mlp, x, nullptr, dy, &gradients);
}

double mlp_regress(const Pool& pool, const Mlp& mlp, const float* x, const float* targets, float* y,
                   const MlpGradients& gradients) {
  return HWY_DYNAMIC_DISPATCH(run_mlp)(pool, mlp, x, y, targets, &gradients);
}

}  // namespace bench::kernels
#endif
