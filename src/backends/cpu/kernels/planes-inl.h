// Moves samples to and from vectors in which each has a lane. Included once for each SIMD target, after
// highway.h.
#if defined(BENCH_PLANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BENCH_PLANES_INL_H
#undef BENCH_PLANES_INL_H
#else
#define BENCH_PLANES_INL_H
#endif

#include "conv_pool-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {

using Integers = hn::RebindToSigned<Tag>;

/// Whether the share's samples from `first` on fill a vector well.
inline bool makes_a_group(const Share& share, int64_t first) { return 2 * (share.end - first) > kLanes; }

/// Puts a vector at place(i) for each of `count` values, and of the rest of their last square. Samples are
/// `stride` apart, and the lanes that have none get zeros.
template <class Place>
HWY_INLINE void to_lanes(const float* from, int64_t samples, int64_t stride, int64_t count,
                         const Place place) {
  for_each_vector(count, [&](int64_t at, int64_t lanes) BENCH_INLINE {
    Vector square[kLanes];
    BENCH_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = i < samples ? load(from + i * stride + at, lanes) : zeros();
    transpose_square(square);
    BENCH_UNROLL
    for (int i = 0; i < kLanes; ++i) store(square[i], place(at + i));
  });
}

template <class Place>
HWY_INLINE void from_lanes(const Place place, int64_t count, float* to, int64_t samples, int64_t stride) {
  for_each_vector(count, [&](int64_t at, int64_t lanes) BENCH_INLINE {
    Vector square[kLanes];
    BENCH_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = load(place(at + i));
    transpose_square(square);
    BENCH_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (i < samples) store(square[i], to + i * stride + at, lanes);
    }
  });
}

/// The inputs of a group of samples, or their gradients: [channel][pixel][lane], with a border that starts as
/// zeros.
class Planes {
 public:
  explicit Planes(const PooledShape& shape)
      : shape_(shape),
        places_(round_up(shape.inputs, kLanes), static_cast<int32_t>(shape.in * shape.pixels)),
        values_((shape.in * shape.pixels + 1) * kLanes, 0.0F) {
    for (int64_t c = 0; c < shape.in; ++c) {
      for (int64_t y = 0; y < shape.height; ++y) {
        for (int64_t x = 0; x < shape.width; ++x)
          places_[(y * shape.width + x) * shape.in + c] =
              static_cast<int32_t>(c * shape.pixels + shape.first_pixel(y) + x);
      }
    }
  }

  /// Rows count from the border's first.
  float* row(int64_t channel, int64_t y) const {
    return &values_[(channel * shape_.pixels + y * shape_.padded_width) * kLanes];
  }
  void clear() const { std::fill_n(values_.get(), shape_.in * shape_.pixels * kLanes, 0.0F); }
  void read(const float* x, int64_t samples) const {
    to_lanes(x, samples, shape_.inputs, shape_.inputs, Place{values_.get(), places_.get()});
  }
  void write(float* x, int64_t samples) const {
    from_lanes(Place{values_.get(), places_.get()}, shape_.inputs, x, samples, shape_.inputs);
  }

 private:
  struct Place {
    float* operator()(int64_t input) const { return values + places[input] * kLanes; }
    float* values;
    const int32_t* places;
  };

  const PooledShape& shape_;
  Buffer<int32_t> places_;  // of each input. Those beyond the last go to a spare vector
  Buffer<> values_;
};

}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
