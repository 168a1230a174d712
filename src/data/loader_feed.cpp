#include <torch/data.h>

#include <deque>

#include "augment.h"
#include "gather.h"
#include "order.h"

namespace bench {
namespace {

using Indices = std::vector<int64_t>;

/// A Reader's samples are held if they take no more than this.
constexpr size_t kMostHeldBytes = size_t{256} << 20U;
/// The host gets no further ahead of the device than two steps, or batches of this size together.
constexpr size_t kMostQueuedBytes = size_t{256} << 20U;

class OrderSampler : public torch::data::samplers::Sampler<Indices> {
 public:
  explicit OrderSampler(Order order) : order_(std::move(order)) {}

  void reset(std::optional<size_t> /*new_size*/ = std::nullopt) override { position_ = 0; }
  std::optional<Indices> next(size_t batch_size) override {
    const int64_t size = std::min(static_cast<int64_t>(batch_size), order_.count() - position_);
    if (size == 0) return std::nullopt;
    return order_.samples(std::exchange(position_, position_ + size), size);
  }
  // A loader is never checkpointed.
  void save(torch::serialize::OutputArchive& /*archive*/) const override {}
  void load(torch::serialize::InputArchive& /*archive*/) override {}

 private:
  Order order_;
  int64_t position_ = 0;
};

class ShardDataset : public torch::data::datasets::BatchDataset<ShardDataset, Gathered, Indices> {
 public:
  ShardDataset(const Gatherer& gatherer, Shard shard, int64_t epoch)
      : gatherer_(&gatherer), shard_(shard), epoch_(epoch) {}

  /// Is given the whole batch's indices, since the loader allows no empty list, and a shard may be empty.
  Gathered get_batch(Indices indices) override {
    const int64_t size = std::ssize(indices);
    return gatherer_->gather(std::span(indices).subspan(shard_.begin(size), shard_.count(size)), epoch_);
  }
  std::optional<size_t> size() const override { return std::nullopt; }

 private:
  const Gatherer* gatherer_;
  Shard shard_;
  int64_t epoch_;
};

class LoaderFeed : public Feed {
 public:
  LoaderFeed(const Split& split, const FeedOptions& options, Device& device, bool finishes = true)
      : split_(split),
        options_(options),
        device_(device.handle()),
        gatherer_(split, device, options.seed, finishes) {
    if (device_.is_cpu()) return;
    const size_t step_bytes =
        std::max<size_t>(1, gatherer_.buffers(own_batch()).inputs.nbytes() * options.accumulate);
    const int64_t queued = 2 * device.queue_depth();
    const int64_t lead = std::clamp(static_cast<int64_t>(kMostQueuedBytes / step_bytes), int64_t{2}, queued);
    for (int64_t step = 0; lead < queued && step < lead; ++step) copies_.push_back({device.make_timeline()});
    // Pinning memory is slow, so fill the allocator's cache with as many batches as can be under way at once.
    const int64_t under_way = (lead + 2) * options.accumulate + prefetched();
    std::vector<Gathered> batches(
        std::min(under_way, (split.count() + options.batch_size - 1) / options.batch_size));
    for (Gathered& batch : batches) batch = gatherer_.buffers(own_batch());
  }

  /// A loader an epoch, as in Python. One that is left early cannot be started again.
  void begin(int64_t epoch) override {
    left_ = split_.count();
    auto options =
        torch::data::DataLoaderOptions(options_.batch_size).workers(options_.workers).max_jobs(prefetched());
    loader_ = torch::data::make_data_loader(ShardDataset(gatherer_, options_.shard, epoch),
                                            OrderSampler(Order(split_, options_, epoch)), options);
  }
  void fetch() override try {
    wait_for_an_old_copy();
    clear();
    for (; std::ssize(batches_) < options_.accumulate && left_ > 0; left_ -= options_.batch_size) {
      if (cursor_) {
        ++*cursor_;
      } else {
        cursor_ = loader_->begin();
      }
      batches_.push_back(std::move(**cursor_));
    }
  } catch (const torch::data::WorkerException& error) {
    std::rethrow_exception(error.original_exception);
  }
  bool transfer() override {
    if (device_.is_cpu()) return false;
    for (Gathered& batch : batches_)
      batch = {batch.inputs.to(device_, /*non_blocking=*/true),
               batch.targets.to(device_, /*non_blocking=*/true)};
    return true;
  }
  Batch take(int64_t /*size*/) override {
    Gathered& batch = batches_.at(taken_++);
    return {std::move(batch.inputs), std::move(batch.targets)};
  }
  void end() override {
    gatherer_.abandoned = true;
    cursor_.reset();
    loader_.reset();
    gatherer_.abandoned = false;
  }
  void fetch_for_rehearsal(int64_t size) override {
    clear();
    const Order order(split_, {}, 0);
    for (int64_t first = 0; first < size; first += options_.batch_size) {
      batches_.push_back(ShardDataset(gatherer_, options_.shard, 0)
                             .get_batch(order.samples(first, std::min(options_.batch_size, size - first))));
    }
  }

