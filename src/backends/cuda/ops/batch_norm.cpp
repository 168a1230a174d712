#include "batch_norm.h"

#include "gradients.h"

namespace bench::ops {
namespace {

/// The shortcut has no tensors, only its x, or those of a BatchNorm. With `twice` it gives its result twice,
/// in the same memory, and adds their gradients in the pass that sums them.
struct Normalise : torch::autograd::Function<Normalise> {
  static int64_t norms_of(size_t shortcut_tensors) { return shortcut_tensors == kNormTensors ? 2 : 1; }

  static Tensors forward(AutogradContext* context, at::TensorList own, at::TensorList shortcut,
                         const NormOptions& options, bool twice) {
    const Tensor& x = own[0];
    const int64_t norms = norms_of(shortcut.size());
    const ColumnGrid channels(x, x.size(1), 4 - norms);
    const Tensor y = at::empty_like(x);
    const Tensor passed =
        options.relu && options.training
            ? x.new_empty({channels.shape.rows, parts_of(x.size(1), gpu::kPack)}, torch::kByte)
            : Tensor();
    Launch launch(x, "batch_norm_forward", x.scalar_type(), norms);
    channels.run(launch, gpu::BatchNorm{channels.shape, normalised(launch, own, options.epsilon),
                                        norms == 2 ? normalised(launch, shortcut, options.epsilon)
                                                   : gpu::Normalised{launch(first_of(shortcut.vec()))},
                                        options.relu, launch(passed), launch(y)});
    Tensors saved = own.vec();
    if (norms == 2) append(saved, shortcut.vec());
    saved.push_back(passed);
    context->save_for_backward(saved);
    context->saved_data = {{"epsilon", options.epsilon}, {"shortcut", std::ssize(shortcut)}};
    context->set_materialize_grads(false);
    return twice ? Tensors{y, y.data()} : Tensors{y};
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const Tensor& x = saved[0];
    const auto shortcut_tensors = static_cast<size_t>(context->saved_data["shortcut"].toInt());
    const int64_t norms = norms_of(shortcut_tensors);
    Tensors dys;
    Tensors spare;  // gradients that only this call has: autograd holds each twice for it
    for (const Tensor& dy : arriving) {
      if (!dy.defined()) continue;
      const bool is_ours = dy.use_count() <= 2 && dy.storage().use_count() == 1;
      if (!dys.emplace_back(dy.contiguous(kChannelsLast)).is_same(dy) || is_ours) spare.push_back(dys.back());
    }
    if (dys.empty()) return Tensors(kNormTensors + shortcut_tensors + 2);
    // A thread writes only where it has read, so results can take those gradients' places.
    size_t taken = 0;
    const auto room = [&] { return taken < spare.size() ? spare[taken++] : at::empty_like(x); };
    const Tensor dsum = dys.size() > 1 || shortcut_tensors == 1 ? room() : Tensor();
    std::vector<NormGradients> made = {NormGradients(room())};
    if (norms == 2) made.emplace_back(dsum.defined() ? dsum : room());

    const ColumnGrid channels(x, x.size(1), 4 - norms);
    const auto arguments_for = [&](Launch& launch, bool last) {
      const auto norm = [&](size_t i) {
        return normalised(launch, torch::TensorList(saved).slice(i * kNormTensors, kNormTensors),
                          context->saved_data["epsilon"].toDouble(), &made[i], last);
      };
      const bool reads_sum = last && dsum.defined();
      return gpu::BatchNorm{.shape = channels.shape,
                            .own = norm(0),
                            .shortcut = norms == 2 ? norm(1) : gpu::Normalised{},
                            .passed = launch(reads_sum ? Tensor() : saved.back()),
                            .dy = launch(reads_sum ? dsum : dys[0]),
                            .other_dy = launch(last || dys.size() == 1 ? Tensor() : dys[1]),
                            .dsum = launch(last ? Tensor() : dsum),
                            .partials = launch(last ? Tensor() : channels.partials(x, 1 + norms))};
    };
    Launch sums(x, "batch_norm_gradient_sums", x.scalar_type(), norms);
    channels.run(sums, arguments_for(sums, /*last=*/false));
    Launch launch(x, "batch_norm_backward", x.scalar_type(), norms);
    channels.run(launch, arguments_for(launch, /*last=*/true));

    Tensors gradients;
    for (const NormGradients& one : made) append(gradients, one.list());
    if (shortcut_tensors == 1) gradients.push_back(dsum);
    gradients.resize(gradients.size() + 2);
    return gradients;
  }
};

Tensors normalise(const Tensor& x, const Tensors& state, const Tensor& shortcut,
                  const Tensors& shortcut_state, const NormOptions& options, bool twice) {
  Tensors added = shortcut.defined() ? Tensors{shortcut.contiguous(kChannelsLast)} : Tensors();
  if (!shortcut_state.empty()) added = norm_tensors(added[0], shortcut_state, options);
  return Normalise::apply(at::TensorList(norm_tensors(x, state, options)), at::TensorList(added), options,
                          twice);
}

}  // namespace

Tensors norm_tensors(const Tensor& x, const Tensors& state, const NormOptions& options) {
  if (!options.training) return {x, state[0], state[1], state[2], state[3]};
  const ColumnGrid channels(x, x.size(1));
  const Tensor moments = float_buffer(x, {2, x.size(1)});
  Launch launch(x, "batch_norm_moments", x.scalar_type());
  channels.run(launch, gpu::BatchMoments{channels.shape, static_cast<float>(options.momentum), launch(x),
                                         launch(channels.partials(x, 2)), launch(moments),
                                         launch(state[2], 2), launch(state[3], 2), launch(state[4])});
  return {x, state[0], state[1], moments[0], moments[1]};
}

gpu::Normalised normalised(Launch& launch, torch::TensorList tensors, double epsilon,
                           const NormGradients* gradients, bool writes_dx) {
  return {.x = launch(tensors[0]),
          .epsilon = static_cast<float>(epsilon),
          .mean = launch(tensors[3]),
          .variance = launch(tensors[4]),
          .weight = launch(tensors[1]),
          .bias = launch(tensors[2]),
          .totals = launch(gradients != nullptr ? gradients->totals : Tensor()),
          .dx = launch(gradients != nullptr && writes_dx ? gradients->dx : Tensor())};
}

bool batch_norm_fits(const Tensor& x, const Tensors& state, const Tensor& shortcut,
                     const NormOptions& options) {
  return is_real(x) && x.is_contiguous(kChannelsLast) && options.rectifier == Rectifier::relu &&
         std::all_of(state.begin(), state.begin() + 4,
                     [&](const Tensor& one) { return is_weight(one, {x.size(1)}); }) &&
         (!shortcut.defined() || (shortcut.sizes() == x.sizes() && shortcut.dtype() == x.dtype())) &&
         (options.training ? x.numel() > x.size(1) : !torch::GradMode::is_enabled());
}

Implementation gpu_norm_add_relu() {
  const auto run = [](const Tensor& x, const Tensors& state, const Tensor& shortcut,
                      const NormOptions& options) {
    return normalise(x, state, shortcut, {}, options, /*twice=*/false)[0];
  };
  return as_nonsmooth(on_gpu(batch_norm, "norm-add-relu", run, batch_norm_fits));
}

Implementation gpu_residual_norm() {
  return as_nonsmooth(on_gpu(
      residual_norm, "residual-norm",
      [](const auto&... inputs) { return normalise(inputs..., /*twice=*/true); },
      [](const Tensor& x, const Tensors& state, const Tensor& shortcut, const Tensors& shortcut_state,
         const NormOptions& options) {
        return batch_norm_fits(x, state, shortcut, options) &&
               (shortcut_state.empty() || batch_norm_fits(x, shortcut_state, {}, options));
      }));
}

}  // namespace bench::ops
