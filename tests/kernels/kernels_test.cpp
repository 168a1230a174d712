// Every kernel against a plain float64 loop, on each SIMD target that this machine has.
#include <bit>
#include <map>

#include "fixture.h"

namespace bench::kernels {
namespace {

/// Calls visit(output, input, weight) with the three indices of every product in a convolution.
template <class Visit>
void for_each_product(const ConvShape& s, const Visit& visit) {
  for (int64_t pixel = 0; pixel < s.batch * s.out_height() * s.out_width(); ++pixel) {
    const int64_t image = pixel / s.out_width() / s.out_height();
    for (int64_t tap = 0; tap < s.size * s.size; ++tap) {
      const int64_t y = pixel / s.out_width() % s.out_height() * s.stride + tap / s.size - s.padding;
      const int64_t x = pixel % s.out_width() * s.stride + tap % s.size - s.padding;
      if (y < 0 || y >= s.height || x < 0 || x >= s.width) continue;
      for (int64_t o = 0; o < s.out; ++o) {
        const int64_t width = s.in / s.groups;
        for (int64_t i = 0; i < width; ++i) {
          visit(pixel * s.out + o,
                ((image * s.height + y) * s.width + x) * s.in + o / (s.out / s.groups) * width + i,
                (o * s.size * s.size + tap) * width + i);
        }
      }
    }
  }
}

/// Room for a convolution's moments.
struct FoundMoments {
  explicit FoundMoments(int64_t channels) : mean(unwritten(channels)), variance(mean) {}
  Moments places() { return {mean.data(), variance.data()}; }

  void expect_of(const Floats& y) const {
    const size_t channels = mean.size();
    const double rows = static_cast<double>(y.size()) / static_cast<double>(channels);
    for (size_t c = 0; c < channels; ++c) {
      double sum = 0;
      double squares = 0;
      for (size_t i = c; i < y.size(); i += channels) sum += y[i];
      for (size_t i = c; i < y.size(); i += channels) squares += std::pow(y[i] - sum / rows, 2);
      EXPECT_NEAR(mean[c], sum / rows, 2e-6 * (std::abs(sum / rows) + std::sqrt(squares / rows)));
      EXPECT_NEAR(variance[c], squares / rows, 1e-5 * squares / rows + 1e-9);
    }
  }

  Floats mean, variance;
};

class Kernels : public KernelTest {
 protected:
  struct Convolution {
    Floats x, weight, dy;
    Doubles y, dx, dweight;

    void differentiate(const ConvShape& s, const Floats& gradient) {
      dx.assign(x.size(), 0);
      dweight.assign(weight.size(), 0);
      for_each_product(s, [&](int64_t out, int64_t in, int64_t tap) {
        dx[in] += double{gradient[out]} * weight[tap];
        dweight[tap] += double{gradient[out]} * x[in];
      });
    }
  };

  Convolution convolution(const ConvShape& s) {
    const int64_t outputs = s.batch * s.out_height() * s.out_width() * s.out;
    Convolution c{normal_in(s.precision, s.batch * s.height * s.width * s.in),
                  normal_in(s.precision, s.out * s.size * s.size * s.in / s.groups),
                  normal_in(s.precision, outputs), Doubles(outputs)};
    for_each_product(
        s, [&](int64_t out, int64_t in, int64_t tap) { c.y[out] += double{c.x[in]} * c.weight[tap]; });
    c.differentiate(s, c.dy);
    return c;
  }

