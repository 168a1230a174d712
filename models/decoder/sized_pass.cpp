// network.cpp, its ops and checkpointing on sizes alone. Tensors are made in the same order as there, and
// live as long, so a change to what an op allocates belongs here too.
#include <bit>
#include <span>

#include "sized.h"

namespace bench::transformer::decoder::sized {
namespace {

using Tensor = MemoryTape::Tensor;
using Allocation = MemoryTape::Allocation;
using enum Allocation::Kind;

constexpr double kProcessors = 132;  // an H100's; they only size some scratch

enum class Backend { cudnn, flash, efficient, math };
enum class Kernel {
  linear,
  biased_linear,
  linear_gelu,
  heads,
  linear_swiglu,
  add_norm,
  rope,
  embedding,
  loss
};

struct Pass : PassOptions {
  MemoryTape& tape;
  Weights& weights;
  const Description& d;

  double tokens = samples * length;
  double narrow = size_of(type);
  bool autocast = type != WeightType::fp32;
  bool slides = d.window && real(*d.window) < length;
  int64_t layer = 0;
  bool recomputing = false;
  Tensor window_mask;
  std::vector<Tensor> autocast_cache;
  std::vector<std::tuple<Kernel, double, bool, double>> tried;

  /// A kernel is tried at each new kind of input, and then the cache is emptied.
  void trial(Kernel kernel, const Tensor& x, double variant = 0) {
    if (!tries_kernels) return;
    const std::tuple inputs(kernel, x.values, x.trains(), variant);
    if (std::ranges::find(tried, inputs) != tried.end()) return;
    tried.push_back(inputs);
    tape.empty_cache();
  }

  Tensor like(const Tensor& x) { return tape.make(x.values, x.value_bytes); }
  Tensor mapped(const Tensor& x) { return tape.record(like(x), {x}); }
  Tensor cast(const Tensor& x, double value_bytes) {
    return x.value_bytes == value_bytes ? x : tape.record(tape.make(x.values, value_bytes), {{x, passed}});
  }
  Tensor add(const Tensor& x, const Tensor& y) { return tape.record(like(x), {{x, passed}, {y, passed}}); }
  /// For a gradient that has to be copied into another layout.
  Tensor relaid(const Tensor& x, bool copies = true) { return copies ? tape.record(x, {x}) : x; }
  Tensor dropout(const Tensor& x) {
    if (d.dropout == 0) return x;
    const Tensor mask = tape.make(x.values, 1);
    return tape.record(like(x), {x}, {mask});
  }

  Tensor use(Matrix& matrix) {
    const Tensor weight{matrix.values(), size_of(matrix.type)};
    return matrix.trains ? tape.leaf(weight, matrix.gradient) : weight;
  }
  double cast_bytes(const Matrix& matrix) const { return matrix.type == type ? 0 : matrix.values() * narrow; }
  /// Whether the tuned engine keeps its cast from step to step, with that of any others up to so many rows.
  bool keeps_cast(Matrix& matrix, double rows) {
    if (!keeps_casts || !autocast || !matrix.trains || matrix.type != WeightType::fp32) return false;
    if (!std::exchange(matrix.has_kept_cast, true)) tape.keep(padded_rows(rows) * matrix.columns * narrow);
    return true;
  }
  /// A weight of a tuned op, which makes a gradient of that many values unless it can add to one.
  static Tensor added_to(Tensor weight, const Matrix& matrix, double values) {
    weight.values = matrix.gradient.bytes() > 0 ? 0 : values;
    return weight;
  }

  /// What LibTorch needs to sum over the tokens.
  double column_sum_bytes(double columns) const {
    const double parts =
        std::min(std::ceil(16 * kProcessors / std::ceil(columns / 128)), std::ceil(tokens / 64));
    return tokens <= 1020 ? 0 : 512 * columns * std::max(parts, std::ceil(tokens / 1024));
  }

