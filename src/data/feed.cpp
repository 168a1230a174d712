#include "bench/data/feed.h"

#include <torch/data.h>

#include <algorithm>
#include <span>

#include "bench/core/random.h"

namespace bench {
namespace {

std::vector<int64_t> in_order(int64_t count) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// Any number would do, but not equally well for the default seed. SGD at 0.1 is at the edge of stability for
/// LeNet on Fashion-MNIST, in PyTorch too, and under many orders rounding alone decides whether it stalls.
/// Under this one it trains however it is rounded, so the default run does on every machine.
constexpr int64_t kFirstOrderStream = 112;

/// LibTorch's RandomSampler would shift with every other random draw.
std::vector<int64_t> epoch_order(int64_t count, const FeedOptions& options, int64_t epoch) {
  return options.shuffle ? Random(options.seed, kFirstOrderStream + epoch).permutation(count)
                         : in_order(count);
}

using Indices = std::vector<int64_t>;

class OrderSampler : public torch::data::samplers::Sampler<Indices> {
 public:
  explicit OrderSampler(Indices order) : order_(std::move(order)) {}

  void reset(std::optional<size_t> /*new_size*/ = std::nullopt) override { position_ = 0; }
  std::optional<Indices> next(size_t batch_size) override {
    const auto rest = std::span(order_).subspan(position_);
    if (rest.empty()) return std::nullopt;
    const auto batch = rest.first(std::min(batch_size, rest.size()));
    position_ += batch.size();
    return Indices(batch.begin(), batch.end());
  }
  void save(torch::serialize::OutputArchive& archive) const override {
    archive.write("position", static_cast<int64_t>(position_));
  }
  void load(torch::serialize::InputArchive& archive) override {
    c10::IValue position;
    archive.read("position", position);
    position_ = position.toInt();
  }

 private:
  Indices order_;
  size_t position_ = 0;
};

class ImageDataset : public torch::data::datasets::BatchDataset<ImageDataset, Batch, Indices> {
 public:
  ImageDataset(const io::Images& images, const Device& device) : images_(&images), device_(&device) {}

  /// Plain loops straight into the buffer that is copied from: tensor operations would make every worker
  /// start a thread pool of its own.
  Batch get_batch(Indices indices) override {
    const auto count = static_cast<int64_t>(indices.size());
    const int64_t area = images_->rows * images_->columns;
    Batch batch{device_->host_buffer({count, 1, images_->rows, images_->columns}, torch::kFloat),
                device_->host_buffer({count}, torch::kLong)};
    auto* input = batch.inputs.data_ptr<float>();
    auto* target = batch.targets.data_ptr<int64_t>();
    for (const int64_t index : indices) {
      const auto* pixels = reinterpret_cast<const uint8_t*>(images_->pixels.data()) + index * area;
#pragma omp simd
      for (int64_t i = 0; i < area; ++i) input[i] = static_cast<float>(pixels[i]) / 255.0F;
      input += area;
      *target++ = static_cast<uint8_t>(images_->labels[index]);
    }
    return batch;
  }
  std::optional<size_t> size() const override { return images_->count(); }

 private:
  const io::Images* images_;
  const Device* device_;
};

class LoaderFeed : public Feed {
 public:
  LoaderFeed(const io::Images& images, const FeedOptions& options, const Device& device)
      : dataset_(images, device), options_(options), device_(device.handle()) {
    if (device_.is_cpu()) return;
    // Pinning memory is slow, so fill the allocator's cache with as many batches as can be under way at once.
    const int64_t size = std::min(options.batch_size, images.count());
    const int64_t under_way = 2 * device.queue_depth() + 2 * options.workers + 2;
    std::vector<Batch> batches(std::min(under_way, images.count() / size));
    for (Batch& batch : batches) batch = dataset_.get_batch(in_order(size));
  }

  /// A loader an epoch, as in Python. One that is left early cannot be started again.
  void begin(int64_t epoch) override {
    OrderSampler sampler(epoch_order(static_cast<int64_t>(*dataset_.size()), options_, epoch));
    loader_ = torch::data::make_data_loader(
        dataset_, std::move(sampler),
        torch::data::DataLoaderOptions(options_.batch_size).workers(options_.workers));
  }
  void fetch() override {
    if (cursor_) {
      ++*cursor_;
    } else {
      cursor_ = loader_->begin();
    }
    batch_ = std::move(**cursor_);
  }
  bool transfer() override {
    if (batch_.inputs.device() == device_) return false;
    batch_ = {batch_.inputs.to(device_, /*non_blocking=*/true),
              batch_.targets.to(device_, /*non_blocking=*/true)};
    return true;
  }
  Batch take(int64_t /*size*/) override { return std::move(batch_); }
  void end() override {
    cursor_.reset();
    loader_.reset();
  }
  void fetch_for_rehearsal(int64_t size) override { batch_ = dataset_.get_batch(in_order(size)); }

 private:
  ImageDataset dataset_;
  FeedOptions options_;
  torch::Device device_;
  std::unique_ptr<torch::data::StatelessDataLoader<ImageDataset, OrderSampler>> loader_;
  std::optional<torch::data::Iterator<Batch>> cursor_;
  Batch batch_;
};

torch::Tensor view_of(const std::string& bytes, torch::IntArrayRef shape) {
  return torch::from_blob(const_cast<char*>(bytes.data()), shape, torch::kByte);
}

class ResidentFeed : public Feed {
 public:
  ResidentFeed(const io::Images& images, const FeedOptions& options, const Device& device)
      : options_(options),
        pixels_(view_of(images.pixels, {images.count(), images.rows, images.columns, 1}).to(device.handle())),
        labels_(view_of(images.labels, {images.count()}).to(torch::kLong).to(device.handle())),
        order_(torch::arange(images.count()).to(device.handle())),
        first_window_(torch::arange(std::min(options.batch_size, images.count())).to(device.handle())),
        window_(first_window_.clone()) {}

  /// In place, because a graph holds these tensors' addresses.
  void begin(int64_t epoch) override {
    if (options_.shuffle) {
      Indices order = epoch_order(order_.size(0), options_, epoch);
      order_.copy_(torch::from_blob(order.data(), order_.sizes(), torch::kLong));
    }
    window_.copy_(first_window_);
  }
  void fetch() override {}
  bool transfer() override { return false; }
  Batch take(int64_t size) override {
    const torch::Tensor indices = order_.index_select(0, window_.narrow(0, 0, size));
    window_.add_(size);
    return {pixels_.index_select(0, indices).to(torch::kFloat).div_(255).permute({0, 3, 1, 2}),
            labels_.index_select(0, indices)};
  }
  void end() override {}
  void fetch_for_rehearsal(int64_t /*size*/) override { window_.copy_(first_window_); }

 private:
  FeedOptions options_;
  torch::Tensor pixels_;
  torch::Tensor labels_;
  torch::Tensor order_;
  torch::Tensor first_window_;
  torch::Tensor window_;  // the next batch's positions in order_
};

}  // namespace

std::unique_ptr<Feed> make_loader_feed(const io::Images& images, const FeedOptions& options,
                                       const Device& device) {
  return std::make_unique<LoaderFeed>(images, options, device);
}

std::unique_ptr<Feed> make_resident_feed(const io::Images& images, const FeedOptions& options,
                                         const Device& device) {
  return std::make_unique<ResidentFeed>(images, options, device);
}

Batch first_samples(const io::Images& images, int64_t size) {
  const Device cpu;
  return ImageDataset(images, cpu).get_batch(in_order(size));
}

}  // namespace bench