  void expect_conv_pool_right(const Pool& pool, const ConvShape& s) {
    ASSERT_TRUE(conv_pool_fits(s));
    Convolution c = convolution(s);
    const Floats bias = normal(s.out);
    const int64_t across = s.out_width() / 2;
    const int64_t down = s.out_height() / 2;
    Doubles pooled(s.batch * down * across * s.out);
    const Floats dy = normal(std::ssize(pooled));
    Floats dconv(c.y.size());
    Doubles dbias(s.out);
    for (int64_t i = 0; i < std::ssize(pooled); ++i) {
      const int64_t window = i / s.out;
      const int64_t corner =
          (window / across / down * s.out_height() + window / across % down * 2) * s.out_width() +
          window % across * 2;
      const int64_t best =
          std::ranges::max({corner, corner + 1, corner + s.out_width(), corner + s.out_width() + 1}, {},
                           [&](int64_t pixel) { return c.y[pixel * s.out + i % s.out]; }) *
              s.out +
          i % s.out;
      pooled[i] = std::max(0.0, c.y[best] + bias[i % s.out]);
      dconv[best] = pooled[i] > 0 ? dy[i] : 0;
      dbias[i % s.out] += dconv[best];
    }
    c.differentiate(s, dconv);

    Floats y = unwritten(pooled.size());
    std::vector<uint8_t> winners(pooled.size());
    Floats dx = unwritten(c.x.size());
    Floats dweight = unwritten(c.weight.size());
    Floats db = unwritten(s.out);
    conv_pool_forward(pool, s, c.x.data(), c.weight.data(), bias.data(), y.data(), winners.data());
    conv_pool_backward(pool, s, c.x.data(), c.weight.data(), winners.data(), dy.data(), dx.data(),
                       dweight.data(), db.data());
    EXPECT_LT(error_of(y, pooled), 1e-5);
    EXPECT_LT(error_of(dx, c.dx), 1e-5);
    EXPECT_LT(error_of(dweight, c.dweight), 1e-5);
    EXPECT_LT(error_of(db, dbias), 1e-5);
  }

  /// For the kernels that take a bias.
  void expect_right(const Pool& pool, const ConvShape& s, decltype(unfolded_forward) forward,
                    decltype(unfolded_backward) backward) {
    Convolution c = convolution(s);
    const Floats bias = pick(0, 1) == 1 ? normal(s.out) : Floats();
    for (size_t i = 0; i < c.y.size() && !bias.empty(); ++i) c.y[i] += bias[i % s.out];
    FoundMoments moments(s.out);
    Floats y = unwritten(c.y.size());
    Floats dx = unwritten(c.x.size());
    Floats dweight = unwritten(c.weight.size());
    forward(pool, s, c.x.data(), c.weight.data(), y.data(), moments.places(),
            bias.empty() ? nullptr : bias.data());
    backward(pool, s, c.x.data(), c.weight.data(), c.dy.data(), dx.data(), dweight.data());
    EXPECT_LT(error_of(y, c.y), 1e-5);
    EXPECT_LT(error_of(dx, c.dx), 1e-5);
    EXPECT_LT(error_of(dweight, c.dweight), 1e-5);
    moments.expect_of(y);
  }

