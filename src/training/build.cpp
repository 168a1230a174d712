#include "build.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>

#include <numeric>

#include "adaptations/adaptations.h"
#include "adaptations/sharding.h"
#include "base/activity.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "bench/data/data.h"
#include "weights.h"

namespace bench {
namespace {

constexpr int64_t kChunkValues = 1 << 16;

/// On the host, a chunk at a time with a generator each, so that a seed gives the same weights for any
/// device, any count of threads and any sharding. The weight has `count` values in all.
void draw(const OwnValues& own, int64_t count, double deviation, uint64_t first_seed) {
  constexpr int64_t kPieceValues = 64 * kChunkValues;
  if (own.values.numel() == 0) return;
  const int64_t end = own.first + own.values.numel();
  for (int64_t first = own.first / kChunkValues * kChunkValues; first < end; first += kPieceValues) {
    const int64_t chunks_end = std::min(count, (end + kChunkValues - 1) / kChunkValues * kChunkValues);
    const int64_t size = std::min(kPieceValues, chunks_end - first);
    const int64_t skipped = std::max<int64_t>(0, own.first - first);
    const torch::Tensor piece = own.values.slice(0, first + skipped - own.first, first + size - own.first);
    const bool in_place = piece.is_cpu() && piece.scalar_type() == torch::kFloat && piece.numel() == size;
    const torch::Tensor host = in_place ? piece : torch::empty({size});
    const std::vector<torch::Tensor> chunks = host.split(kChunkValues);
    at::parallel_for(0, std::ssize(chunks), 1, [&](int64_t from, int64_t to) {
      for (int64_t i = from; i < to; ++i)
        chunks[i].normal_(0, deviation,
                          at::detail::createCPUGenerator(first_seed + first / kChunkValues + i));
    });
    if (!in_place) piece.copy_(host.narrow(0, skipped, piece.numel()).to(piece.dtype()));
  }
}

/// Those that join share one allocation.
void allocate_matrices(Network& network, WeightType stored, torch::Device device) {
  std::vector<std::vector<torch::Tensor>> groups;
  const auto joins = device.is_cpu() ? nullptr : network.facts.joins_previous;
  for (const auto& item : network.named_parameters()) {
    if (item->dim() != 2 || (network.sharding && network.sharding->shards().has(*item))) continue;
    (joins != nullptr && joins(item.key()) ? groups.back() : groups.emplace_back()).push_back(*item);
  }
  for (const std::vector<torch::Tensor>& group : groups) {
    const std::vector<int64_t> rows = mapped(group, [](const torch::Tensor& one) { return one.size(0); });
    const std::vector<torch::Tensor> parts =
        torch::empty({std::reduce(rows.begin(), rows.end()), group[0].size(1)},
                     torch::dtype(scalar_type(stored)).device(device))
            .split_with_sizes(rows);
    for (size_t i = 0; i < group.size(); ++i) group[i].set_data(parts[i]);
  }
}

void make_matrices(Network& network, WeightType stored, torch::Device device, bool drawn) {
  auto next_seed = static_cast<uint64_t>(torch::randint(INT32_MAX, {}).item<int64_t>());
  Shards* shards = network.sharding ? &network.sharding->shards() : nullptr;
  if (shards != nullptr) shards->divide_placeholders();
  allocate_matrices(network, stored, device);
  for (const auto& item : network.named_parameters()) {
    if (item->dim() != 2) continue;
    const bool divided = shards != nullptr && shards->has(*item);
    if (drawn) {
      draw(divided ? shards->own_values(*item) : OwnValues{item->detach().view(-1)}, item->numel(),
           network.facts.deviation_of(item.key()), next_seed);
    }
    next_seed += (item->numel() + kChunkValues - 1) / kChunkValues;
  }
}

}  // namespace

std::shared_ptr<Network> build_network(const Model& model, const Spec& spec, const Paths& paths,
                                       const Data& data, torch::Device device, Group* group) {
  std::shared_ptr<Network> network = model.build(spec, paths, data);
  const bool in_place = network->facts.deviation_of != nullptr;
  if (spec.lora > 0) freeze(*network);
  if (in_place && spec.shards() && group != nullptr)
    shard(*network, spec, model.recipe(spec), *group, device);
  if (in_place) make_matrices(*network, spec.weights, device, /*drawn=*/paths.init.empty());
  if (!paths.init.empty()) {
    announce("loading the weights");
    if (const auto others = load_weights(*network, model.weight_names, paths.init, model.last_layer)) {
      add_note(network->facts.notes, "new_last_layer",
               "the weights are for {} and the data has {}, so the last layer, {}, is new",
               counted(*others, "class", "classes"), data.classes, model.last_layer);
    }
  }
  if (spec.lora > 0) add_lora(*network, spec.lora);
  if (!paths.adapter.empty()) load_weights(*network, model.weight_names, paths.adapter);
  if (in_place) network->to(device);
  return network;
}

}  // namespace bench
