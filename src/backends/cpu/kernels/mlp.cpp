// Rows of activations are padded to whole vectors, so in float32 each of a layer's three products reads them
// where they lie. ReLU is applied before the sums leave the registers.
#include "mlp.h"

#include "product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "mlp.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "activations-inl.h"
#include "pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlock = 96;  // samples; from 48 to 192 it hardly matters

constexpr int64_t padded(int64_t width) { return round_up(width, kLanes); }

// What becomes of a product's sum, given its place in the result.

struct Keep {
  HWY_INLINE Vector operator()(Vector sum, const float* /*place*/) const { return sum; }
};

struct Accumulate {
  HWY_INLINE Vector operator()(Vector sum, const float* place) const { return hn::Add(sum, load(place)); }
};

struct Relu {
  HWY_INLINE Vector operator()(Vector sum, const float* /*place*/) const { return relu(sum); }
};

/// The gradient takes the place of the activation that it belongs to.
struct ThroughRelu {
  HWY_INLINE Vector operator()(Vector sum, const float* place) const {
    return through_relu(sum, load(place));
  }
};

/// `tiles` tiles of the product, one below the other.
template <class Words, int Rows, int Vectors, class Finish>
HWY_NOINLINE void multiply_tiles(const Product& given, int64_t first_row, int64_t tiles, int64_t column) {
  const Product p = given;  // a copy, which stores cannot alias
  for (int64_t top = first_row; top < first_row + tiles * Rows; top += Rows) {
    float* c = p.c + top * p.c_stride + column;
    multiply_tile<Words, Rows, Vectors, 0>(p.a.from(top, 0), p.b.values + column, p.b.row_stride, p.depth, {},
                                           [&](int row, int v, Vector sum) BENCH_INLINE {
                                             float* place = c + row * p.c_stride + v * kLanes;
                                             store(Finish()(sum, place), place);
                                           });
  }
}

template <class Words, int Vectors, class Finish>
void multiply_strip(const Product& p, int64_t column) {
  constexpr int kRows = Vectors == 1 ? 8 : kTileRows;
  // Two rows that are left over go better as two tiles of four than as one of six and one of two.
  const int64_t tall = p.rows / kRows - (kRows == 6 && p.rows % 6 == 2 && p.rows > 6 ? 1 : 0);
  const int64_t fours = (p.rows - kRows * tall) / 4;
  const int64_t done = kRows * tall + 4 * fours;
  if (tall > 0) multiply_tiles<Words, kRows, Vectors, Finish>(p, 0, tall, column);
  if (fours > 0) multiply_tiles<Words, 4, Vectors, Finish>(p, kRows * tall, fours, column);
  if (done < p.rows) multiply_tiles<Words, 1, Vectors, Finish>(p, done, p.rows - done, column);
}

/// A, B and the depth are in words. B's and C's rows are padded.
template <class Words, class Finish>
void multiply_small(const Product& p) {
  using Summing = typename Words::Summing;
  int64_t column = 0;
  for (; padded(p.columns) - column >= kPanel; column += kPanel)
    multiply_strip<Summing, kTileVectors, Finish>(p, column);
  for (; column + kLanes < p.columns; column += 2 * kLanes) multiply_strip<Summing, 2, Finish>(p, column);
  if (column < p.columns) multiply_strip<Summing, 1, Finish>(p, column);
}

void squash(Activation kind, int64_t count, float* values) {
  for (int64_t at = 0; at < count && kind != Activation::linear; at += kLanes) {
    const Vector x = load(values + at);
    store(kind == Activation::relu      ? relu(x)
          : kind == Activation::sigmoid ? sigmoid(x)
                                        : tangent(x),
          values + at);
  }
}

/// The gradient takes the place of the activation that it belongs to.
void through_squash(Activation kind, int64_t count, const float* gradient, float* y) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const Vector slope =
        kind == Activation::sigmoid ? sigmoid_slope(load(y + at)) : tangent_slope(load(y + at));
    store(hn::Mul(load(gradient + at), slope), y + at);
  }
}