  void expect_winograd_right(const Pool& pool, const ConvShape& s) {
    const Convolution c = convolution(s);
    FoundMoments moments(s.out);
    Floats y = unwritten(c.y.size());
    Floats dx = unwritten(c.x.size());
    Floats dweight = unwritten(c.weight.size());
    winograd_forward(pool, s, c.x.data(), c.weight.data(), y.data(), moments.places());
    moments.expect_of(y);
    winograd_backward(pool, s, c.x.data(), c.weight.data(), c.dy.data(), dx.data(), dweight.data());
    EXPECT_LT(error_of(y, c.y), 5e-5);
    EXPECT_LT(error_of(dx, c.dx), 5e-5);
    EXPECT_LT(error_of(dweight, c.dweight), 5e-5);
  }
};

TEST_P(Kernels, Winograd) {
  for (const int64_t stride : {1, 2}) {
    SCOPED_TRACE(stride);
    for_each_batch([&](const Pool& pool, int64_t batch) {
      const int64_t channels = batch > 7 ? 2 : batch > 3 ? 6 : 18;  // several blocks of them, and of tiles
      const int64_t side = stride * (batch == 7 ? 24 : 10);
      const ConvShape s{batch, pick(1, side), pick(1, side), 16 * pick(1, channels), 16 * pick(1, channels),
                        3,     stride};
      expect_winograd_right(pool, s);
    });
  }
}

TEST_P(Kernels, WinogradAtEveryOverhang) {
  for (const int64_t stride : {1, 2}) {
    for (int64_t size = 1; size <= 9 * stride; ++size) {
      SCOPED_TRACE(testing::Message() << "stride " << stride << ", height " << size);
      expect_winograd_right(threads(3),
                            {2, size, size % 2 == 0 ? size : 9 * stride + 1 - size, 16, 16, 3, stride});
    }
  }
}

TEST_P(Kernels, Unfolded) {
  for_each_batch_and_precision([&](const Pool& pool, int64_t batch, ProductType precision) {
    const int64_t side = batch > 3 ? 11 : 50;  // past a chunk of patches
    ConvShape s{batch,      pick(3, side), pick(3, side), pick(1, 35), pick(1, 35),
                pick(1, 3), pick(1, 3),    pick(0, 2),    precision};
    if (batch == 8) s = {batch, 8, 8, 3, 4, 3, 2, 1, precision};  // an image for all threads but one
    if (batch == 33 || batch == 2) s.size = s.stride = 1, s.padding = 0;
    expect_right(pool, s, unfolded_forward, unfolded_backward);
  });
}

TEST_P(Kernels, Grouped) {
  EXPECT_TRUE(grouped_fits({1, 1, 1, 1, 1}));
  EXPECT_FALSE(grouped_fits({1, 1, 1, 3, 3}));
  for (int64_t width = 1; grouped_fits({1, 1, 1, width, width}); width *= 2) {
    for_each_batch([&](const Pool& pool, int64_t batch) {
      const int64_t groups = pick(2, 2 + 70 / width);
      const int64_t size = pick(1, 7);
      const int64_t padding = pick(0, size);  // so that some outputs see nothing else
      const int64_t least = std::max<int64_t>(1, size - 2 * padding);
      const int64_t side = batch > 3 ? 7 : 40;  // past a chunk of lines
      const ConvShape s{batch, pick(least, side), pick(least, side), groups * width,    groups * width,
                        size,  pick(1, 3),        padding,           ProductType::fp32, groups};
      expect_right(pool, s, grouped_forward, grouped_backward);
    });
  }
}

TEST_P(Kernels, DropoutKeepsItsShareIndependentlyAndScalesIt) {
  constexpr int64_t kWidth = 1001;
  constexpr int64_t kCount = 1000 * kWidth - 5;
  const Floats ones(kCount, 1);
  const auto mask_of = [&](const Dropout& mask, int64_t thread_count = 3) {
    Floats factors = unwritten(kCount);
    dropout(threads(thread_count), mask, kCount, kWidth, ones.data(), factors.data());
    return factors;
  };
  for (const double rate : {0.001, 0.2, 0.5, 0.99}) {
    const Floats mask = mask_of({rate, 7});
    const auto expect_share = [&](int64_t found, int64_t of, double share) {
      EXPECT_NEAR(found, of * share, 5 * std::sqrt(of * share * (1 - share))) << rate;
    };
    const int64_t dropped = std::ranges::count(mask, 0.0F);
    expect_share(dropped, kCount, rate);
    EXPECT_EQ(std::ranges::count(mask, static_cast<float>(1 / (1 - rate))), kCount - dropped);
    const auto expect_independent = [&](const Floats& other, int64_t shift) {
      int64_t both = 0;
      for (int64_t i = 0; i < kCount / 2; ++i)
        both += mask[2 * i] == 0 && other[(2 * i + shift) % kCount] == 0;
      expect_share(both, kCount / 2, rate * rate);
    };
    for (const int64_t shift : {int64_t{1}, int64_t{3}, int64_t{17}, kWidth}) expect_independent(mask, shift);
    expect_independent(mask_of({rate, 8}), 0);
  }
  EXPECT_EQ(mask_of({0, 7}), ones);
  const Floats here = mask_of({0.2, 7});
  hwy::SetSupportedTargetsForTest(targets()[0]);
  EXPECT_EQ(mask_of({0.2, 7}, 1), here);
}

TEST_P(Kernels, ConvPool) {
  std::vector<ConvShape> shapes = {{7, 28, 28, 1, 6, 5, 1, 2}, {7, 14, 14, 6, 16, 5, 1, 0}};  // LeNet's
  for_each_batch([&](const Pool& pool, int64_t batch) {
    ConvShape s{batch, pick(6, 11), pick(6, 11), pick(1, 10), pick(1, 19), 5, 1, pick(0, 2)};
    if (batch == 7 || batch > 8 * pool.threads) {
      std::swap(shapes[0], shapes[1]);
      if (batch != 129) s = shapes[0], s.batch = batch;
    }
    expect_conv_pool_right(pool, s);
  });
}

TEST_P(Kernels, ConvPoolWithGroupsOfSamplesAndRowsOfSeveralVectors) {
  for (const int64_t out : {1, 3, 8, 9, 16, 17, 35})
    expect_conv_pool_right(threads(1),
                           {pick(9, 27), pick(6, 9), pick(13, 37), pick(1, 3), out, 5, 1, pick(0, 3)});
}

TEST_P(Kernels, GathersAndTransposesPictures) {
  for_each_batch([&](const Pool& pool, int64_t batch) {
    const int64_t rows = pick(1, 50);
    const int64_t columns = pick(1, 50);
    const int64_t values = rows * columns;
    std::vector<uint8_t> pixels(5 * values);
    for (uint8_t& pixel : pixels) pixel = static_cast<uint8_t>(pick(0, 255));
    std::vector<int64_t> samples(batch);
    for (int64_t& sample : samples) sample = pick(0, 4);
    Floats wanted;
    for (int64_t i = 0; i < batch * values; ++i) {
      const int64_t at = i % rows * columns + i % values / rows;
      wanted.push_back(static_cast<float>(pixels[samples[i / values] * values + at]) / 255);
    }
    Floats gathered = unwritten(wanted.size());
    Floats turned = gathered;
    gather_and_scale(pool, batch, values, pixels.data(), samples.data(), gathered.data());
    transpose_each(pool, batch, rows, columns, gathered.data(), turned.data());
    EXPECT_EQ(turned, wanted);
  });
}

TEST_P(Kernels, ConvPoolGivesASampleTheSameOutputsInAnyBatch) {
  for (const ConvShape& s : {ConvShape{21, 28, 28, 1, 6, 5, 1, 2}, ConvShape{21, 14, 14, 6, 16, 5, 1, 0}}) {
    const Floats x = normal(s.batch * s.height * s.width * s.in);
    const Floats weight = normal(s.out * 25 * s.in);
    const auto outputs = [&](const Pool& pool) {
      std::pair<Floats, std::vector<uint8_t>> found;
      found.first.resize(s.batch * s.out_height() / 2 * s.out_width() / 2 * s.out);
      found.second.resize(found.first.size());
      conv_pool_forward(pool, s, x.data(), weight.data(), x.data(), found.first.data(), found.second.data());
      return found;
    };
    EXPECT_EQ(outputs(threads(1)), outputs(threads(s.batch)));
  }
}

TEST_P(Kernels, Linear) {
  for_each_batch_and_precision([&](const Pool& pool, int64_t batch, ProductType precision) {
    const bool relu = pick(0, 1) == 1;
    const LinearShape s{batch, pick(1, 600), pick(1, 300), relu ? Nonlinearity::relu : Nonlinearity::none,
                        precision};
    Convolution c = convolution({batch, 1, 1, s.in, s.out, 1, 1, 0, precision});  // the same products
    const Floats bias = normal(s.out);
    Floats passed = c.dy;
    Doubles dbias(s.out);
    for (size_t i = 0; i < c.y.size(); ++i) {
      c.y[i] += bias[i % s.out];
      if (relu && c.y[i] <= 0) c.y[i] = passed[i] = 0;
      dbias[i % s.out] += passed[i];
    }
    c.differentiate({batch, 1, 1, s.in, s.out, 1, 1, 0}, passed);

    Floats y = unwritten(c.y.size());
    Floats dx = unwritten(c.x.size());
    Floats dweight = unwritten(c.weight.size());
    Floats db = unwritten(s.out);
    linear_forward(pool, s, c.x.data(), c.weight.data(), bias.data(), y.data());
    linear_backward(pool, s, c.x.data(), c.weight.data(), relu ? y.data() : nullptr, c.dy.data(), dx.data(),
                    dweight.data(), db.data());
    EXPECT_LT(error_of(y, c.y), 1e-5);
    EXPECT_LT(error_of(dx, c.dx), 1e-5);
    EXPECT_LT(error_of(dweight, c.dweight), 1e-5);
    EXPECT_LT(error_of(db, dbias), 1e-5);
  });
}

TEST_P(Kernels, Norm) {
  int variant = 0;
  for_each_batch([&](const Pool& pool, int64_t batch) {
    const bool relu = variant % 2 == 0;
    const bool with_shortcut = variant++ / 2 % 2 == 0;
    const int64_t rows = batch * pick(4, 20);
    const int64_t channels = variant % 3 == 0 ? 16 * pick(1, 5) : pick(1, 90);
    const int64_t count = rows * channels;
    const Floats x = normal(count, /*mean=*/20);  // far from zero, where a careless variance loses its digits
    const Floats shortcut = with_shortcut ? normal(count) : Floats(count);
    const Floats dy = normal(count);
    const Floats weight = normal(channels);
    const Floats bias = normal(channels);

    Floats mean = unwritten(channels), variance = mean, dweight = mean, dbias = mean;
    Floats y = unwritten(count), dx = y, dshortcut = y;
    channel_moments(pool, rows, channels, x.data(), {mean.data(), variance.data()});
    const Norm norm{rows, channels, relu, weight.data(), bias.data(), mean.data(), variance.data(), 1e-5};
    norm_forward(pool, norm, x.data(), with_shortcut ? shortcut.data() : nullptr, y.data());
    const bool passes_to_shortcut = with_shortcut && relu;  // or else that gets dy itself
    norm_backward(pool, norm, x.data(), passes_to_shortcut ? y.data() : nullptr, dy.data(), dx.data(),
                  passes_to_shortcut ? dshortcut.data() : nullptr, dweight.data(), dbias.data());

    Doubles true_mean(channels), true_variance(channels), true_dweight(channels), true_dbias(channels);
    Doubles true_y(count), passed(count), true_dx(count);
    const auto n = static_cast<double>(rows);
    const auto deviation = [&](int64_t i) { return std::sqrt(true_variance[i % channels] + 1e-5); };
    const auto standard = [&](int64_t i) { return (x[i] - true_mean[i % channels]) / deviation(i); };
    for (int64_t i = 0; i < count; ++i) true_mean[i % channels] += x[i] / n;
    for (int64_t i = 0; i < count; ++i)
      true_variance[i % channels] += std::pow(x[i] - true_mean[i % channels], 2) / n;
    for (int64_t i = 0; i < count; ++i) {
      true_y[i] =
          std::max(standard(i) * weight[i % channels] + bias[i % channels] + shortcut[i], relu ? 0.0 : -1e30);
      passed[i] = relu && y[i] == 0 ? 0 : dy[i];  // rounding may decide either way at zero
      true_dbias[i % channels] += passed[i];
      true_dweight[i % channels] += passed[i] * standard(i);
    }
    for (int64_t i = 0; i < count; ++i) {
      true_dx[i] = (passed[i] - (true_dbias[i % channels] + standard(i) * true_dweight[i % channels]) / n) *
                   weight[i % channels] / deviation(i);
    }
    EXPECT_LT(error_of(mean, true_mean), 1e-6);
    EXPECT_LT(error_of(variance, true_variance), 1e-5);
    EXPECT_LT(error_of(y, true_y), 2e-5);
    EXPECT_LT(error_of(dx, true_dx), 5e-5);
    EXPECT_LT(error_of(dweight, true_dweight), 2e-5);
    EXPECT_LT(error_of(dbias, true_dbias), 1e-5);
    if (passes_to_shortcut) {
      EXPECT_EQ(error_of(dshortcut, passed), 0);
    }
  });
}

// A ReLU or a maximum that swallowed NaN would hide a run that has diverged.
TEST_P(Kernels, KeepNan) {
  const Pool pool;
  const Floats ones(400, 1);
  Floats x = ones;
  x[35] = NAN;  // seen only by the last of the window's four positions
  Floats y(16);
  uint8_t winner = 0;
  conv_pool_forward(pool, {1, 6, 6, 1, 1, 5, 1, 0}, x.data(), ones.data(), ones.data(), y.data(), &winner);
  EXPECT_TRUE(std::isnan(y[0]));
  linear_forward(pool, {1, 36, 2, Nonlinearity::relu}, x.data(), ones.data(), ones.data(), y.data());
  EXPECT_TRUE(std::isnan(y[1]));
  x[35] = std::bit_cast<float>(0x7FFFFFFF);  // which rounding up would turn into zero
  linear_forward(pool, {1, 36, 1, Nonlinearity::gelu, ProductType::bf16}, x.data(), ones.data(), nullptr,
                 y.data());
  EXPECT_TRUE(std::isnan(y[0]));
  norm_forward(pool, {1, 16, true, ones.data(), ones.data(), ones.data(), ones.data(), 0}, &x[32], nullptr,
               y.data());
  EXPECT_TRUE(std::isnan(y[3]));
}

INSTANTIATE_TEST_SUITE_P(Targets, Kernels, testing::ValuesIn(targets()), target_name);

TEST_P(Kernels, RunOnTheTargetThatTheTestChose) {
  std::map<int64_t, std::string> names = {{HWY_AVX2, "avx2"}, {HWY_AVX3, "avx512"}, {HWY_NEON, "neon"}};
  EXPECT_EQ(simd_target(), names[GetParam()]);
}

}  // namespace
}  // namespace bench::kernels
