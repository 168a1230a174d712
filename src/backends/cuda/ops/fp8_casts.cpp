#include "fp8_casts.h"

namespace bench::ops {
namespace {

struct KnownAmax {
  c10::weak_intrusive_ptr<c10::StorageImpl> storage;
  int64_t count;
  Tensor amax;
};
thread_local std::optional<KnownAmax> known_amax;

Tensor amax_of(const Tensor& x) {
  if (known_amax && known_amax->storage._unsafe_get_target() == x.storage().unsafeGetStorageImpl() &&
      known_amax->count == x.numel())
    return std::exchange(known_amax, std::nullopt)->amax;
  constexpr int64_t kThreads = 256;
  constexpr int64_t kResidentBlocks = 3;
  Tensor amax = x.new_zeros({gpu::kAmaxFloats}, torch::kFloat);
  Launch launch(x, "find_amax", x.scalar_type());
  launch.run(
      {std::min(parts_of(x.numel(), kThreads * gpu::kPack), kResidentBlocks * limits_of(x).processors), 1},
      {kThreads, 1}, 0, gpu::Amax{x.numel(), launch(x), launch(amax)});
  return amax;
}

}  // namespace

Tensor amax_for(const Tensor& x, bool wanted) {
  if (!wanted || !x.defined()) return {};
  known_amax = {x.storage().getWeakStorageImpl(), x.numel(), x.new_zeros({gpu::kAmaxFloats}, torch::kFloat)};
  return known_amax->amax;
}

Fp8Layouts cast_to_fp8(const Tensor& matrix, torch::ScalarType type, bool plain, bool transposed) {
  const gpu::Matrix shape{matrix.size(0), matrix.size(1)};
  const int64_t pitch = parts_of(shape.rows, kFp8Multiple) * kFp8Multiple;
  const Tensor amax = amax_of(matrix);
  const Tensor inverse_scale = float_buffer(matrix, {});
  Fp8Layouts casts{{plain ? at::empty_like(matrix, type) : Tensor(), inverse_scale},
                   {transposed ? matrix.new_empty({shape.columns, pitch}, type) : Tensor(), inverse_scale}};
  Launch launch(matrix, "cast_fp8", matrix.scalar_type(), type == kFp8Values ? gpu::kE4m3 : gpu::kE5m2);
  launch.run({parts_of(shape.rows, gpu::kFp8Tile) * parts_of(shape.columns, gpu::kFp8Tile), 1}, {256, 1}, 0,
             gpu::CastFp8{shape, launch(matrix), launch(amax), launch(casts.plain.values),
                          launch(casts.transposed.values), pitch, launch(inverse_scale)});
  return casts;
}

}  // namespace bench::ops
