#include <fmt/format.h>

#include "bench/base/error.h"
#include "bench/base/text.h"
#include "data/feed.h"
#include "ops/device/failure.h"
#include "ops/torch_settings.h"
#include "run.h"

namespace bench {
namespace {

struct Attempt {
  std::optional<LayerShapes> shapes;
  std::string problem;
  std::vector<torch::Tensor> unreached;
};

Attempt try_batch(Network& network, const Split& split, int64_t samples, bool training) {
  try {
    Attempt tried;
    tried.shapes = probe_shapes(network, first_samples(split, samples), training, &tried.unreached);
    return tried;
  } catch (const std::exception& error) {
    if (is_out_of_memory(error)) throw;
    return {std::nullopt, failure_text(error)};
  }
}

/// Whether some rank's part of a batch is a single sample.
bool leaves_a_rank_one(int64_t samples, const Spec& spec) { return samples > 0 && samples < 2 * spec.ranks; }

void drop_last(Split& split, int64_t batch, const char* part, const std::string& reason,
               std::vector<Note>& notes) {
  if (split.count() < batch) {
    throw Error("the {} set has only {}, and {}; give more --data, or skip the test with --steps", part,
                counted(split.count(), "sample"), reason);
  }
  if (split.count() % batch == 0) return;
  split.drop_last = true;
  add_note(notes, "last_batch_dropped", "the last {} batch, of {}, is left out, since {}", part,
           counted(split.count() % batch, "sample"), reason);
}

}  // namespace

NetworkProbe probe_network(Network& network, Data& data, const Spec& spec, std::vector<Note>& notes) {
  // Or autograd would keep a float32 copy of each block's gathered weights.
  const Autocast as_gathered(network.sharding ? network.parameters()[0].device().type() : torch::kCPU,
                             network.sharding ? autocast_for(spec.precision) : std::nullopt);
  if (network.facts.takes_any_length)
    return {probe_windows(network, {data.train.inputs, data.train.targets}, traits_of(spec).trains)};
  const std::optional<int64_t> fixed = network.facts.fixed_batch;
  const int64_t batch = spec.global_batch();
  int64_t least = fixed.value_or(network.facts.least_batch);
  Attempt tried = try_batch(network, data.train, least, traits_of(spec).trains);
  const std::string with_one = tried.problem;
  if (!tried.shapes && !fixed && least == 1 && data.train.count() > 1)
    tried = try_batch(network, data.train, least = 2, traits_of(spec).trains);
  if (!tried.shapes) {
    if (const auto remedy = network.facts.remedy)
      throw Error("'{}' does not run: {}; {}", spec.model, tried.problem, *remedy);
    throw Error("{} does not fit the samples of {}, which are {}: {}; choose another --model or --data",
                spec.model, spec.data, c10::Join("x", data.train.inputs.sizes().slice(1).vec()),
                tried.problem);
  }
  const int64_t own_batch = Shard{0, spec.ranks}.count(batch);
  if (&find_model(spec.model) >= own_models().data()) {  // the built-in ones have no work but their samples'
    const Attempt one_more = !fixed && own_batch > least
                                 ? try_batch(network, data.train, least + 1, traits_of(spec).trains)
                                 : Attempt();
    if (one_more.shapes) spread_over_batch(*tried.shapes, *one_more.shapes, least, own_batch);
  }

  const char* part = traits_of(spec).trains ? "training" : "inference";
  if (fixed || network.facts.least_batch > 1) {
    const std::string reason =
        fmt::format("{} takes only batches of {}{}", spec.model, least, fixed ? "" : " or more");
    drop_last(data.train, batch, part, reason, notes);
    data.test.batch_size = batch;
    if (has_test_pass(spec)) drop_last(data.test, batch, "test", reason, notes);
  } else if (least > 1) {
    const std::string reason = fmt::format("{} cannot take a single sample ({})", spec.model, with_one);
    if (leaves_a_rank_one(batch, spec)) throw Error("{}; raise --batch_size to give each rank two", reason);
    if (leaves_a_rank_one(data.train.count() % batch, spec))
      drop_last(data.train, batch, part, reason, notes);
    if (has_test_pass(spec) && leaves_a_rank_one(data.test.count() % data.test.batch_size, spec) &&
        !try_batch(network, data.test, 1, /*training=*/false).shapes) {
      drop_last(data.test, data.test.batch_size, "test", reason, notes);
    }
  }
  return {std::move(*tried.shapes), least, std::move(tried.unreached)};
}

}  // namespace bench
