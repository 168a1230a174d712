// ResNet-18 and ResNet-50 (He et al. 2015) under torchvision's names. ResNet-18 has a stem for small images:
// one 3x3 convolution at stride 1, and no max-pool.
#include "pictures.h"

namespace bench {
namespace {

Conv2dOptions conv(int64_t in, int64_t out, int64_t size, int64_t stride) {
  return Conv2dOptions(in, out, size).stride(stride).padding(size / 2).bias(false);
}

struct Downsample : torch::nn::Module {
  Downsample(int64_t in, int64_t out, int64_t stride)
      : project(*this, "0", conv(in, out, 1, stride)), norm(*this, "1", out) {}

  Tensor forward(const Tensor& x, bool normalises) const {
    return normalises ? chain(x, project, norm) : project(x);
  }

  Layer<Conv2d> project;
  Layer<BatchNorm2d> norm;
};

/// The first block of a stage changes the channels and takes the stride. A block has its input twice, as x
/// and as the stream that its shortcut takes, so that a kernel can add their two gradients on its way.
struct Residual : torch::nn::Module {
  Residual(int64_t index, int64_t stage_in, int64_t stage_out, int64_t stage_stride)
      : in(index == 0 ? stage_in : stage_out), out(stage_out), stride(index == 0 ? stage_stride : 1) {}

  std::optional<Layer<Downsample>> make_downsample() {
    return in == out ? std::nullopt
                     : std::make_optional<Layer<Downsample>>(*this, "downsample", in, out, stride);
  }

  /// The branch's last convolution, and all that follows it.
  static Tensor finish(const Tensor& y, const Layer<Conv2d>& conv, const Layer<BatchNorm2d>& norm,
                       const std::optional<Layer<Downsample>>& downsample, const Layer<Add>& add,
                       const Layer<ReLU>& relu, Tensor* stream) {
    const bool joins = norm->compute.offers(&ops::residual_norm);
    const Tensor shortcut = downsample ? (*downsample)(*stream, /*normalises=*/!joins) : *stream;
    if (!joins) return *stream = chain(y, conv, norm, add, shortcut, relu);
    const ops::Tensors both =
        end_residual(conv(y), norm, add, shortcut, downsample ? &(*downsample)->norm : nullptr, relu);
    *stream = both[1];
    return both[0];
  }

  int64_t in, out, stride;
};

struct BasicBlock : Residual {
  using Residual::Residual;

  Tensor forward(const Tensor& x, Tensor* stream) const {
    return finish(chain(x, conv1, bn1, relu1), conv2, bn2, downsample, add, relu2, stream);
  }

  Layer<Conv2d> conv1{*this, "conv1", conv(in, out, 3, stride)};
  Layer<BatchNorm2d> bn1{*this, "bn1", out};
  Layer<ReLU> relu1{*this, "relu1"};
  Layer<Conv2d> conv2{*this, "conv2", conv(out, out, 3, 1)};
  Layer<BatchNorm2d> bn2{*this, "bn2", out};
  std::optional<Layer<Downsample>> downsample = make_downsample();
  Layer<Add> add{*this, "add"};
  Layer<ReLU> relu2{*this, "relu2"};
};

struct Bottleneck : Residual {
  using Residual::Residual;

  Tensor forward(const Tensor& x, Tensor* stream) const {
    Tensor y = chain(x, conv1, bn1, relu1);
    y = chain(y, conv2, bn2, relu2);
    return finish(y, conv3, bn3, downsample, add, relu3, stream);
  }

  Layer<Conv2d> conv1{*this, "conv1", conv(in, out / 4, 1, 1)};
  Layer<BatchNorm2d> bn1{*this, "bn1", out / 4};
  Layer<ReLU> relu1{*this, "relu1"};
  Layer<Conv2d> conv2{*this, "conv2", conv(out / 4, out / 4, 3, stride)};
  Layer<BatchNorm2d> bn2{*this, "bn2", out / 4};
  Layer<ReLU> relu2{*this, "relu2"};
  Layer<Conv2d> conv3{*this, "conv3", conv(out / 4, out, 1, 1)};
  Layer<BatchNorm2d> bn3{*this, "bn3", out};
  std::optional<Layer<Downsample>> downsample = make_downsample();
  Layer<Add> add{*this, "add"};
  Layer<ReLU> relu3{*this, "relu3"};
};

template <class Block>
struct Stage : Stack<Block> {
  Stage(int64_t blocks, int64_t in, int64_t out, int64_t stride)
      : Stack<Block>("", blocks, in, out, stride) {}
};

void start_convolutions(const Network& network) {
  for (const auto& module : network.modules(/*include_self=*/false)) {
    if (const auto* layer = module->as<torch::nn::Conv2d>()) {
      torch::nn::init::kaiming_normal_(layer->weight, 0, torch::kFanOut, torch::kReLU);
    }
  }
}

struct ResNet18 : Network {
  ResNet18(const Spec& /*spec*/, const Data& data)
      : conv1(*this, "conv1", conv(data.channels, 64, 3, 1)), fc(*this, "fc", 512, data.classes) {
    start_convolutions(*this);
  }

