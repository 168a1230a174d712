#include <cmath>
#include <numbers>

#include "bench/training/model.h"

namespace bench {

double learning_rate(const Recipe& recipe, const Spec& spec, int64_t epoch, int64_t step,
                     int64_t epoch_steps) {
  const auto cosine = [](int64_t done, int64_t all) {
    return 1 + std::cos(std::numbers::pi * static_cast<double>(done) / static_cast<double>(all));
  };
  if (const auto& decay = recipe.decay)
    return spec.lr * std::pow(decay->factor, std::max<int64_t>(0, epoch + 1 - decay->after_epochs));
  if (!recipe.by_step) return spec.lr * cosine(epoch, spec.t_max) / 2;
  const auto [rising, last] = *recipe.by_step;
  if (step < rising) return spec.lr * static_cast<double>(step + 1) / static_cast<double>(rising);
  int64_t end = spec.steps.value_or(spec.t_max * epoch_steps);
  if (spec.steps && spec.epochs) end = std::min(end, *spec.epochs * epoch_steps);
  const int64_t falling = std::max<int64_t>(1, end - rising);
  return spec.lr * (last + (1 - last) * cosine(std::min(step - rising, falling), falling) / 2);
}

}  // namespace bench