  /// A block's recomputation `stops` at its last product, whose inputs are all that is wanted.
  Tensor plain_linear(const Tensor& input, Matrix& matrix, const Tensor& stored, bool biased,
                      bool stops = false) {
    if (!matrix.trains && matrix.type != type) {
      const Tensor x = cast(input, narrow);
      const Buffer weight = tape.allocate(cast_bytes(matrix));
      const Tensor y = tape.make(tokens * matrix.rows, narrow);
      tape.use_cublas();
      return tape.record(y, {{cast_bytes(matrix), held}, {x, product}});
    }
    const Tensor weight = cast(stored, narrow);
    if (autocast && !recomputing) autocast_cache.push_back(weight);
    const Tensor x = cast(input, narrow);
    if (stops) tape.allocates = false;
    const Tensor y = tape.make(tokens * matrix.rows, narrow);
    tape.use_cublas();
    const Tensor saved = matrix.trains ? x : Tensor();
    if (!biased) return tape.record(y, {{weight, product}, {x, product}}, {saved, weight});
    return tape.record(
        y, {{x, product}, {weight, product}, {matrix.trains ? column_sum_bytes(matrix.rows) : 0, brief}},
        {saved, weight});
  }

  /// Of layers that are joined. The first stands for the memory of all.
  Tensor tuned_linear(const Tensor& input, std::span<Projection> layers, Kernel kernel, bool stops = false) {
    constexpr double kLeastAlignedInputs = 128;
    constexpr double kLeastAlignedWork = 1 << 21;
    Projection& first = layers[0];
    Matrix& matrix = first.weight;
    double out = 0;
    for (const Projection& one : layers) out += one.weight.rows;
    const double ranks = first.lora_a.rows * real(std::ssize(layers));
    trial(kernel, input, out);
    const bool aligns = autocast && ranks == 0 &&
                        (matrix.columns >= kLeastAlignedInputs || input.values * out >= kLeastAlignedWork);
    const double rows = aligns && std::fmod(out, 8) > 0 ? padded_rows(out) : out;
    const double columns = aligns ? rounded_up(matrix.columns, 8) : matrix.columns;
    const bool widens = columns > matrix.columns;

    const Tensor x = cast(input, narrow);
    const Tensor weight = widens ? use(matrix) : added_to(use(matrix), matrix, rows * columns);
    const Tensor a = added_to(use(first.lora_a), first.lora_a, ranks * columns);
    const Tensor b = added_to(use(first.lora_b), first.lora_b, out * first.lora_a.rows);
    keeps_cast(first.lora_a, ranks);
    keeps_cast(first.lora_b, out);
    const Tensor reduced = tape.make(tokens * ranks, narrow);
    const bool casts = (!keeps_cast(matrix, out) && (matrix.type != type || rows > out)) || widens;
    const double cast_size = casts ? rows * columns * narrow : 0;
    const Tensor own_cast = tape.make(matrix.trains || !stops ? cast_size : 0, 1);
    const Tensor saved = widens ? tape.make(tokens * columns, narrow) : x;
    Tensor linear = tape.make(tokens * rows, narrow);
    tape.use_cublas();
    if (rows > out) linear = tape.make(tokens * out, narrow);
    const bool gelu = kernel == Kernel::linear_gelu;
    const bool narrows = matrix.trains && matrix.type != type && matrix.type != WeightType::fp32;
    return tape.record(gelu ? like(linear) : linear,
                       {{gelu ? linear.bytes() : 0, held},
                        {matrix.trains || !x.trains() ? 0 : cast_size, held},
                        {rows > out ? tokens * rows * narrow : 0, held},
                        {widens ? saved.bytes() : 0, held},
                        {x, product},
                        {narrows || widens ? 4 * rows * columns : 0, held},
                        widens ? Tensor{out * matrix.columns, weight.value_bytes, {}, weight.node} : weight,
                        {reduced.bytes(), held},
                        a,
                        {reduced.bytes(), held},
                        b},
                       {saved, reduced, gelu ? linear : Tensor(), matrix.trains ? own_cast : Tensor()});
  }

  Tensor linear(const Tensor& x, Projection& one, bool stops = false) {
    const bool adapted = one.lora_a.trains;
    if (tuned && (autocast || adapted))
      return tuned_linear(x, {&one, 1}, one.biased ? Kernel::biased_linear : Kernel::linear, stops);
    Tensor y = plain_linear(x, one.weight, use(one.weight), one.biased, stops && !adapted);
    if (!adapted) return y;
    const Tensor reduced = plain_linear(x, one.lora_a, use(one.lora_a), /*biased=*/false);
    const Tensor change = plain_linear(reduced, one.lora_b, use(one.lora_b), /*biased=*/false, stops);
    return add(y, mapped(change));
  }