  Tensor forward(Tensor x) override {
    x = chain(x, conv1, bn1, relu);  // 64 x 28 x 28
    Tensor stream = x;
    x = layer1(x, &stream);  // 64 x 28 x 28
    x = layer2(x, &stream);  // 128 x 14 x 14
    x = layer3(x, &stream);  // 256 x 7 x 7
    x = layer4(x, &stream);  // 512 x 4 x 4
    return fc(flatten(avgpool(x)));
  }

  Layer<Conv2d> conv1;
  Layer<BatchNorm2d> bn1{*this, "bn1", 64};
  Layer<ReLU> relu{*this, "relu"};
  Layer<Stage<BasicBlock>> layer1{*this, "layer1", 2, 64, 64, 1};
  Layer<Stage<BasicBlock>> layer2{*this, "layer2", 2, 64, 128, 2};
  Layer<Stage<BasicBlock>> layer3{*this, "layer3", 2, 128, 256, 2};
  Layer<Stage<BasicBlock>> layer4{*this, "layer4", 2, 256, 512, 2};
  Layer<AveragePool2d> avgpool{*this, "avgpool", 1};
  Layer<Flatten> flatten{*this, "flatten"};
  Layer<Linear> fc;
};

struct ResNet50 : Network {
  ResNet50(const Spec& /*spec*/, const Data& data)
      : conv1(*this, "conv1", conv(data.channels, 64, 7, 2)), fc(*this, "fc", 2048, data.classes) {
    start_convolutions(*this);
  }

  Tensor forward(Tensor x) override {
    x = chain(x, conv1, bn1, relu, maxpool);  // 64 x 56 x 56
    Tensor stream = x;
    x = layer1(x, &stream);  // 256 x 56 x 56
    x = layer2(x, &stream);  // 512 x 28 x 28
    x = layer3(x, &stream);  // 1024 x 14 x 14
    x = layer4(x, &stream);  // 2048 x 7 x 7
    return fc(flatten(avgpool(x)));
  }

  Layer<Conv2d> conv1;
  Layer<BatchNorm2d> bn1{*this, "bn1", 64};
  Layer<ReLU> relu{*this, "relu"};
  Layer<MaxPool2d> maxpool{*this, "maxpool", torch::nn::MaxPool2dOptions(3).stride(2).padding(1)};
  Layer<Stage<Bottleneck>> layer1{*this, "layer1", 3, 64, 256, 1};
  Layer<Stage<Bottleneck>> layer2{*this, "layer2", 4, 256, 512, 2};
  Layer<Stage<Bottleneck>> layer3{*this, "layer3", 6, 512, 1024, 2};
  Layer<Stage<Bottleneck>> layer4{*this, "layer4", 3, 1024, 2048, 2};
  Layer<AveragePool2d> avgpool{*this, "avgpool", 1};
  Layer<Flatten> flatten{*this, "flatten"};
  Layer<Linear> fc;
};

/// Sixteen branches at full strength are chaotic. Weak ones still have every gradient.
void weaken_branches(Network& network) {
  for (const auto& item : network.named_parameters()) {
    if (item.key().ends_with("bn3.weight")) item->detach().mul_(0.1);
  }
}

Footprint resnet50_footprint(const Spec& spec) {
  constexpr double kKeptByPixel = 400;  // each convolution's and each ReLU's output
  const auto side = static_cast<double>(spec.parameter<int64_t>(kImageSize).value_or(0));
  return {.parameters = 23.5e6, .kept = kKeptByPixel * side * side, .outputs = 32 * side * side};
}

}  // namespace

Model resnet() {
  return {.name = "resnet",
          .title = "ResNet-18",
          .aliases = {"resnet18", "resnet-18"},
          .revision = 1,
          .recipes = {{.cpu_warmup = 2,
                       .cpu_profile_steps = 8,
                       .verify_batch_size = 2,
                       .parameters = {{pictures::kSide}}}},
          .load = [](const Spec& spec, const Paths& paths) { return load_images_cropped(spec, paths, 32); },
          .build = build<ResNet18>,
          .last_layer = "fc"};
}

Model resnet50() {
  return {.name = "resnet50",
          .title = "ResNet-50",
          .aliases = {"resnet-50"},
          .revision = 1,
          .recipes = {pictures::imagenet_recipe("sgd")},
          .load = load_images,
          .build = build<ResNet50>,
          .verified = {pictures::kSide.is(64)},
          .footprint = resnet50_footprint,
          .large = true,
          .last_layer = "fc",
          .make_checkable = weaken_branches};
}

}  // namespace bench
