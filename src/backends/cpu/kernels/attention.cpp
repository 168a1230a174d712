// A thread takes a head at a time, packs its keys and values, and goes through its queries in strips. Only a
// strip's scores are ever held, and a causal strip stops at its last query's key. The backward pass works the
// scores out again.
#include <cmath>

#include "product.h"
#include "transformer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kStrip = 48;

/// The queries from `top` on, and the keys that the last of them sees.
struct Strip {
  Strip(const AttentionShape& shape, int64_t first)
      : top(first), rows(std::min(kStrip, shape.tokens - first)), keys(seen(shape, rows - 1)) {}
  int64_t seen(const AttentionShape& shape, int64_t row) const {
    return shape.causal ? std::min(shape.key_tokens, top + row + 1) : shape.key_tokens;
  }

  int64_t top, rows, keys;
};

float scale_of(const AttentionShape& shape) { return 1 / std::sqrt(static_cast<float>(shape.size)); }

/// Whole vectors of a row of scores, up to the strip's last key: `visit` gives those with keys that it sees.
template <class Visit>
HWY_INLINE void mask_row(float* row, int64_t seen, int64_t keys, const Visit& visit) {
  for_each_vector(seen, [&](int64_t at, int64_t lanes) BENCH_INLINE { store(visit(at, lanes), row + at); });
  for (int64_t at = round_up(seen, kLanes); at < keys; at += kLanes) store(zeros(), row + at);
}

/// A masked key's is exactly 0, or its gradients would be subnormal, which some processors are slow at.
HWY_INLINE Vector weight_of(const float* scores, int64_t lanes, float most, float scale) {
  const Vector below = hn::Mul(hn::Sub(load(scores, lanes), all(most)), all(scale));
  return first_of(hn::IfThenZeroElse(hn::Lt(below, all(-60)), bounded_exp(below)), lanes, zeros());
}

/// A strip's scores. With a mask they are scaled here, and otherwise as they are exponentiated.
void score(const AttentionShape& s, const PackedMatrix& keys, const Matrix& queries, int64_t index,
           const Strip& strip, float* scores, int64_t stride) {
  keys.multiply({strip.rows, strip.keys, s.size, queries, {}, scores, stride});
  const Vector scale = all(scale_of(s));
  for (int64_t row = 0; s.mask.values != nullptr && row < strip.rows; ++row, scores += stride) {
    const float* added = s.mask.at(index / s.heads, index % s.heads, strip.top + row);
    for_each_vector(strip.keys, [&](int64_t at, int64_t lanes) BENCH_INLINE {
      store(hn::MulAdd(load(scores + at, lanes), scale, load(added + at, lanes)), scores + at);
    });
  }
}

float scale_left(const AttentionShape& shape) { return shape.mask.values != nullptr ? 1 : scale_of(shape); }

void forward_heads(const AttentionShape& s, const Share& share, const AttentionInputs& in, const Heads& y,
                   float* softmax) {
  const PackedMatrix keys(s.size, s.key_tokens, s.precision);
  const PackedMatrix values(s.key_tokens, s.size, s.precision);
  const int64_t stride = odd_lines(s.key_tokens);
  const Buffer scores(kStrip * stride);
  const int64_t sharers = s.heads / s.key_heads;
  const float scale = scale_left(s);
  const bool drops = s.dropout.rate > 0;
  for (int64_t index = share.begin; index < share.end; ++index) {
    const int64_t sample = index / s.heads;
    const int64_t head = index % s.heads;
    if (index == share.begin || head % sharers == 0) {
      keys.pack(Matrix{in.keys.at(sample, head / sharers), in.keys.token_stride}.transposed());
      values.pack({in.values.at(sample, head / sharers), in.values.token_stride});
    }
    for (int64_t top = 0; top < s.tokens; top += kStrip) {
      const Strip strip(s, top);
      const Matrix queries{in.queries.at(sample, head, top), in.queries.token_stride};
      score(s, keys, queries, index, strip, scores.get(), stride);
      float* kept = softmax + 2 * (index * s.tokens + top);
      for (int64_t row = 0; row < strip.rows; ++row)
        kept[2 * row] = largest(strip.seen(s, row), &scores[row * stride]);
      for (int64_t row = 0; row < strip.rows; ++row) {
        float* line = &scores[row * stride];
        // A row that sees no key gives zeros, as in LibTorch.
        const bool blind = s.mask.values != nullptr && kept[2 * row] == -INFINITY;
        const float most = kept[2 * row] = blind ? 0 : kept[2 * row];
        const DropoutRow dropped(s.dropout, index * s.tokens + top + row);
        Vector sum = zeros();
        mask_row(line, strip.seen(s, row), strip.keys, [&](int64_t at, int64_t lanes) BENCH_INLINE {
          const Vector weight = weight_of(line + at, lanes, most, scale);
          sum = hn::Add(sum, weight);
          return drops ? hn::Mul(weight, dropped(at)) : weight;
        });
        kept[2 * row + 1] = blind ? 0 : 1 / sum_of(sum);
      }
      const Matrix weights{scores.get(), stride};
      values.multiply({strip.rows, s.size, strip.keys, weights, {}, y.at(sample, head, top), y.token_stride});
      for (int64_t row = 0; row < strip.rows; ++row)
        scale_row(s.size, kept[2 * row + 1], y.at(sample, head, top + row));
    }
  }
}