  /// If it `relays`, its gradient comes with the heads before the tokens. The same goes for those below.
  Tensor add_norm(const Tensor& branch, Tensor& stream, double width, bool relays = false) {
    constexpr double kWidestFusedNorm = 4096;
    const bool adds = stream.values > 0;
    const Tensor x = adds ? stream : branch;
    const double rows = x.values / width;
    if (!tuned || width > kWidestFusedNorm) {
      stream = adds ? add(x, branch) : x;
      const Tensor y = like(x);
      return tape.record(y, {stream, {relays ? x.bytes() : 0, brief}}, {stream, tape.make(rows, 4)});
    }
    trial(Kernel::add_norm, x, adds ? 1 : 0);
    stream = adds ? like(x) : x;
    const Tensor normed = tape.make(x.values, narrow);
    // Each block of the backward kernel has a row of partial sums.
    const double across = rounded_up(width / 8, 32);
    const double down = std::max(1.0, std::floor(384 / across));
    const double slices = std::min(std::ceil(rows / down), std::floor(768 / (across * down)) * kProcessors);
    Tensor y = tape.record(normed,
                           {x.trains() ? x : Allocation(x.bytes(), held),
                            {adds ? branch : Tensor(), passed},
                            {weights.words.trains ? (d.family.rotary ? 4 : 12) * slices * width : 0, brief}},
                           {stream, tape.make(rows, 8)});
    if (adds) stream = tape.record_beside(y, stream);
    return y;
  }

  Tensor rope(const Tensor& x, bool relays) {
    if (tuned) {
      trial(Kernel::rope, x);
      return tape.record(like(x), {{relays ? x.bytes() : 0, held}, x});
    }
    const Tensor half = tape.make(x.values / 2, x.value_bytes);
    const Tensor turned = tape.record(like(x), {{half.bytes(), held}, x});
    const auto times_table = [&](const Tensor& one) {
      return tape.record(tape.make(x.values, 4), {{x.value_bytes < 4 ? 4 * x.values : 0, held}, one});
    };
    const Tensor sines = times_table(turned);
    const Tensor cosines = times_table(x);
    return cast(add(cosines, sines), x.value_bytes);
  }

  Tensor turned_heads(const Tensor& x, Projection& one, bool relays) {
    Tensor heads = linear(x, one);
    if (Tensor stream; d.family.normed_qk) {
      heads = add_norm(cast(heads, 4), stream, real(d.head_size), relays);
    } else {
      heads = relaid(heads, relays && !tuned);
    }
    return rope(heads, relays);
  }

  /// As scaled_dot_product_attention chooses.
  Backend backend(bool masked) const {
    const bool aligned = d.head_size % (autocast ? 8 : capability >= 80 ? 4 : 1) == 0;
    if (autocast && aligned &&
        (capability == 90 ? d.head_size <= 256 : capability / 10 == 10 && d.head_size <= 128))
      return Backend::cudnn;
    if (autocast && capability >= 80 && !masked && d.head_size <= 256) return Backend::flash;
    return aligned && (type != WeightType::bf16 || capability >= 80) ? Backend::efficient : Backend::math;
  }

  /// In float32. Keys and values that were `copied` are dense already.
  Tensor math_attention(const Tensor& q, const Tensor& k, const Tensor& v, bool masked, bool copied) {
    const auto dense = [&](const Tensor& x, bool is) {
      return is || samples == 1 ? x : tape.record(like(x), {{x, passed}});
    };
    const Tensor queries = cast(q, 4);
    const Tensor keys = cast(k, 4);
    const Tensor values = cast(v, 4);
    const Tensor scaled = mapped(queries);
    const Tensor causal = tape.make(masked ? 0 : length * length, 4);
    Tensor shares;
    {
      const Tensor scaled_keys = mapped(keys);
      const Tensor left = dense(scaled, false);
      const Tensor right = dense(scaled_keys, copied);
      shares = tape.record(tape.make(tokens * length * real(d.heads), 4), {right, left}, {left, right});
    }
    {
      const Tensor softmax = like(shares);
      tape.allocate(softmax.values);  // which of them are masked
      shares = tape.record(softmax, {shares, {shares.bytes(), brief}}, {softmax});
    }
    shares = dropout(shares);
    const Buffer returned = tape.allocate(autocast ? 2 * shares.values : 0);
    const Tensor right = dense(values, copied);
    return cast(relaid(tape.record(like(queries), {right, shares}, {shares, right}), samples > 1), narrow);
  }

