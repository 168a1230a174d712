// A square MLP that learns to copy a fixed teacher: one hidden layer of tanh, on Gaussian inputs.
#include <ATen/CPUGeneratorImpl.h>

#include "mlp_data.h"
#include "mlp_network.h"

namespace bench {
namespace {

struct Student : Regressor {
  Student(const Spec& spec, const Data& /*data*/) : Regressor(kMlpWidth.of(spec), kMlpWidth.of(spec), spec) {}
};

Data teach(const Spec& spec, const Paths& /*paths*/) {
  constexpr int64_t kChunk = 4096;
  constexpr double kTanhSquare = 0.394;  // the mean of tanh(z)^2, so that the targets' variance is about 1
  const int64_t width = kMlpWidth.of(spec);
  at::Generator random = at::detail::createCPUGenerator(1'000'003);  // the teacher is the same for every seed
  const Tensor first = torch::randn({width, width}, random) / std::sqrt(width);
  const Tensor second =
      torch::randn({width, width}, random) / std::sqrt(kTanhSquare * static_cast<double>(width));
  random.set_current_seed(spec.seed);
  const auto draw = [&](int64_t count) {
    Split split{torch::randn({count, width}, random), torch::empty({count, width}), kChunk};
    for (int64_t row = 0; row < count; row += kChunk)
      split.targets.slice(0, row, row + kChunk)
          .copy_(split.inputs.slice(0, row, row + kChunk).mm(first).tanh_().mm(second));
    return split;
  };
  Data data{.test = draw(4 * kChunk)};
  data.train = draw(samples_for(spec, 1 << 19));
  data.chance = data.test.targets.square().mean().item<double>();
  data.learned = 0.9 * data.chance;
  return data;
}

Model student(const char* name, const char* title, int64_t depth, int64_t epochs) {
  // The samples are independent draws, so shuffling them would only cost time.
  const Spec defaults{.batch_size = 4096, .epochs = epochs, .shuffle = false};
  return {.name = name,
          .title = title,
          .revision = 1,
          .reads = Reads::nothing,
          .metric = "loss",
          .recipes = mlp_recipes({.defaults = defaults, .adam_lr = 0.003, .parameters = mlp_shape(64, depth)},
                                 1 << 17, 250),
          .load = teach,
          .build = build<Student>};
}

}  // namespace

Model mlp() { return student("mlp", "MLP", 4, 60); }
Model deep() { return student("deep", "Deep MLP", 11, 25); }

}  // namespace bench
