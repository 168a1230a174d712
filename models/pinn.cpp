// A physics-informed network (Raissi et al. 2019) for Poisson's equation on the unit square: the Laplacian of
// u is -5 pi^2 sin(pi x) sin(2 pi y), and u is 0 on the edge. The solution is sin(pi x) sin(2 pi y).
#include <ATen/CPUGeneratorImpl.h>
#include <torch/autograd.h>

#include <numbers>

#include "mlp_data.h"
#include "mlp_network.h"

namespace bench {
namespace {

constexpr double kEigenvalue = 5 * std::numbers::pi * std::numbers::pi;

struct Laplacian : torch::nn::Module {
  Tensor forward(const Tensor& u, const Tensor& points) const {
    const auto derivative = [&](const Tensor& values) {
      return torch::autograd::grad({values.sum()}, {points}, {}, /*retain_graph=*/true,
                                   /*create_graph=*/true)[0];
    };
    const Tensor slope = derivative(u);
    return derivative(slope.select(1, 0)).narrow(1, 0, 1) + derivative(slope.select(1, 1)).narrow(1, 1, 1);
  }
};

/// Targets are the exact u. In training the loss sees them only as the equation's right-hand side.
struct Pinn : MlpNetwork {
  Pinn(const Spec& spec, const Data& /*data*/) : MlpNetwork(3, 1, spec) {}

  /// u, and while gradients are on also its Laplacian.
  Tensor forward(Tensor inputs) override {
    const bool training = torch::GradMode::is_enabled();
    if (training && compute.offers(&ops::mlp_laplacian)) {
      if (Tensor both = in_one_pass(inputs); both.defined()) return both;
    }
    const Tensor points = inputs.detach().requires_grad_(training);
    // A constant input stands in for biases.
    const Tensor x = torch::cat({4 * points - 2, torch::ones_like(inputs.narrow(1, 0, 1))}, 1);
    const Tensor free = training ? watched({mlp.get()}, x, [&] { return mlp->layer_by_layer(x); }) : mlp(x);
    const Tensor tent = 4 * points * (1 - points);  // 0 on the edge
    Tensor u = free * tent.narrow(1, 0, 1) * tent.narrow(1, 1, 1);
    return training ? torch::cat({u, laplacian(u, points)}, 1) : u;
  }

  /// The same without autograd's second derivatives: the MLP carries its own forward, and the product rule
  /// joins them with the tents'. Undefined unless the tuned engine has that op.
  Tensor in_one_pass(const Tensor& points) const {
    const Tensor x = points.new_zeros({points.size(0), 4, 3});
    x.select(1, 0).narrow(1, 0, 2).copy_(4 * points - 2);
    x.select(1, 0).select(1, 2).fill_(1);
    x.narrow(1, 1, 2).diagonal(0, 1, 2).fill_(4);
    Tensor free;
    watched({mlp.get()}, x, [&] {
      free = mlp->with_laplacian(x.flatten(0, 1));
      return free.defined() ? free : x;
    });
    if (!free.defined()) return {};
    return watched({laplacian.get()}, free, [&] {
      const ops::Tensors tent = (4 * points * (1 - points)).unbind(1);
      const ops::Tensors rise = (8 - 16 * points).unbind(1);  // twice the tents' slopes
      const Tensor both = tent[0] * tent[1];
      const Tensor factors =
          torch::stack({-8 * (tent[0] + tent[1]), rise[0] * tent[1], rise[1] * tent[0], both}, 1);
      free = free.view({-1, 4});
      return torch::stack({free.select(1, 0) * both, (free * factors).sum(1)}, 1);
    });
  }

  /// The residual, in units of u; without a Laplacian, the error itself.
  Tensor loss(const Tensor& outputs, const Tensor& targets) const override {
    return MlpNetwork::loss(outputs.size(1) == 2 ? outputs.narrow(1, 1, 1) / -kEigenvalue : outputs, targets);
  }

  Tensor score(const Tensor& outputs, const Tensor& targets) const override {
    return (outputs.narrow(1, 0, 1) - targets).square().sum();
  }
  /// In percent of the solution's root mean square, which is a half.
  double metric(double /*loss*/, double score) const override { return 100 * std::sqrt(score) / 0.5; }

  Layer<Laplacian> laplacian{*this, "laplacian"};
};

Data collocate(const Spec& spec, const Paths& /*paths*/) {
  const auto solved = [](const Tensor& points) {
    const Tensor angles = std::numbers::pi * points;
    return Split{points, angles.narrow(1, 0, 1).sin() * (2 * angles.narrow(1, 1, 1)).sin(), 4096};
  };
  return {.train =
              solved(torch::rand({samples_for(spec, 1 << 17), 2}, at::detail::createCPUGenerator(spec.seed))),
          .test = solved(grid_points(128, 128)),
          .chance = 100,
          .learned = 80};
}

}  // namespace

Model pinn() {
  // The other activations have no second derivative to speak of.
  const std::vector<Default> shape = mlp_shape(64, 5, {"tanh", "sigmoid"});
  const Spec defaults{.batch_size = 1024, .epochs = 20, .shuffle = false};
  return {.name = "pinn",
          .title = "PINN",
          .revision = 1,
          .reads = Reads::nothing,
          .metric = "relative_error",
          .recipes = mlp_recipes(
              {.defaults = defaults, .sgd_lr = 0.002, .adam_lr = 0.002, .parameters = shape}, 1 << 17, 1000),
          .load = collocate,
          .build = build<Pinn>};
}

}  // namespace bench
