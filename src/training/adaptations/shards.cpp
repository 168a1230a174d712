#include "shards.h"

#include "bench/base/text.h"
#include "bench/training/layers.h"
#include "ops/torch_settings.h"
#include "training/weights.h"

namespace bench {
namespace {

/// Outside the blocks, a bucket that has this many values is full. Its gradient is copied whole.
constexpr int64_t kFullBucketValues = 1 << 22;

/// Keeps each parameter and each piece aligned for vector loads.
int64_t aligned(int64_t values) { return (values + 63) / 64 * 64; }

int64_t end_of(const Bucket& bucket) {
  return aligned(bucket.members.back().offset + bucket.members.back().parameter.numel());
}

}  // namespace

Shards::Shards(const Network& network, const Spec& spec, const Recipe& recipe, Group& group,
               torch::Device device)
    : network_(network), spec_(spec), recipe_(recipe), group_(group), device_(device) {
  for (const auto& module : network.modules(/*include_self=*/false)) {
    if (dynamic_cast<const Blocks*>(module.get()) == nullptr) continue;
    for (const auto& block : module->children()) blocks_.push_back(block.get());
  }
}

void Shards::divide_placeholders() {
  divide([](const Tensor& parameter) { return parameter.dim() == 2; }, /*placeholders=*/true);
}

void Shards::divide_the_rest(const std::vector<Tensor>& unused) {
  divide(
      [&](const Tensor& parameter) {
        return std::ranges::none_of(unused, [&](const Tensor& one) { return one.is_same(parameter); });
      },
      /*placeholders=*/false);
}

void Shards::divide(const std::function<bool(const Tensor&)>& picks, bool placeholders) {
  std::unordered_map<const void*, std::optional<size_t>> owners;
  for (size_t block = 0; block < blocks_.size(); ++block) {
    for (const Tensor& parameter : blocks_[block]->parameters()) {
      const auto [owner, is_first] = owners.emplace(parameter.unsafeGetTensorImpl(), block);
      if (!is_first) owner->second.reset();
    }
  }

  using Types = std::pair<torch::ScalarType, torch::ScalarType>;  // stored and gathered
  std::map<size_t, Types> fresh;
  for (const auto& item : network_.named_parameters()) {
    const Tensor& parameter = *item;
    if (has(parameter) || !picks(parameter) || parameter.numel() == 0) continue;
    // What is small, or must stay in float32, is gathered once a step with what is outside the blocks.
    const bool is_matrix = parameter.dim() == 2 && !is_adapter(item.key());
    const auto block = is_matrix ? owners[parameter.unsafeGetTensorImpl()] : std::nullopt;
    const bool trains = parameter.requires_grad();
    if (!trains && !(block && share_memory())) continue;  // a copy that lasts would save nothing

    const torch::ScalarType stored = placeholders ? scalar_type(spec_.weights) : parameter.scalar_type();
    if (stored != torch::kFloat && !is_matrix)
      throw Error("--shard takes float32 parameters, and '{}' is {}; drop it", item.key(),
                  c10::toString(stored));
    if (parameter.is_cuda() && parameter.storage().nbytes() > parameter.nbytes())
      throw Error(
          "--shard cannot divide a recurrent layer, whose weights cuDNN keeps in one buffer; drop it");
    // Autograd would keep a cast of each block's weights, so they come in the type of the products.
    const bool narrows = (block || placeholders) && (trains || stored == torch::kFloat);
    const Types types(stored, narrows ? autocast_for(spec_.precision).value_or(torch::kFloat) : stored);
    const auto group =
        trains ? std::optional(recipe_.group_of(item.key(), parameter.dim(), spec_.optimizer)) : std::nullopt;
    const auto open = std::ranges::find_if(fresh, [&](const auto& entry) {
      const Bucket& one = buckets_[entry.first];
      return entry.second == types && one.block == block && one.group == group &&
             (block || end_of(one) < kFullBucketValues);
    });
    const size_t number = open != fresh.end() ? open->first : buckets_.size();
    if (fresh.emplace(number, types).second) buckets_.push_back({block, group});
    Bucket& bucket = buckets_[number];
    places_[parameter.unsafeGetTensorImpl()] = {number, bucket.members.size()};
    bucket.members.push_back({parameter, bucket.members.empty() ? 0 : end_of(bucket)});
  }
  for (const auto& [number, types] : fresh)
    allocate(buckets_[number], types.first, types.second, placeholders);
}

void Shards::allocate(Bucket& bucket, torch::ScalarType stored, torch::ScalarType gathered,
                      bool placeholders) {
  const int64_t size = aligned((end_of(bucket) + ranks() - 1) / ranks()) * ranks();
  const bool shares = bucket.block && share_memory();
  const auto is_free = [&](const Bucket& other) {
    const auto takes_it = [&](const Bucket& own) {
      return own.block == bucket.block && own.whole.is_same(other.whole);
    };
    return other.block && *other.block % 2 == *bucket.block % 2 && other.whole.defined() &&
           other.whole.numel() == size && other.whole.scalar_type() == gathered &&
           std::ranges::none_of(buckets_, takes_it);
  };
  const auto earlier = shares ? std::ranges::find_if(buckets_, is_free) : buckets_.end();
  bucket.whole = earlier != buckets_.end() ? earlier->whole
                                           : torch::zeros({size}, torch::dtype(gathered).device(device_));
  bucket.piece = shares || stored != gathered ? bucket.whole.new_zeros({size / ranks()}, stored)
                                              : own_part(bucket.whole).data();

  for (const Bucket::Member& member : bucket.members) {
    const Tensor& parameter = member.parameter;
    Tensor values = parameter.detach();
    if (!values.is_non_overlapping_and_dense())
      values = placeholders ? torch::empty(values.sizes(), torch::kMeta) : values.contiguous();
    parameter.set_data(bucket.whole.as_strided(values.sizes(), values.strides(), member.offset));
    if (placeholders) continue;
    const OwnValues own = own_values(parameter);
    own.values.copy_(values.as_strided({values.numel()}, {1}).narrow(0, own.first, own.values.numel()));
  }
  if (bucket.group) bucket.piece.mutable_grad() = torch::zeros_like(bucket.piece);
}

Tensor Shards::own_part(const Tensor& flat) const {
  const int64_t size = flat.numel() / ranks();
  return flat.narrow(0, group_.shard().rank * size, size);
}

OwnValues Shards::own_values(const Tensor& parameter) const {
  const Place& place = places_.at(parameter.unsafeGetTensorImpl());
  const Tensor& piece = buckets_[place.bucket].piece;
  const int64_t offset =
      buckets_[place.bucket].members[place.member].offset - group_.shard().rank * piece.numel();
  const auto within = [&](int64_t at) { return std::clamp<int64_t>(at, 0, piece.numel()); };
  return {piece.slice(0, within(offset), within(offset + parameter.numel())),
          std::clamp<int64_t>(-offset, 0, parameter.numel())};
}

/// A few values at a time, so that only the first rank holds the tensor.
void Shards::collect(const Place& place, const Tensor& flat) const {
  constexpr int64_t kValuesAtOnce = 1 << 22;
  const Tensor& parameter = buckets_[place.bucket].members[place.member].parameter;
  const OwnValues own = own_values(parameter);
  for (int64_t first = 0; first < parameter.numel(); first += kValuesAtOnce) {
    const auto own_index = [&](int64_t at) { return std::max<int64_t>(0, at - own.first); };
    const Tensor mine = own.values.slice(0, own_index(first), own_index(first + kValuesAtOnce)).cpu();
    const std::vector<std::string> parts = group_.gather(
        mine.numel() > 0 ? std::string(static_cast<const char*>(mine.data_ptr()), mine.nbytes()) : "");
    if (!group_.leads()) continue;
    char* next = static_cast<char*>(flat.data_ptr()) + first * flat.element_size();
    for (const std::string& part : parts) next = std::ranges::copy(part, next).out;
  }
}

Tensor Shards::fetch(const Tensor& parameter) const {
  const Place& place = places_.at(parameter.unsafeGetTensorImpl());
  // First, since the others could not follow a failure once they have been asked.
  const Tensor flat = torch::empty({parameter.numel()}, buckets_[place.bucket].piece.dtype());
  group_.gather(fmt::format("{} {}", place.bucket, place.member));
  collect(place, flat);
  return flat.as_strided(parameter.sizes(), parameter.strides());
}

void Shards::serve() const {
  for (std::string wanted; !(wanted = group_.gather("")[0]).empty();) {
    const std::vector<std::string> numbers = split(wanted, ' ');
    collect({std::stoul(numbers[0]), std::stoul(numbers[1])}, {});
  }
}

void Shards::dismiss() const { group_.gather(""); }

}  // namespace bench