/// Takes fours of rows from z through the activation, to y. With y's `gradient`, y gets z's instead.
void squash_fours(Activation kind, int64_t rows, int64_t stride, const float* z, const float* gradient,
                  float* y) {
  const bool is_tanh = kind == Activation::tanh;
  for (int64_t first = 0; first < rows * stride; first += 4 * stride) {
    for (int64_t at = first; at < first + stride; at += kLanes) {
      const auto row = [&](const float* values, int i)
                           BENCH_INLINE { return load(values + at + i * stride); };
      const Vector value = gradient != nullptr ? row(y, 0)
                           : is_tanh           ? tangent(row(z, 0))
                                               : sigmoid(row(z, 0));
      const Vector slope = is_tanh ? tangent_slope(value) : sigmoid_slope(value);
      const Vector turn = hn::NegMulAdd(value, all(2), all(is_tanh ? 0 : 1));  // the slope's, by the value
      const Vector second = hn::Mul(slope, turn);
      const Vector squares = hn::MulAdd(row(z, 1), row(z, 1), hn::Mul(row(z, 2), row(z, 2)));
      if (gradient == nullptr) {
        store(value, y + at);
        for (int i = 1; i < 3; ++i) store(hn::Mul(slope, row(z, i)), y + at + i * stride);
        store(hn::MulAdd(slope, row(z, 3), hn::Mul(second, squares)), y + at + 3 * stride);
        continue;
      }
      const Vector third = hn::Mul(slope, hn::NegMulAdd(slope, all(2), hn::Mul(turn, turn)));
      const Vector last = row(gradient, 3);
      Vector sum = hn::MulAdd(row(gradient, 0), slope, hn::Mul(hn::Mul(last, third), squares));
      for (int i = 1; i < 4; ++i) {
        sum = hn::MulAdd(hn::Mul(row(gradient, i), row(z, i)), second, sum);
        const Vector bent = i < 3 ? hn::Mul(hn::Mul(last, second), hn::Add(row(z, i), row(z, i))) : zeros();
        store(hn::MulAdd(row(gradient, i), slope, bent), y + at + i * stride);
      }
      store(sum, y + at);
    }
  }
}

void copy_rows(int64_t rows, int64_t columns, const Matrix& from, float* to, int64_t to_stride) {
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](int64_t at, int64_t lanes) BENCH_INLINE {
      store(load(from.from(row, at).values, lanes), to + row * to_stride + at, lanes);
    });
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
template <class Words>
class Worker {
 public:
  struct Layer {
    Layer(int64_t inputs, int64_t outputs, int64_t rows, const Job& job)
        : in(inputs),
          out(outputs),
          forward(in * padded(out), 0),
          backward(job.gradients != nullptr ? out * padded(in) : 0),
          dweight(job.gradients != nullptr ? out * padded(in) : 0, 0),
          output(rows * padded(out), 0),
          sums(job.mlp.laplacian ? rows * padded(out) : 0) {}
    int64_t in, out;
    Buffer<> forward, backward, dweight, output, sums;
  };