  Tensor fused_attention(const Tensor& q, const Tensor& k, const Tensor& v, Backend kind, bool masked) {
    const double heads = real(d.heads);
    const double size = kind == Backend::flash ? rounded_up(real(d.head_size), 8) : real(d.head_size);
    const bool pads_mask = masked && kind == Backend::efficient && d.length % 8 != 0;
    const Tensor mask = pads_mask ? tape.make(length * rounded_up(length, 8), narrow)
                        : masked  ? window_mask
                                  : Tensor();
    const Tensor y = like(q);
    const Tensor sums = tape.make(tokens * heads, 4);
    // Flash attention copies what it has padded, and has a gradient of the keys and values for each sharer.
    const double copy = size != real(d.head_size) ? y.bytes() : 0;
    const double shared = kind == Backend::flash && k.values < q.values ? y.bytes() : 0;
    // Each sums the queries' gradient in float32, in whole tiles.
    const auto tiles = [&](double rows, double columns) {
      return 4 * samples * heads * rounded_up(length, rows) * rounded_up(size, columns);
    };
    const double workspace = kind == Backend::cudnn   ? tiles(1, 1) + sums.bytes()
                             : kind == Backend::flash ? tiles(128, size > 128 ? 64 : 32)
                                                      : tiles(size > 64 ? 128 : 64, 64) * (1 + 1.0 / 2048);
    return tape.record(y,
                       {{copy, held},
                        {copy, held},
                        q,
                        k,
                        v,
                        {autocast ? 0 : y.bytes(), brief},
                        {sums.bytes(), held},
                        {workspace, held},
                        {shared, held},
                        {shared, held}},
                       {q, k, v, y, sums, mask});
  }

  Tensor attend(const Tensor& queries, const Tensor& keys, const Tensor& values, bool masked, bool copies) {
    const auto repeated = [&](const Tensor& x) {
      if (!copies) return x;
      return tape.record(d.key_heads == 1 ? Tensor{queries.values, x.value_bytes, x.buffer}
                                          : tape.make(queries.values, x.value_bytes),
                         {x});
    };
    const Tensor all_values = repeated(values);
    const Tensor all_keys = repeated(keys);
    const Tensor k = cast(all_keys, narrow);
    const Tensor q = cast(queries, narrow);
    const Backend kind = backend(masked);
    if (kind == Backend::math) return math_attention(q, k, all_values, masked, copies);
    if (kind != Backend::flash || d.head_size % 8 == 0)
      return fused_attention(q, k, all_values, kind, masked);
    const auto padded = [&](const Tensor& x) {
      return tape.record(tape.make(x.values / real(d.head_size) * rounded_up(real(d.head_size), 8), narrow),
                         {x});
    };
    const Tensor padded_q = padded(q);
    const Tensor padded_k = padded(k);
    const Tensor y = fused_attention(padded_q, padded_k, padded(all_values), kind, masked);
    return tape.record({q.values, narrow, y.buffer}, {y});
  }

  bool fuses_heads() const {
    const bool norm_fits = std::has_single_bit(static_cast<uint64_t>(d.head_size)) && d.head_size <= 256;
    return tuned && d.head_size % (d.family.rotary ? 16 : 8) == 0 && (!d.family.normed_qk || norm_fits);
  }

  /// Queries, keys and values that lie in one product, or with a norm the first two in a tensor beside it.
  std::array<Tensor, 3> split_heads(const Tensor& packed, bool relays_queries, bool relays_keys) {
    const double queries = tokens * real(d.heads * d.head_size);
    const double keys = tokens * real(d.key_heads * d.head_size);
    const Tensor turned = d.family.normed_qk ? tape.make(queries + keys, narrow) : packed;
    const Tensor q =
        tape.record({queries, narrow, turned.buffer}, {packed}, {d.family.normed_qk ? packed : Tensor()});
    const Tensor k = tape.record_beside(q, {keys, narrow, turned.buffer});
    const Tensor v = tape.record_beside(q, {keys, narrow, packed.buffer});
    return {relaid(q, relays_queries), relaid(k, relays_keys), relaid(v, relays_keys)};
  }

