// LeNet-5 (LeCun et al. 1998) in its usual modern form, with ReLU and max-pooling.
#include "layers.h"

namespace bench {
namespace {

struct LeNet : Network {
  LeNet(const Spec& /*spec*/, const Data& data)
      : conv1(*this, "conv1", Conv2dOptions(data.channels, 6, 5).padding(2)),
        fc3(*this, "fc3", 84, data.classes) {}

  Tensor forward(Tensor x) override {
    x = chain(x, conv1, relu1, pool1);  // 6 x 14 x 14
    x = chain(x, conv2, relu2, pool2);  // 16 x 5 x 5
    x = chain(flatten(x), fc1, relu3);
    x = chain(x, fc2, relu4);
    return fc3(x);
  }

  Layer<Conv2d> conv1;
  Layer<ReLU> relu1{*this, "relu1"};
  Layer<MaxPool2d> pool1{*this, "pool1", 2};
  Layer<Conv2d> conv2{*this, "conv2", Conv2dOptions(6, 16, 5)};
  Layer<ReLU> relu2{*this, "relu2"};
  Layer<MaxPool2d> pool2{*this, "pool2", 2};
  Layer<Flatten> flatten{*this, "flatten"};
  Layer<Linear> fc1{*this, "fc1", 400, 120};
  Layer<ReLU> relu3{*this, "relu3"};
  Layer<Linear> fc2{*this, "fc2", 120, 84};
  Layer<ReLU> relu4{*this, "relu4"};
  Layer<Linear> fc3;
};

}  // namespace

Model lenet() {
  return {.name = "lenet",
          .title = "LeNet",
          .aliases = {"lenet5", "lenet-5"},
          .revision = 1,
          .recipes = {{.sgd_lr = 0.05}},  // at 0.1, one seed in six stalls on Fashion-MNIST
          .load = [](const Spec& spec, const Paths& paths) { return load_images_cropped(spec, paths, 28); },
          .build = build<LeNet>,
          .last_layer = "fc3"};
}

}  // namespace bench
