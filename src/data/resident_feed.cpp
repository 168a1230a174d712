#include "augment.h"
#include "order.h"

namespace bench {
namespace {

/// Where a device replays, each step that is read in place needs a graph of its own.
constexpr int64_t kMostStepsInPlace = 16;

class ResidentFeed : public Feed {
 public:
  ResidentFeed(const Split& split, const FeedOptions& options, Device& device)
      : split_(split),
        options_(options),
        transform_(split.transform),
        inputs_((split.inputs.dim() == 4 && options.channels_last
                     ? split.inputs.permute({0, 2, 3, 1}).contiguous().permute({0, 3, 1, 2})
                     : split.inputs)
                    .to(device.handle())),
        targets_(split.targets.to(device.handle())) {
    const bool few_graphs = !device.replays() || (inputs_.is_floating_point() &&
                                                  split.count() <= kMostStepsInPlace * options.batch_size);
    if (!options.shuffle && few_graphs && !transform_ && split.count() == inputs_.size(0)) return;
    order_ = torch::arange(split.count()).remainder_(inputs_.size(0)).to(device.handle());
    // Until the first epoch's, so that a kernel's trial sees samples out of order, and all kinds of draws.
    if (options.shuffle) order_ = order_.flip(0);
    if (transform_) draws_ = order_ * 1'000'003;
    first_window_ = torch::arange(std::min(options.batch_size, split.count())).to(device.handle());
    window_ = first_window_.clone();
  }

  /// The order is drawn on the host, so that it is the same on every device, and that can take longer than a
  /// GPU's whole epoch. It is copied in place, because a graph holds these tensors' addresses.
  bool shuffle(int64_t epoch) override {
    if ((!options_.shuffle && !transform_) || shuffled_for_ == epoch) return false;
    std::vector<int64_t> order = Order(split_, options_, epoch).samples(0, split_.count());
    if (transform_) draws_.copy_(draws_for(order, options_.seed, epoch));
    order_.copy_(torch::from_blob(order.data(), order_.sizes(), torch::kLong).remainder_(inputs_.size(0)));
    shuffled_for_ = epoch;
    return true;
  }
  void begin(int64_t epoch) override {
    shuffle(epoch);
    rewind();
  }

  Batch take(int64_t size) override {
    if (in_place()) {
      const int64_t first = std::exchange(position_, position_ + size) + options_.shard.begin(size);
      const int64_t count = options_.shard.count(size);
      return {finished_inputs(inputs_.narrow(0, first, count), {}, {}, {}, options_),
              targets_.narrow(0, first, count)};
    }
    const torch::Tensor draws = transform_ ? draws_.index_select(0, own_window(size)) : torch::Tensor();
    const torch::Tensor samples = order_.index_select(0, own_window(size));
    window_.add_(size);
    return {finished_inputs(inputs_, samples, draws, transform_, options_),
            targets_.index_select(0, samples)};
  }

  void fetch_for_rehearsal(int64_t /*size*/) override { rewind(); }
  bool resident() const override { return true; }
  bool in_place() const override { return !window_.defined(); }
  void seek(int64_t sample) override { position_ = sample; }

 private:
  void rewind() {
    position_ = 0;
    if (window_.defined()) window_.copy_(first_window_);
  }

  torch::Tensor own_window(int64_t size) const {
    return window_.narrow(0, options_.shard.begin(size), options_.shard.count(size));
  }

  Split split_;
  FeedOptions options_;
  Transform transform_;
  torch::Tensor inputs_;
  torch::Tensor targets_;
  int64_t position_ = 0;
  torch::Tensor order_;
  torch::Tensor draws_;  // in that order
  std::optional<int64_t> shuffled_for_;
  torch::Tensor first_window_;
  torch::Tensor window_;  // the next batch's positions in order_
};

}  // namespace

std::unique_ptr<Feed> make_resident_feed(const Split& split, const FeedOptions& options, Device& device) {
  return std::make_unique<ResidentFeed>(split, options, device);
}

}  // namespace bench
