// ResNet-18 (He et al. 2015) under torchvision's names, with a stem for small grey images: one 3x3
// convolution at stride 1, and no max-pool.
#include "layers.h"

namespace bench {
namespace {

Conv2dOptions conv(int64_t in, int64_t out, int64_t size, int64_t stride) {
  return Conv2dOptions(in, out, size).stride(stride).padding(size / 2).bias(false);
}

struct Downsample : torch::nn::Module {
  Downsample(int64_t in, int64_t out) : project(*this, "0", conv(in, out, 1, 2)), norm(*this, "1", out) {}

  Tensor forward(const Tensor& x) const { return norm(project(x)); }

  Layer<Conv2d> project;
  Layer<BatchNorm2d> norm;
};

/// A block that widens the channels also halves the image.
struct BasicBlock : torch::nn::Module {
  BasicBlock(int64_t in_channels, int64_t out_channels) : in(in_channels), out(out_channels) {}

  Tensor forward(const Tensor& x) const {
    const Tensor y = conv2(chain(conv1(x), bn1, relu1));
    return chain(y, bn2, add, downsample ? (*downsample)(x) : x, relu2);
  }

  int64_t in;
  int64_t out;
  Layer<Conv2d> conv1{*this, "conv1", conv(in, out, 3, in == out ? 1 : 2)};
  Layer<BatchNorm2d> bn1{*this, "bn1", out};
  Layer<ReLU> relu1{*this, "relu1"};
  Layer<Conv2d> conv2{*this, "conv2", conv(out, out, 3, 1)};
  Layer<BatchNorm2d> bn2{*this, "bn2", out};
  std::optional<Layer<Downsample>> downsample =
      in == out ? std::nullopt : std::make_optional<Layer<Downsample>>(*this, "downsample", in, out);
  Layer<Add> add{*this, "add"};
  Layer<ReLU> relu2{*this, "relu2"};
};

struct Stage : torch::nn::Module {
  Stage(int64_t in, int64_t out) : first(*this, "0", in, out), second(*this, "1", out, out) {}

  Tensor forward(const Tensor& x) const { return second(first(x)); }

  Layer<BasicBlock> first;
  Layer<BasicBlock> second;
};

struct ResNet18 : Network {
  ResNet18(const Spec& /*spec*/, const Data& data)
      : conv1(*this, "conv1", conv(data.channels, 64, 3, 1)), fc(*this, "fc", 512, data.classes) {
    for (const auto& module : modules(/*include_self=*/false)) {
      if (const auto* layer = module->as<torch::nn::Conv2d>()) {
        torch::nn::init::kaiming_normal_(layer->weight, 0, torch::kFanOut, torch::kReLU);
      }
    }
  }

  Tensor forward(Tensor x) override {
    x = chain(conv1(x), bn1, relu);  // 64 x 28 x 28
    x = layer1(x);                   // 64 x 28 x 28
    x = layer2(x);                   // 128 x 14 x 14
    x = layer3(x);                   // 256 x 7 x 7
    x = layer4(x);                   // 512 x 4 x 4
    return fc(flatten(avgpool(x)));
  }

  Layer<Conv2d> conv1;
  Layer<BatchNorm2d> bn1{*this, "bn1", 64};
  Layer<ReLU> relu{*this, "relu"};
  Layer<Stage> layer1{*this, "layer1", 64, 64};
  Layer<Stage> layer2{*this, "layer2", 64, 128};
  Layer<Stage> layer3{*this, "layer3", 128, 256};
  Layer<Stage> layer4{*this, "layer4", 256, 512};
  Layer<AveragePool2d> avgpool{*this, "avgpool", 1};
  Layer<Flatten> flatten{*this, "flatten"};
  Layer<Linear> fc;
};

}  // namespace

Model resnet() {
  return {.name = "resnet",
          .title = "ResNet-18",
          .aliases = {"resnet18", "resnet-18"},
          .revision = 1,
          .recipes = {{.cpu_warmup = 2, .cpu_profile_steps = 8, .verify_batch_size = 2}},
          .load = load_images,
          .build = build<ResNet18>};
}

}  // namespace bench