  Tensor self_attention(const Tensor& x, std::vector<Projection>& own) {
    const bool masked = slides && layer >= d.full_layers;
    const Backend kind = backend(masked);
    const bool transposes = kind == Backend::math || (kind == Backend::flash && d.head_size % 8 != 0);
    const auto joined = [&](const Tensor& y) { return transposes ? tape.record(like(y), {{y, passed}}) : y; };
    if (!d.family.rotary) {
      const auto [q, k, v] =
          split_heads(fuses_heads() ? tuned_linear(x, {own.data(), 1}, Kernel::heads) : linear(x, own[0]),
                      transposes, transposes);
      const Tensor y = joined(attend(q, k, v, masked, /*copies=*/false));
      return dropout(linear(y, own[1]));
    }
    // Only two backends share keys, and only if the three come in one type.
    const bool copies =
        d.key_heads < d.heads && (kind >= Backend::efficient || (d.family.normed_qk && !tuned));
    const bool relays_keys = (transposes || copies) && d.key_heads > 1;
    const auto [q, k, v] =
        fuses_heads() ? split_heads(tuned_linear(x, {own.data(), 3}, Kernel::heads), transposes, relays_keys)
                      : std::array{turned_heads(x, own[0], transposes), turned_heads(x, own[1], relays_keys),
                                   relaid(linear(x, own[2]), relays_keys)};
    const Tensor y = joined(attend(q, k, v, masked, copies));
    return linear(y, own[3]);
  }

  Tensor mlp(const Tensor& x, std::vector<Projection>& own) {
    const auto activated = [&](const Tensor& one) { return tape.record(like(one), {one}, {one}); };
    if (!d.family.rotary) {
      const Tensor inner =
          tuned ? tuned_linear(x, {&own[2], 1}, Kernel::linear_gelu) : activated(linear(x, own[2]));
      return dropout(linear(inner, own[3], recomputing && d.dropout == 0));
    }
    const Tensor inner = [&] {
      if (tuned) {
        const Tensor both = tuned_linear(x, {&own[4], 2}, Kernel::linear_swiglu);
        return tape.record(tape.make(both.values / 2, narrow), {{both, reused}}, {both});
      }
      const Tensor gate = linear(x, own[4]);
      const Tensor up = linear(x, own[5]);
      const Tensor open = activated(gate);
      return tape.record(like(up), {up, open}, {open, up});
    }();
    return linear(inner, own[6], recomputing);
  }

  Tensor block(const Tensor& input, Tensor& stream) {
    std::vector<Projection>& own = weights.blocks[layer];
    if (probes) {  // so few tokens that only the weights' casts and gradients count
      Tensor x = input;
      for (Projection& one : own) x = linear(x, one);
      return x;
    }
    const Tensor x = self_attention(add_norm(input, stream, real(d.width)), own);
    return mlp(add_norm(x, stream, real(d.width)), own);
  }

  Tensor embed(const Tensor& table) {
    const double width = real(d.width);
    Tensor x;
    if (tuned && table.trains()) {
      trial(Kernel::embedding, table);
      const Buffer stored = tape.allocate(table.value_bytes < 4 ? tokens * width * table.value_bytes : 0);
      x = tape.record(
          tape.make(tokens * width, 4),
          {added_to(table, weights.words, d.tied ? 0 : table.values), {4 * tokens / 16 * width, brief}});
    } else {
      // With many tokens, LibTorch sorts them and sums ten gradients at a time.
      const double partial_sums =
          tokens > 3072 ? std::floor(tokens / 10) + std::min(tokens, real(d.words)) : 0;
      x = cast(tape.record(tape.make(tokens * width, table.value_bytes),
                           {table, {4 * partial_sums * width, brief}}),
               4);
    }
    if (d.family.rotary) return x;
    const Tensor rows = tape.record({length * width, table.value_bytes}, {use(weights.positions)});
    return dropout(tape.record(like(x), {{x, passed}, {rows, samples > 1 ? gradient : passed}}));
  }