  explicit Worker(const Job& job)
      : job_(job),
        widest_(padded(std::ranges::max(job.mlp.widths))),
        input_(kBlock * padded(job.mlp.widths[0]), 0),
        a_words_(kBlock * widest_),
        b_words_(kBlock * widest_),
        unsquashed_(kBlock * widest_) {
    for (size_t i = 0; i < job.mlp.weights.size(); ++i) {
      const Layer& layer =
          layers.emplace_back(job.mlp.widths[i], job.mlp.widths[i + 1], std::min(kBlock, job.mlp.batch), job);
      const Matrix weight{job.mlp.weights[i], layer.in};
      float* forward = layer.forward.get();
      transpose_runs(
          AlongDepth<Words>(weight, layer.out, layer.in), [=](int64_t column) { return forward + column; },
          padded(layer.out));
      if (job.gradients != nullptr) pack_across(weight, layer.out, layer.in, layer.backward.get());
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

  static constexpr bool kInPlace = std::is_same_v<Words, Floats>;
  static constexpr int64_t words(int64_t depth) { return ceil_div(depth, Words::kValues); }

  /// Words for a product whose depth runs down the rows.
  static Matrix pack_across(const Matrix& values, int64_t rows, int64_t columns, float* to) {
    const int64_t stride = padded(columns);
    copy_runs<false>(AcrossDepth<Words>(values.transposed(), columns, rows),
                     [=](int64_t word, int64_t column) { return to + word * stride + column; });
    return {to, stride};
  }
  Matrix across(const Matrix& values, int64_t columns, const Buffer<>& room) const {
    return kInPlace ? values : pack_across(values, rows_, columns, room.get());
  }
  /// And for one whose depth runs along them.
  Matrix along(const Matrix& values, int64_t columns) const {
    if (kInPlace) return values;
    float* to = a_words_.get();
    const int64_t stride = padded(words(columns));
    copy_runs<false>(AlongDepth<Words>(values, rows_, columns),
                     [=](int64_t row, int64_t word) { return to + row * stride + word; });
    return {to, stride};
  }

  void forward() {
    const Activation kind = job_.mlp.activation;
    float* kept = job_.mlp.kept;
    for (size_t i = 0; i < layers.size(); kept += kept != nullptr ? job_.mlp.batch * layers[i].out : 0, ++i) {
      const Layer& layer = layers[i];
      const bool last = i + 1 == layers.size();
      fetch_ahead(i);
      if (last && job_.y == nullptr) return;
      const int64_t stride = padded(layer.out);
      if (kept != nullptr && job_.y == nullptr) {
        copy_rows(rows_, layer.out, {kept + first_ * layer.out, layer.out}, layer.output.get(), stride);
        continue;
      }
      Product product{rows_,
                      layer.out,
                      words(layer.in),
                      along(input_of(i), layer.in),
                      {layer.forward.get(), stride},
                      layer.output.get(),
                      stride};
      if (last) {
        multiply_into(product, job_.y + first_ * layer.out);
      } else if (job_.mlp.laplacian) {
        product.c = layer.sums.get();
        multiply_small<Words, Keep>(product);
        squash_fours(kind, rows_, stride, product.c, nullptr, layer.output.get());
      } else if (kind == Activation::relu) {
        multiply_small<Words, Relu>(product);
      } else {
        multiply_small<Words, Keep>(product);
        squash(kind, rows_ * stride, product.c);
      }
      if (kept != nullptr && !last)
        copy_rows(rows_, layer.out, {product.c, stride}, kept + first_ * layer.out, layer.out);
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
    multiply_small<Words, Keep>(product);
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
    Vector squares = zeros();
    for_each_vector(rows_ * out, [&](int64_t at, int64_t lanes) BENCH_INLINE {
      const Vector error = hn::Sub(load(y + at, lanes), load(targets + at, lanes));
      squares = hn::MulAdd(error, error, squares);
      store(hn::Mul(error, all(scale)), dy + at, lanes);
    });
    squared_error += sum_of(squares);
  }

  void backward(const float* last_gradient) {
    const Activation kind = job_.mlp.activation;
    Matrix dy{last_gradient, layers.back().out};
    for (size_t i = layers.size(); i-- > 0;) {
      const Layer& layer = layers[i];
      const int64_t stride = padded(layer.in);
      multiply_small<Words, Accumulate>(
          {layer.out, layer.in, words(rows_), across(dy, layer.out, a_words_).transposed(),
           across(input_of(i), layer.in, b_words_), layer.dweight.get(), stride});
      if (i == 0 && job_.gradients->x == nullptr) return;
      float* dx = i > 0 ? layers[i - 1].output.get() : input_.get();
      Product product{rows_, layer.in, words(layer.out), along(dy, layer.out), {layer.backward.get(), stride},
                      dx,    stride};
      if (i == 0) {
        multiply_into(product, job_.gradients->x + first_ * layer.in);
      } else if (kind == Activation::relu) {
        multiply_small<Words, ThroughRelu>(product);
      } else {
        if (kind != Activation::linear) product.c = unsquashed_.get();
        multiply_small<Words, Keep>(product);
        if (job_.mlp.laplacian) {
          squash_fours(kind, rows_, stride, layers[i - 1].sums.get(), product.c, dx);
        } else if (kind != Activation::linear) {
          through_squash(kind, rows_ * stride, product.c, dx);
        }
      }
      dy = {dx, stride};
    }
  }

  const Job& job_;
  int64_t widest_;
  Buffer<> input_, a_words_, b_words_, unsquashed_;
  const float* x_ = nullptr;
  int64_t first_ = 0;
  int64_t rows_ = 0;
};

template <class Words>
double run_job(const Pool& pool, const Job& job) {
  const Mlp& mlp = job.mlp;
  const MlpGradients* gradients = job.gradients;
  const int64_t blocks = ceil_div(mlp.batch, kBlock);
  std::vector<std::unique_ptr<Worker<Words>>> workers(parts_for(pool, blocks));
  share_out(pool, blocks, [&](const Share& share) {
    workers[share.part] = std::make_unique<Worker<Words>>(job);
    for (int64_t first = share.begin * kBlock; first < share.end * kBlock; first += kBlock)
      workers[share.part]->run(first, std::min(kBlock, mlp.batch - first));
  });

  for (size_t i = 0; gradients != nullptr && i < mlp.weights.size(); ++i) {
    const int64_t in = mlp.widths[i];
    float* total = gradients->weights[i];
    std::fill_n(total, in * mlp.widths[i + 1], 0.0F);
    for (const auto& worker : workers) {
      for (int64_t row = 0; row < mlp.widths[i + 1]; ++row)
        add_row(in, &worker->layers[i].dweight[row * padded(in)], total + row * in);
    }
  }
  double squared_error = 0;
  for (const auto& worker : workers) squared_error += worker->squared_error;
  return squared_error / static_cast<double>(mlp.batch * mlp.widths.back());
}

void forward_by_layers(const Pool& pool, const Mlp& mlp, const float* x, float* y) {
  const int64_t stride = odd_lines(std::ranges::max(mlp.widths));
  const Buffer rooms(2 * mlp.batch * stride);
  Matrix input{x, mlp.widths[0]};
  for (size_t i = 0; i < mlp.weights.size(); ++i) {
    const int64_t in = mlp.widths[i];
    Product p{mlp.batch, mlp.widths[i + 1], in,           input, {mlp.weights[i], 1, in},
              y,         mlp.widths[i + 1], mlp.precision};
    if (i + 1 == mlp.weights.size()) return multiply(pool, p);
    p.c = rooms.get() + i % 2 * mlp.batch * stride;
    p.c_stride = stride;
    multiply(pool, p, [&](const Block& block) HWY_ATTR {
      for (int64_t row = block.row; row < block.row + block.rows; ++row)
        squash(mlp.activation, block.columns, p.c + row * stride + block.column);
    });
    input = {p.c, stride};
  }
}

double run_mlp(const Pool& pool, const Mlp& mlp, const float* x, float* y, const float* wanted,
               const MlpGradients* gradients) {
  return with_words(mlp.precision, [&]<class Words>(Words) HWY_ATTR {
    return run_job<Words>(pool, {mlp, x, y, wanted, gradients});
  });
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(run_mlp);
HWY_EXPORT(forward_by_layers);

void mlp_forward(const Pool& pool, const Mlp& mlp, const float* x, float* y) {
  // Each thread's copy of the weights pays only over many samples.
  const bool is_few = mlp.batch <= std::clamp<int64_t>(4 * std::ranges::max(mlp.widths), 96, 4096);
  if (is_few && !mlp.laplacian && mlp.kept == nullptr)
    return HWY_DYNAMIC_DISPATCH(forward_by_layers)(pool, mlp, x, y);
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