 protected:
  int64_t own_batch() const { return options_.shard.count(std::min(options_.batch_size, split_.count())); }

  Split split_;
  FeedOptions options_;
  torch::Device device_;
  Gatherer gatherer_;
  std::vector<Gathered> batches_;  // this step's
  size_t taken_ = 0;

 private:
  struct Copy {
    std::unique_ptr<Timeline> timeline;
    std::optional<Timeline::Mark> done;
  };

  int64_t prefetched() const {
    return options_.workers == 0 ? 0 : std::max(2 * options_.workers, options_.accumulate + options_.workers);
  }

  void clear() {
    batches_.clear();
    taken_ = 0;
  }

  /// A batch stays pinned until the device has copied it, and replays can be queued far ahead. The device
  /// still has the later steps to do, so this wait starves nothing.
  void wait_for_an_old_copy() {
    if (copies_.empty()) return;
    Copy& oldest = copies_.emplace_back(std::move(copies_.front()));
    copies_.pop_front();
    if (oldest.done) oldest.timeline->wait_for(*oldest.done);
    oldest.timeline->reset(1);
    oldest.done = oldest.timeline->mark();
  }

  std::deque<Copy> copies_;
  int64_t left_ = 0;
  std::unique_ptr<torch::data::StatelessDataLoader<ShardDataset, OrderSampler>> loader_;
  std::optional<torch::data::Iterator<Gathered>> cursor_;
};

class StreamedFeed : public LoaderFeed {
 public:
  StreamedFeed(const Split& split, const FeedOptions& options, Device& device)
      : LoaderFeed(split, options, device, /*finishes=*/false) {
    if (device_.is_cpu()) return;
    const Gathered host = gatherer_.buffers(own_batch());
    const auto place_for = [&](const torch::Tensor& values) {
      return values.defined()
                 ? torch::empty(values.sizes(), torch::dtype(values.scalar_type()).device(device_))
                 : values;
    };
    for (int64_t first = 0; first < std::min(split.count(), options.accumulate * options.batch_size);
         first += options.batch_size)
      places_.push_back({place_for(host.inputs), place_for(host.targets), place_for(host.draws)});
  }

  bool transfer() override {
    if (places_.empty()) return false;
    const auto move = [](torch::Tensor& values, const torch::Tensor& place) {
      if (values.defined()) values = place.narrow(0, 0, values.size(0)).copy_(values, /*non_blocking=*/true);
    };
    for (size_t i = 0; i < batches_.size(); ++i) {
      move(batches_[i].inputs, places_[i].inputs);
      move(batches_[i].targets, places_[i].targets);
      move(batches_[i].draws, places_[i].draws);
    }
    return true;
  }
  Batch take(int64_t /*size*/) override {
    const auto& [inputs, targets, draws] = batches_.at(taken_++);
    return {finished_inputs(inputs, {}, draws, split_.transform, options_), targets};
  }

 private:
  std::vector<Gathered> places_;  // a graph holds their addresses
};

}  // namespace

std::unique_ptr<Feed> make_loader_feed(const Split& split, const FeedOptions& options, Device& device) {
  return std::make_unique<LoaderFeed>(split, options, device);
}

std::unique_ptr<Feed> make_tuned_feed(const Split& split, const FeedOptions& options, Device& device) {
  if (!split.reader) return make_resident_feed(split, options, device);
  if (split.reader->varies() || split.count() > kMostHeldSamples ||
      split.inputs.nbytes() + split.targets.nbytes() > kMostHeldBytes)
    return std::make_unique<StreamedFeed>(split, options, device);
  const Device cpu;
  const Gathered all = Gatherer(split, cpu, 0, /*finishes=*/false)
                           .gather(Order(split, {}, 0).samples(0, split.inputs.size(0)), 0);
  Split held = split;
  held.inputs = all.inputs;
  held.targets = all.targets;
  held.reader = nullptr;
  return make_resident_feed(held, options, device);
}

}  // namespace bench