HWY_INLINE float dot(int64_t count, const float* a, const float* b) {
  Vector sum = zeros();
  for_each_vector(count, [&](int64_t at, int64_t lanes) BENCH_INLINE {
    sum = hn::MulAdd(load(a + at, lanes), load(b + at, lanes), sum);
  });
  return sum_of(sum);
}

/// A row's scores become its weights, and the weights' gradient becomes the scores'. `mean` is that
/// gradient's mean under the weights.
HWY_INLINE void differentiate_row(const AttentionShape& s, int64_t row, int64_t seen, int64_t keys,
                                  const float* softmax, float mean, float* scores, float* gradient,
                                  float* dmask) {
  const float scale = scale_left(s);
  const Vector whole_scale = all(scale_of(s));
  const float most = softmax[2 * row];
  const Vector inverse = all(softmax[2 * row + 1]);
  const DropoutRow dropped(s.dropout, row);
  const bool drops = s.dropout.rate > 0;
  mask_row(scores, seen, keys, [&](int64_t at, int64_t lanes) BENCH_INLINE {
    const Vector weight = hn::Mul(weight_of(scores + at, lanes, most, scale), inverse);
    const Vector factor = drops ? dropped(at) : all(1);
    const Vector slope = hn::Mul(weight, hn::MulSub(load(gradient + at, lanes), factor, all(mean)));
    if (dmask != nullptr) store(slope, dmask + row * keys + at, lanes);
    store(hn::Mul(slope, whole_scale), gradient + at);
    return hn::Mul(weight, factor);
  });
  for (int64_t at = round_up(seen, kLanes); at < keys; at += kLanes) store(zeros(), gradient + at);
}

void backward_heads(const AttentionShape& s, const Share& share, const AttentionInputs& in, const Heads& y,
                    const float* softmax, const Heads& dy, const AttentionInputs& out, float* dmask) {
  const PackedMatrix keys_across(s.size, s.key_tokens, s.precision);
  const PackedMatrix values_across(s.size, s.key_tokens, s.precision);
  const PackedMatrix keys(s.key_tokens, s.size, s.precision);
  const int64_t stride = odd_lines(s.key_tokens);
  const Buffer weights(kStrip * stride);
  const Buffer dscores(kStrip * stride);
  const int64_t sharers = s.heads / s.key_heads;
  const Strip last(s, (s.tokens - 1) / kStrip * kStrip);
  for (int64_t index = share.begin; index < share.end; ++index) {
    const int64_t sample = index / s.heads;
    const int64_t head = index % s.heads;
    if (index == share.begin || head % sharers == 0) {
      const Matrix own_keys{in.keys.at(sample, head / sharers), in.keys.token_stride};
      keys_across.pack(own_keys.transposed());
      keys.pack(own_keys);
      values_across.pack(Matrix{in.values.at(sample, head / sharers), in.values.token_stride}.transposed());
    }
    for (int64_t unseen = last.keys; unseen < s.key_tokens; ++unseen) {
      std::fill_n(out.keys.at(sample, head, unseen), s.size, 0.0F);
      std::fill_n(out.values.at(sample, head, unseen), s.size, 0.0F);
    }
    for (int64_t top = last.top; top >= 0; top -= kStrip) {  // the last strip starts every key's sums
      const Strip strip(s, top);
      const Matrix queries{in.queries.at(sample, head, top), in.queries.token_stride};
      const Matrix arriving{dy.at(sample, head, top), dy.token_stride};
      score(s, keys_across, queries, index, strip, weights.get(), stride);
      values_across.multiply({strip.rows, strip.keys, s.size, arriving, {}, dscores.get(), stride});
      float means[kStrip];
      for (int64_t row = 0; row < strip.rows; ++row)
        means[row] = dot(s.size, y.at(sample, head, top + row), arriving.from(row, 0).values);
      for (int64_t row = 0; row < strip.rows; ++row) {
        differentiate_row(s, index * s.tokens + top + row, strip.seen(s, row), strip.keys, softmax,
                          means[row], &weights[row * stride], &dscores[row * stride], dmask);
      }
      float* dqueries = out.queries.at(sample, head, top);
      const Matrix slopes{dscores.get(), stride};
      keys.multiply({strip.rows, s.size, strip.keys, slopes, {}, dqueries, out.queries.token_stride});
      const auto add_to = [&](const Heads& sums, const float* by_query, const Matrix& b) {
        multiply({strip.keys, s.size, strip.rows, Matrix{by_query, stride}.transposed(), b,
                  sums.at(sample, head), sums.token_stride, s.precision, /*accumulate=*/top < last.top});
      };
      add_to(out.values, weights.get(), arriving);
      add_to(out.keys, dscores.get(), queries);
    }
  }
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(forward_heads);
HWY_EXPORT(backward_heads);

void attention_forward(const Pool& pool, const AttentionShape& shape, const AttentionInputs& inputs,
                       const Heads& y, float* softmax) {
  share_out(pool, shape.batch * shape.heads, [&](const Share& share) {
    HWY_DYNAMIC_DISPATCH(forward_heads)(shape, share, inputs, y, softmax);
  });
}

void attention_backward(const Pool& pool, const AttentionShape& shape, const AttentionInputs& inputs,
                        const Heads& y, const float* softmax, const Heads& dy,
                        const AttentionInputs& gradients, float* dmask) {
  share_out(pool, shape.batch * shape.heads, [&](const Share& share) {
    HWY_DYNAMIC_DISPATCH(backward_heads)(shape, share, inputs, y, softmax, dy, gradients, dmask);
  });
}

}  // namespace bench::kernels
#endif
