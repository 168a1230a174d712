// A run's large tensors, from its start, played through CUDA's allocator. Their order counts: a tensor that
// lasts keeps the whole segment that it was cut from, which may have been made for the logits.
#include "bench/base/ranges.h"
#include "data/readers/corpus.h"
#include "sized.h"

namespace bench::transformer::decoder {
namespace sized {
namespace {

constexpr double kFullBucketValues = 1 << 22;  // of Shards, outside the blocks

WeightType product_type(const Spec& spec) {
  if (!is_16_bit(spec.precision)) return WeightType::fp32;
  return spec.precision == Precision::fp16 ? WeightType::fp16 : WeightType::bf16;
}

/// GradientExchange's.
void keep_buckets(MemoryTape& tape, const std::vector<Matrix*>& trained, WeightType type) {
  double values = 0;
  double full = 1 << 18;
  for (size_t left = trained.size(); left-- > 0;) {
    values += trained[left]->values();
    if (values < full && left > 0) continue;
    tape.keep(std::exchange(values, 0) * size_of(type));
    full = 1 << 21;
  }
}

/// The tuned feed's inputs and targets. Only of synthetic data does a Spec tell how much there is.
void keep_data(MemoryTape& tape, const Spec& spec, int64_t length) {
  if (!spec.tuned() || spec.data != "synthetic") return;
  const int64_t windows = std::min((io::kSyntheticTrainTokens - 1) / length, spec.limit.value_or(INT64_MAX));
  for (int part = 0; part < 2; ++part) tape.keep(8 * real(windows * length));
}

struct Recording {
  MemoryEvents setup, first_batch, later_batch, update, zero_grad;
};

Recording record_run(const Spec& spec, int64_t capability) {
  const Description d(spec);
  const WeightType type = product_type(spec);
  const int moments = spec.optimizer == "sgd" ? 1 : 2;
  const bool fused = spec.tuned() || needs_loss_scaling(spec.precision);
  const bool exchanges = spec.ranks > 1 && !spec.independent && !spec.shards();
  Recording run;

  MemoryTape tape(capability == 90 ? 32 << 20 : 8320 << 10);
  Weights weights(tape, d, spec);
  tape.keep(d.family.rotary ? 8 * real(d.length * d.head_size) : 0);  // RoPE's table
  for (const double length : {2, 3}) {
    record_pass(tape, weights, d,
                {capability, 1, length, spec.shards() ? type : WeightType::fp32, /*probes=*/true});
    weights.zero_grad();
  }
  const std::vector<Matrix> updated = weights.begin_training();
  if (spec.tuned() && type != WeightType::fp32 && !spec.shards()) weights.cast_ahead();
  const auto keep_moments = [&] {
    for (const Matrix& one : updated) {
      for (int moment = 0; moment < moments; ++moment) tape.keep(one.bytes());
    }
  };
  if (spec.tuned()) tape.empty_cache();  // after the update's trial
  if (fused) keep_moments();
  if (exchanges) keep_buckets(tape, weights.trained, spec.exchange);
  keep_data(tape, spec, d.length);
  tape.end_setup();
  run.setup = tape.cut();

  const auto record_batch = [&](bool first) {
    record_pass(tape, weights, d,
                {.capability = capability,
                 .samples = rank_samples(spec),
                 .length = real(d.length),
                 .type = type,
                 .tuned = spec.tuned(),
                 .checkpoints = spec.checkpoints(),
                 .keeps_casts = !spec.shards(),
                 .tries_kernels = spec.tuned() && first});
    weights.end_backward();
    return tape.cut();
  };
  run.first_batch = record_batch(true);
  if (spec.accumulate > 1) run.later_batch = record_batch(false);

  for (Matrix* one : weights.trained) {
    if (exchanges && one->type == spec.exchange) one->gradient = {};  // for its place in a bucket
  }
  if (!fused) keep_moments();
  std::vector<Buffer> roots;  // of Adam's second moments
  for (size_t i = 0; !fused && moments == 2 && i < updated.size(); ++i)
    roots.push_back(tape.allocate(updated[i].bytes()));
  roots.clear();
  run.update = tape.cut();
  weights.zero_grad();
  run.zero_grad = tape.cut();
  return run;
}

}  // namespace

Weights::Weights(MemoryTape& tape, const Description& d, const Spec& spec) : tape_(tape), spec_(spec) {
  const auto matrix = [&](int64_t rows, int64_t columns, bool adapter = false) {
    return Matrix{real(rows), real(columns), adapter ? WeightType::fp32 : spec.weights,
                  adapter == (spec.lora > 0) && rows * columns > 0};
  };
  words = matrix(d.words, d.width);
  positions = matrix(d.positions, d.width);
  head = matrix(d.tied ? 0 : d.words, d.width);
  std::vector<Projection> block;
  for (const auto& [in, out, biased] : linear_layers(d))
    block.push_back({matrix(out, in), matrix(spec.lora, in, true), matrix(out, spec.lora, true), biased});
  if (d.family.rotary) block[0].joins_next = block[1].joins_next = block[4].joins_next = true;
  blocks.assign(d.layers, block);

  const bool divides_all = spec.shards() && spec.lora == 0;
  const bool divides_blocks = divides_all || spec.shard == ShardMode::full;
  const double open = positions.values() + (words.values() < kFullBucketValues ? words.values() : 0);
  const bool head_joins = open > 0 && open < kFullBucketValues;
  std::vector<Matrix*> first = {&words, &positions};
  if (head_joins) first.push_back(&head);
  if (divides_all) divide(first, std::nullopt, /*adapters=*/false);
  for (int64_t layer = 0; divides_blocks && layer < d.layers; ++layer) {
    std::vector<Matrix*> own;
    for (Projection& one : blocks[layer]) own.push_back(&one.weight);
    divide(own, layer, /*adapters=*/false);
  }
  if (divides_all && !head_joins) divide({&head}, std::nullopt, /*adapters=*/false);

  double joined_bytes = 0;
  const auto place = [&](Matrix& one, bool divided, bool joins_next = false) {
    if (!divided) joined_bytes += one.bytes();
    if (!joins_next) tape.keep(std::exchange(joined_bytes, 0));
    if (one.trains) trained.push_back(&one);
  };
  place(words, divides_all);
  place(positions, divides_all);
  for (std::vector<Projection>& own : blocks) {
    for (Projection& one : own) {
      place(one.weight, divides_blocks, one.joins_next);
      if (spec.lora > 0) trained.insert(trained.end(), {&one.lora_a, &one.lora_b});
    }
  }
  place(head, divides_all);
  for (size_t i = 0; spec.lora > 0 && i < trained.size(); ++i)
    whole_adapters_.push_back(tape.allocate(trained[i]->bytes()));
}

void Weights::divide(const std::vector<Matrix*>& matrices, std::optional<int64_t> block, bool adapters) {
  const double ranks = real(spec_.ranks);
  const bool shares = block && spec_.shard == ShardMode::full;
  Bucket bucket{block};
  double values = 0;
  for (Matrix* one : matrices) {
    const WeightType stored = one->type;
    if (!adapters && (one->trains || stored == WeightType::fp32)) one->type = product_type(spec_);
    bucket.members.push_back(one);
    values += one->values();
    if (values == 0 || (one != matrices.back() && (block || values < kFullBucketValues))) continue;

    bucket.piece = {rounded_up(std::exchange(values, 0) / ranks, 64), 1, stored};
    if (!shares || *block < 2) tape_.keep(ranks * bucket.piece.values() * size_of(one->type));
    if (shares || stored != one->type) tape_.keep(bucket.piece.bytes());
    if (!bucket.members[0]->trains) continue;
    tape_.keep(bucket.piece.bytes());  // its gradient
    buckets_.push_back(std::exchange(bucket, {block}));
  }
}

std::vector<Matrix> Weights::begin_training() {
  if (spec_.shards() && spec_.lora > 0) {
    divide(trained, std::nullopt, /*adapters=*/true);
    whole_adapters_.clear();
  }
  if (spec_.shards()) return mapped(buckets_, &Bucket::piece);
  return mapped(trained, [](const Matrix* one) { return *one; });
}

void Weights::cast_ahead() {
  double rows = 0;
  for (std::vector<Projection>& block : blocks) {
    for (Projection& one : block) {
      if (!one.weight.trains || one.weight.type != WeightType::fp32) return;
      one.weight.has_kept_cast = true;
      rows += one.weight.rows;
      if (!one.joins_next) tape_.keep(2 * padded_rows(std::exchange(rows, 0)) * one.weight.columns);
    }
  }
}

void Weights::zero_grad() {
  for (Matrix* one : trained) one->gradient = {};
}

void Weights::scatter(std::optional<int64_t> block) {
  for (const Bucket& bucket : buckets_) {
    if (bucket.block != block) continue;
    const double bytes = bucket.piece.values() * size_of(spec_.exchange);
    scattered_ = sums_ = {};
    scattered_ = tape_.allocate(bytes * real(spec_.ranks));
    for (Matrix* one : bucket.members) one->gradient = {};
    if (adds_ || bucket.piece.type != spec_.exchange) sums_ = tape_.allocate(bytes);
  }
}

void Weights::end_backward() {
  scatter(0);
  scatter(std::nullopt);
  scattered_ = sums_ = {};
  adds_ = true;
}

}  // namespace sized

PeakMemory peak_memory_of(const Spec& spec, int64_t capability) {
  constexpr int64_t kSmallTensorBytes = 4 << 20;  // vectors, scalars and cuBLASLt's workspaces
  constexpr int64_t kMostRepeats = 8;
  sized::Recording run = sized::record_run(spec, capability);
  CachingAllocator allocator;
  // What reserves no more leaves the allocator as it found it, so further repeats would change nothing.
  const auto repeat = [&](int64_t times, const auto& work) {
    int64_t before = -1;
    for (int64_t i = 0; i < std::min(times, kMostRepeats) && before != allocator.reserved_bytes(); ++i) {
      before = allocator.reserved_bytes();
      work();
    }
  };
  const auto step = [&](int64_t batches) {
    allocator.play(run.first_batch);
    repeat(batches - 1, [&] { allocator.play(run.later_batch); });
    allocator.play(run.update);
  };
  const auto next_step = [&] {
    allocator.play(run.zero_grad);
    step(spec.accumulate);
  };

  // As Engine::warm_up(). Before a graph, all that counts is where the lasting tensors go.
  allocator.play(run.setup);
  step(spec.tuned() ? 1 : spec.accumulate);
  for (MemoryEvents* events : {&run.first_batch, &run.update})
    std::erase_if(*events, [](const MemoryEvent& event) { return event.once; });
  if (spec.tuned()) {
    allocator.play(run.zero_grad);
    allocator.empty_cache();
    allocator.begin_graph();
    step(spec.accumulate);
  } else {
    repeat(kMostRepeats, next_step);
    allocator.empty_cache();
    repeat(kMostRepeats, next_step);
  }
  return {sized::real(allocator.peak_held_bytes()),
          sized::real(allocator.reserved_bytes() + kSmallTensorBytes)};
}

}  // namespace bench::transformer::decoder
