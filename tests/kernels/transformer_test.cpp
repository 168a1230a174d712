#include "backends/cpu/kernels/transformer.h"

#include <numbers>
#include <numeric>

#include "fixture.h"

namespace bench::kernels {
namespace {

class Transformer : public KernelTest {};

/// batch x tokens x heads x size, as a projection leaves them.
struct Projected {
  int64_t heads, tokens, size;
  Floats values;

  Heads view() { return {values.data(), tokens * heads * size, size, heads * size}; }
  int64_t at(int64_t sample, int64_t head, int64_t token) const {
    return ((sample * tokens + token) * heads + head) * size;
  }
  Projected blank(int64_t with_heads) const {
    return {with_heads, tokens, size, unwritten(values.size() / heads * with_heads)};
  }
};

struct ExactAttention {
  ExactAttention(const AttentionShape& s, const Projected& q, const Projected& k, const Projected& v,
                 const Projected& dy)
      : y(q.values.size()),
        dq(y),
        dk(k.blank(s.heads).values.size()),
        dv(dk),
        dmask(s.batch * s.heads * s.tokens * s.key_tokens) {
    const double scale = 1 / std::sqrt(s.size);
    Floats factors(s.batch * s.heads * s.tokens * s.key_tokens, 1);
    dropout({}, s.dropout, std::ssize(factors), s.key_tokens, factors.data(), factors.data());
    const auto dot = [&](const Projected& a, int64_t i, const Projected& b, int64_t j) {
      double sum = 0;
      for (int64_t d = 0; d < s.size; ++d) sum += double{a.values[i + d]} * b.values[j + d];
      return sum;
    };
    for (int64_t row = 0; row < s.batch * s.tokens * s.heads; ++row) {
      const int64_t sample = row / s.heads / s.tokens;
      const int64_t seen = s.causal ? std::min(row / s.heads % s.tokens + 1, s.key_tokens) : s.key_tokens;
      const auto key = [&](int64_t j) { return k.at(sample, row % s.heads / (s.heads / s.key_heads), j); };
      Doubles weights(seen);
      const int64_t token = row / s.heads % s.tokens;
      const float* kept = &factors[((sample * s.heads + row % s.heads) * s.tokens + token) * s.key_tokens];
      for (int64_t j = 0; j < seen; ++j) {
        const double added = s.mask.values != nullptr ? s.mask.at(sample, row % s.heads, token)[j] : 0;
        weights[j] = std::exp(scale * dot(q, row * s.size, k, key(j)) + added);
      }
      const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
      if (sum == 0) continue;
      double mean = 0;
      for (int64_t j = 0; j < seen; ++j)
        mean += (weights[j] /= sum) * kept[j] * dot(dy, row * s.size, v, key(j));
      for (int64_t j = 0; j < seen; ++j) {
        const double dscore = scale * weights[j] * (kept[j] * dot(dy, row * s.size, v, key(j)) - mean);
        dmask[kept - factors.data() + j] = dscore / scale;
        const int64_t own = ((sample * s.key_tokens + j) * s.heads + row % s.heads) * s.size;
        for (int64_t d = 0; d < s.size; ++d) {
          y[row * s.size + d] += weights[j] * kept[j] * v.values[key(j) + d];
          dq[row * s.size + d] += dscore * k.values[key(j) + d];
          dk[own + d] += dscore * q.values[row * s.size + d];
          dv[own + d] += weights[j] * kept[j] * dy.values[row * s.size + d];
        }
      }
    }
  }

