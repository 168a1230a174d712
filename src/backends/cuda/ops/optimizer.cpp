#include "launch.h"
#include "ops/update.h"

namespace bench::ops {
namespace {

Tensor update_all(const Tensors& weights, const Tensors& gradients, const Tensors& first_moments,
                  const Tensors& second_moments, const Tensors& copies, const Tensors& rates,
                  const Tensor& step, const Tensor& loss_scale, const UpdateOptions& options) {
  constexpr int64_t kBlockValues = gpu::kUpdateThreads * gpu::kPack;
  constexpr int64_t kSquaredValues = kBlockValues * gpu::kSquaredPacks;
  std::vector<size_t> groups;
  for (size_t group = 0; group < options.groups.size(); ++group)
    groups.resize(groups.size() + options.groups[group].count, group);

  /// Launches kernels over all the weights, as many of one type at a time as the arguments hold.
  const auto over_weights = [&](const auto& launch_for, int64_t block_values, const auto& tensor_of,
                                const auto& finish) {
    for (size_t i = 0; i < weights.size();) {
      const torch::ScalarType type = weights[i].scalar_type();
      Launch launch = launch_for(type);
      gpu::Update arguments{};
      int64_t blocks = 0;
      for (; i < weights.size() && arguments.count < gpu::kMostUpdated && weights[i].scalar_type() == type;
           ++i) {
        if (gradients[i].scalar_type() != torch::kFloat)
          arguments.narrow_gradients |= 1ULL << arguments.count;
        gpu::Updated& tensor = arguments.tensors[arguments.count++] = tensor_of(launch, i);
        tensor.count = weights[i].numel();
        tensor.first_block =
            static_cast<int>(std::exchange(blocks, blocks + parts_of(tensor.count, block_values)));
      }
      finish(launch, arguments, blocks);
      if (blocks > 0)
        launch.run({blocks, 1}, {gpu::kUpdateThreads, 1}, gpu::kUpdateThreads / gpu::kWarp, arguments);
    }
  };

  const auto copy = std::ranges::find_if(copies, &Tensor::defined);
  const auto narrow_type = [&](torch::ScalarType stored) {
    return stored == torch::kFloat && copy != copies.end() ? copy->scalar_type() : stored;
  };

  Tensor squares;
  if (options.clip || loss_scale.defined()) {
    int64_t count = 0;
    for (const Tensor& weight : weights) count += parts_of(weight.numel(), kSquaredValues);
    squares = float_buffer(step, {count});
    int64_t first = 0;
    over_weights([&](torch::ScalarType type) { return Launch(step, "gradient_squares", narrow_type(type)); },
                 kSquaredValues,
                 [&](Launch& launch, size_t i) { return gpu::Updated{.gradient = launch(gradients[i])}; },
                 [&](Launch& launch, gpu::Update& arguments, int64_t blocks) {
                   arguments.loss_scale = launch(loss_scale);
                   arguments.squares =
                       launch(squares.narrow(0, std::exchange(first, first + blocks), blocks));
                 });
  }

  const Tensor plan = squares.defined() || options.adam
                          ? float_buffer(step, {sizeof(gpu::UpdatePlan) / sizeof(float)})
                          : Tensor();
  const auto logarithm = [&](double beta) { return options.adam ? static_cast<float>(std::log(beta)) : -1; };
  const int64_t warps = squares.defined() ? std::min<int64_t>(32, parts_of(squares.numel(), gpu::kWarp)) : 1;
  Launch planning(step, "plan_update");
  if (plan.defined())
    planning.run({1, 1}, {warps * gpu::kWarp, 1}, warps,
                 gpu::PlanUpdate{planning(squares), squares.defined() ? static_cast<int>(squares.numel()) : 0,
                                 static_cast<float>(options.clip.value_or(0)), logarithm(options.beta1),
                                 logarithm(options.beta2), planning(loss_scale),
                                 planning(options.adam ? step : Tensor()), planning(plan)});

  const auto moment = [](const Tensors& moments, size_t i) {
    return moments.empty() ? Tensor() : moments[i];
  };
  over_weights(
      [&](torch::ScalarType type) {
        return Launch(step, type == torch::kFloat ? "update_weights" : "update_narrow_weights",
                      narrow_type(type));
      },
      kBlockValues,
      [&](Launch& launch, size_t i) {
        return gpu::Updated{.weight = launch(weights[i], 2),
                            .gradient = launch(gradients[i], options.keeps_gradients ? 2 : 1),
                            .first_moment = launch(moment(first_moments, i), 2),
                            .second_moment = launch(moment(second_moments, i), 2),
                            .copy = launch(copies[i]),
                            .lr = launch(rates[groups[i]]),
                            .decay = static_cast<float>(options.groups[groups[i]].weight_decay)};
      },
      [&](Launch& launch, gpu::Update& arguments, int64_t /*blocks*/) {
        arguments.writes_gradients = options.keeps_gradients;
        arguments.first_rate = static_cast<float>(options.adam ? 1 - options.beta1 : options.beta1);
        arguments.second_rate = static_cast<float>(1 - options.beta2);
        arguments.epsilon = static_cast<float>(options.epsilon);
        arguments.plan = launch(plan);
      });
  return loss_scale.defined() ? plan[0] : Tensor();
}

}  // namespace

Implementation gpu_update() {
  return on_gpu(update, "one-pass-update", update_all, [](const Tensors& weights, const auto&... /*others*/) {
    return std::ranges::all_of(weights, is_updatable);
  });
}

}  // namespace bench::ops