  void chunked_loss(const Tensor& features, Matrix& matrix, const Tensor& weight) {
    constexpr double kScratchBytes = 1 << 30;
    trial(Kernel::loss, features);
    const Tensor x = cast(features, narrow);
    const double words = padded_rows(matrix.rows);
    const bool copies = !keeps_cast(matrix, matrix.rows) && (matrix.type != type || words != matrix.rows);
    const Buffer padded = tape.allocate(copies ? words * matrix.columns * narrow : 0);
    const double most = std::max(1.0, std::floor(kScratchBytes / (std::max(words, 1.0) * narrow)));
    const double even = std::ceil(tokens / std::ceil(tokens / most));
    const double chunk = even > 1024 ? rounded_up(even, 256) : even;
    const Tensor logits = tape.make(std::min(chunk, tokens) * words, narrow);
    const Tensor dx = like(x);
    const bool defers = matrix.trains && type != WeightType::fp16;
    const Tensor earlier =
        tape.make(matrix.trains && (chunk < tokens || !defers) ? words * matrix.columns : 0, 4);
    if (earlier.values > 0 && matrix.type == WeightType::fp32 && matrix.gradient.bytes() == 0)
      matrix.gradient = earlier.buffer;
    const double last_values = (tokens - (std::ceil(tokens / chunk) - 1) * chunk) * matrix.columns;
    const bool narrows =
        defers && earlier.values == 0 && matrix.type != type && matrix.type != WeightType::fp32;
    // The last allocation is only cuBLAS's workspace.
    tape.record({},
                {x,
                 {defers ? last_values * narrow : 0, held},
                 {narrows ? 4 * words * matrix.columns : 0, held},
                 added_to(weight, matrix, words * matrix.columns),
                 {Tensor{.node = defers ? x.node : -1}, product}},
                {dx, earlier, defers ? logits : Tensor(), defers ? x : Tensor()});
  }

  void plain_loss(const Tensor& logits) {
    const Tensor logarithms = like(logits);
    const Tensor wide = cast(tape.record(logarithms, {logits}, {logarithms}), 4);
    tape.record({}, {wide}, {wide});
  }

  struct BlockStart {
    int node;
    Tensor input, stream;  // if it is recomputed
  };

  /// The last of the `starts` is that of what follows the blocks.
  Tensor features(const Tensor& table, std::vector<BlockStart>& starts) {
    const Tensor embedded = embed(table);
    if (slides && d.full_layers < d.layers) {
      std::array<Buffer, 3> parts;
      for (Buffer& part : parts) part = tape.allocate(length * length * narrow);
      window_mask = tape.make(length * length, narrow);
    }
    Tensor x = embedded;
    Tensor stream;
    tape.saves = !checkpoints;
    for (layer = 0; layer < d.layers; ++layer) {
      starts.push_back(checkpoints ? BlockStart{tape.nodes(), x, stream} : BlockStart{tape.nodes()});
      x = block(x, stream);
    }
    tape.saves = true;
    starts.push_back({tape.nodes()});
    return add_norm(x, stream, real(d.width));
  }

  void recompute(const BlockStart& start) {
    Tensor stream = start.stream;
    tape.rewind(start.node);
    recomputing = true;
    block(start.input, stream);
    tape.allocates = true;
  }

  void run() {
    std::vector<BlockStart> starts;
    const Tensor table = use(weights.words);
    Matrix& head = d.tied ? weights.words : weights.head;
    Tensor x = features(table, starts);
    if (!checkpoints) window_mask = {};
    const Tensor weight = d.tied ? table : use(head);
    if (tuned) {
      chunked_loss(x, head, weight);
    } else {
      x = plain_linear(x, head, weight, /*biased=*/false);
      plain_loss(x);
    }
    x = {};
    autocast_cache.clear();

    if (!probes) tape.start_autograd_thread();
    tape.backward(starts.back().node);
    for (layer = d.layers - 1; layer >= 0; --layer) {
      if (checkpoints) recompute(std::exchange(starts[layer], {starts[layer].node}));
      if (layer == 0) window_mask = {};
      tape.backward(starts[layer].node);
      if (layer > 0) weights.scatter(layer);
    }
    tape.backward(0);
  }
};

}  // namespace

void record_pass(MemoryTape& tape, Weights& weights, const Description& d, const PassOptions& options) {
  Pass{options, tape, weights, d}.run();
}

}  // namespace bench::transformer::decoder::sized