  Doubles y, dq, dk, dv, dmask;
};

class Attention : public KernelTest {
 protected:
  void expect_right(const Pool& pool, const AttentionShape& s) {
    const auto draw = [&](int64_t heads, int64_t length) {
      return Projected{heads, length, s.size, normal_in(s.precision, s.batch * heads * length * s.size)};
    };
    Projected q = draw(s.heads, s.tokens), k = draw(s.key_heads, s.key_tokens),
              v = draw(s.key_heads, s.key_tokens);
    Projected dy = draw(s.heads, s.tokens);
    Projected y = q.blank(s.heads), dq = y, dk = k.blank(s.heads), dv = dk;
    Floats softmax = unwritten(2 * s.batch * s.heads * s.tokens);
    const bool learns_mask = s.mask.values != nullptr && !s.causal;
    Floats dmask = unwritten(s.batch * s.heads * s.tokens * s.key_tokens);
    attention_forward(pool, s, {q.view(), k.view(), v.view()}, y.view(), softmax.data());
    attention_backward(pool, s, {q.view(), k.view(), v.view()}, y.view(), softmax.data(), dy.view(),
                       {dq.view(), dk.view(), dv.view()}, learns_mask ? dmask.data() : nullptr);
    const ExactAttention exact(s, q, k, v, dy);
    if (learns_mask) {
      expect_close(dmask, exact.dmask, s.precision, 3e-5);
      EXPECT_GE(std::ranges::count(dmask, 0), std::ranges::count(exact.dmask, 0));  // and no subnormals
    }
    expect_close(y.values, exact.y, s.precision, 1e-5);
    expect_close(dq.values, exact.dq, s.precision, 3e-5);
    expect_close(dk.values, exact.dk, s.precision, 3e-5);
    expect_close(dv.values, exact.dv, s.precision, 3e-5);
  }
};
INSTANTIATE_TEST_SUITE_P(Targets, Attention, testing::ValuesIn(targets()), target_name);

TEST_P(Attention, IsExact) {
  int variant = 0;
  for_each_batch_and_precision([&](const Pool& pool, int64_t tokens, ProductType precision) {
    const int64_t key_heads = pick(1, 2);
    const AttentionShape s{pick(1, 2),
                           key_heads * pick(1, 3),
                           tokens,
                           pick(3, 70),
                           key_heads,
                           tokens > 1 && variant % 3 > 0 ? tokens : pick(2, 100),
                           tokens > 1 && variant / 2 % 4 > 0,
                           precision};
    ++variant;
    expect_right(pool, s);
  });
}

TEST_P(Attention, WithDropoutAndMasks) {
  int variant = 0;
  for_each_batch_and_precision([&](const Pool& pool, int64_t more, ProductType precision) {
    const int64_t tokens = 10 + more;
    const int kind = variant++ / 2;
    AttentionShape s{2, 4, tokens, pick(3, 70), 2, tokens + pick(0, 9), /*causal=*/kind % 4 == 0, precision};
    if (kind % 3 < 2) s.dropout = {0.3, static_cast<uint64_t>(variant)};
    Floats mask = normal(s.batch * tokens * s.key_tokens);  // for all heads
    for (int64_t i = 0; i < std::ssize(mask); ++i) {
      if (mask[i] > 1 || i / s.key_tokens == 2) mask[i] = -INFINITY;  // and one whole row
    }
    if (kind % 3 > 0) s.mask = {mask.data(), tokens * s.key_tokens, 0, s.key_tokens};
    expect_right(pool, s);
  });
}

TEST_P(Transformer, AttentionTakesScoresWhoseExponentialsWouldOverflow) {
  Projected q{1, 2, 1, {100, 100}}, k{1, 2, 1, {-50, 50}}, v{1, 2, 1, {3, 7}}, y = q.blank(1);
  Floats softmax(4);
  attention_forward({}, {1, 1, 2, 1, 1, 2, /*causal=*/true}, {q.view(), k.view(), v.view()}, y.view(),
                    softmax.data());
  EXPECT_EQ(y.values, (Floats{3, 7}));
}

TEST_P(Transformer, Rope) {
  for_each_batch([&](const Pool& pool, int64_t tokens) {
    const int64_t half = pick(1, 40);
    RopeShape s{pick(1, 3), pick(1, 4), tokens, 2 * half, /*backward=*/false};
    Projected x{s.heads, tokens, s.size, normal(s.batch * s.heads * tokens * s.size)};
    const Floats cosines = normal(tokens * s.size);
    const Floats sines = normal(tokens * s.size);
    Doubles turned(x.values.size());
    Doubles transposed(x.values.size());
    for (int64_t at = 0; at < std::ssize(turned); ++at) {
      const int64_t angle = at / s.size / s.heads % tokens * s.size + at % s.size;
      const int64_t partner = at % s.size < half ? at + half : at - half;
      const double sine = partner > at ? -sines[angle] : sines[angle];
      turned[at] = double{cosines[angle]} * x.values[at] + sine * x.values[partner];
      transposed[at] += double{cosines[angle]} * x.values[at];
      transposed[partner] += sine * x.values[at];
    }
    for (const Doubles* expected : {&turned, &transposed}) {
      Projected y = x.blank(s.heads);
      s.backward = expected == &transposed;
      rope(pool, s, x.view(), cosines.data(), sines.data(), y.view());
      EXPECT_LT(error_of(y.values, *expected), 2e-6);
    }
  });
}

TEST_P(Transformer, RowNorm) {
  int variant = 0;
  for_each_batch([&](const Pool& pool, int64_t rows) {
    const bool centred = variant % 2 == 0;
    const bool summed = variant++ / 2 % 2 == 0;
    const int64_t width = pick(5, 600);
    const Floats x = normal(rows * width, centred ? 10 : 0);  // where a careless variance loses its digits
    const Floats branch = summed ? normal(rows * width) : Floats(x.size());
    const Floats dsum = summed ? normal(rows * width) : Floats(x.size());
    const Floats dy = normal(rows * width), weight = normal(width),
                 bias = centred ? normal(width) : Floats(width);
    Floats sum = summed ? unwritten(x.size()) : x, y = unwritten(x.size()), dx = y;
    Floats moments = unwritten(2 * rows), dweight = unwritten(width), dbias = dweight;
    const RowNorm norm{rows, width, weight.data(), centred ? bias.data() : nullptr, 0.25};
    row_norm_forward(pool, norm, x.data(), summed ? branch.data() : nullptr, sum.data(), y.data(),
                     moments.data());
    row_norm_backward(pool, norm, sum.data(), moments.data(), dy.data(), summed ? dsum.data() : nullptr,
                      dx.data(), dweight.data(), dbias.data());

    Doubles true_sum(x.size()), true_y(x.size()), true_dx(x.size()), true_dweight(width), true_dbias(width);
    for (size_t at = 0; at < x.size(); ++at) true_sum[at] = double{x[at]} + branch[at];
    for (int64_t first = 0; first < rows * width; first += width) {
      const auto mean_of = [&](const auto& term) {
        double total = 0;
        for (int64_t i = 0; i < width; ++i) total += term(i);
        return total / static_cast<double>(width);
      };
      const double mean = centred ? mean_of([&](int64_t i) { return true_sum[first + i]; }) : 0;
      const double deviation =
          std::sqrt(0.25 + mean_of([&](int64_t i) { return std::pow(true_sum[first + i] - mean, 2); }));
      const auto standard = [&](int64_t i) { return (true_sum[first + i] - mean) / deviation; };
      const auto arriving = [&](int64_t i) { return double{dy[first + i]} * weight[i]; };
      const double shift = centred ? mean_of(arriving) : 0;
      const double slope = mean_of([&](int64_t i) { return arriving(i) * standard(i); });
      for (int64_t i = 0; i < width; ++i) {
        true_y[first + i] = standard(i) * weight[i] + bias[i];
        true_dx[first + i] = (arriving(i) - shift - standard(i) * slope) / deviation + dsum[first + i];
        true_dweight[i] += dy[first + i] * standard(i);
        true_dbias[i] += dy[first + i];
      }
    }
    EXPECT_LT(error_of(sum, true_sum), 1e-6);
    EXPECT_LT(error_of(y, true_y), 2e-5);
    EXPECT_LT(error_of(dx, true_dx), 2e-5);
    EXPECT_LT(error_of(dweight, true_dweight), 2e-5);
    EXPECT_LT(error_of(dbias, true_dbias), 1e-5);
  });
}

TEST_P(Transformer, GeluFromEndToEnd) {
  Floats x = {-1e15F, -1e4F, -50, 50, 1e4F, 1e15F};
  for (int step = -1200; step <= 1200; ++step) x.push_back(static_cast<float>(step) / 100);
  const float one = 1;
  for (const Nonlinearity kind : {Nonlinearity::gelu, Nonlinearity::tanh_gelu}) {
    const auto share = [&](double value) {
      if (kind == Nonlinearity::gelu) return std::erfc(-value / std::numbers::sqrt2) / 2;
      return (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (value + 0.044715 * std::pow(value, 3)))) / 2;
    };
    Floats y = unwritten(x.size()), slopes = y;
    linear_forward({}, {1, 1, std::ssize(x), kind}, &one, x.data(), nullptr, y.data(), slopes.data());
    for (size_t i = 0; i < x.size(); ++i) {
      const double value = x[i];
      EXPECT_NEAR(y[i], value * share(value), 4e-7 * std::max(1.0, value)) << value;
      EXPECT_NEAR(slopes[i], share(value) + value * (share(value + 1e-5) - share(value - 1e-5)) / 2e-5, 3e-6)
          << value;
    }
  }
}

TEST_P(Transformer, Swiglu) {
  for_each_batch_and_precision([&](const Pool& pool, int64_t batch, ProductType precision) {
    const LinearShape s{batch, pick(1, 30), pick(1, 200), Nonlinearity::none, precision};
    const Floats x = normal_in(precision, batch * s.in), dy = normal(batch * s.out);
    const Floats gate = normal_in(precision, s.out * s.in), up = normal_in(precision, s.out * s.in);
    Doubles true_y(dy.size()), true_dx(x.size()), true_dgate(gate.size()), true_dup(up.size());
    for (int64_t at = 0; at < batch * s.out; ++at) {
      const int64_t input = at / s.out * s.in;
      const int64_t unit = at % s.out * s.in;
      double g = 0;
      double u = 0;
      for (int64_t k = 0; k < s.in; ++k)
        g += double{x[input + k]} * gate[unit + k], u += double{x[input + k]} * up[unit + k];
      const double open = 1 / (1 + std::exp(-g));
      true_y[at] = g * open * u;
      const double dg = dy[at] * u * open * (1 + g * (1 - open));
      const double du = dy[at] * g * open;
      for (int64_t k = 0; k < s.in; ++k) {
        true_dx[input + k] += dg * gate[unit + k] + du * up[unit + k];
        true_dgate[unit + k] += dg * x[input + k];
        true_dup[unit + k] += du * x[input + k];
      }
    }
    Floats y = unwritten(dy.size()), gate_slopes = y, up_slopes = y;
    Floats dx = unwritten(x.size()), dgate = unwritten(gate.size()), dup = dgate;
    const Branch gate_branch{gate.data(), nullptr, gate_slopes.data(), dgate.data()};
    const Branch up_branch{up.data(), nullptr, up_slopes.data(), dup.data()};
    swiglu_forward(pool, s, x.data(), gate_branch, up_branch, y.data());
    swiglu_backward(pool, s, x.data(), gate_branch, up_branch, dy.data(), dx.data());
    EXPECT_LT(error_of(y, true_y), 1e-5);
    expect_close(dx, true_dx, precision, 1e-5);
    expect_close(dgate, true_dgate, precision, 2e-5);
    expect_close(dup, true_dup, precision, 2e-5);
  });
}

INSTANTIATE_TEST_SUITE_P(Targets, Transformer, testing::ValuesIn(targets()), target_name);

}  // namespace
}  // namespace bench::kernels
