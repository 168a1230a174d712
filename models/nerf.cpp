// A small neural radiance field (Mildenhall et al. 2020), fitted to views of three spheres. A sample is a
// ray.
#include <numbers>

#include "mlp_data.h"
#include "mlp_network.h"

namespace bench {
namespace {

constexpr int64_t kPoints = 32;  // on a ray
constexpr double kCamera = 3;    // its distance from the middle of the scene, which lies within 1 of that
constexpr int64_t kOctaves = 5;

/// Evenly spaced points along each ray, as a constant and the sines and cosines of their coordinates.
struct RayEncoding : torch::nn::Module, ops::UsesOps {
  static constexpr int64_t kFeatures = 2 + 6 * kOctaves;

  RayEncoding() {
    depths = register_buffer("depths",
                             (kCamera - 1 + 2 * (torch::arange(kPoints) + 0.5) / kPoints).view({kPoints, 1}));
    frequencies = register_buffer("frequencies", torch::pow(2, torch::arange(kOctaves)).to(torch::kFloat));
  }

  Tensor forward(const Tensor& rays) const {
    const Tensor points =
        (rays.narrow(1, 0, 3).unsqueeze(1) + depths * rays.narrow(1, 3, 3).unsqueeze(1)).flatten(0, 1);
    return compute(ops::sinusoids, points, frequencies);
  }

  Tensor depths, frequencies;
};

/// From each point's density and colour to its ray's colour, against white.
struct VolumeRendering : torch::nn::Module {
  Tensor forward(const Tensor& field) const {
    const Tensor along =
        field.view({-1, kPoints, 4}).to(torch::promote_types(field.scalar_type(), torch::kFloat));
    const Tensor thickness = torch::softplus(2 * along.narrow(2, 0, 1) - 4);
    const Tensor passed = thickness.cumsum(1);
    const Tensor weights = (thickness - passed).exp() - (-passed).exp();
    return 1 + (weights * (along.narrow(2, 1, 3).sigmoid() - 1)).sum(1);
  }
};

struct Nerf : MlpNetwork {
  Nerf(const Spec& spec, const Data& /*data*/) : MlpNetwork(RayEncoding::kFeatures, 4, spec) {}
  Tensor forward(Tensor rays) override { return rendering(mlp(encoding(rays))); }
  double metric(double loss, double /*score*/) const override { return psnr(loss); }

  Layer<RayEncoding> encoding{*this, "encoding"};
  Layer<VolumeRendering> rendering{*this, "rendering"};
};

Tensor unit(const Tensor& vectors) { return vectors / vectors.norm(2, {-1}, /*keepdim=*/true); }

/// Each pixel's origin and direction, for a camera that looks at the middle. z is up.
Tensor view_rays(double azimuth, double elevation, int64_t side) {
  const Tensor back = torch::tensor({std::cos(azimuth) * std::cos(elevation),
                                     std::sin(azimuth) * std::cos(elevation), std::sin(elevation)});
  const Tensor right = torch::tensor({-std::sin(azimuth), std::cos(azimuth), 0.0});
  const Tensor down = torch::linalg_cross(right, back);
  const Tensor directions =
      unit((0.66 * (grid_points(side, side) - 0.5)).mm(torch::stack({right, down})) - back);
  return torch::cat({(kCamera * back).expand_as(directions), directions}, 1);
}

/// The exact colours: matt spheres under one distant light.
Split photograph(const Tensor& rays) {
  const Tensor spheres = torch::tensor({{-0.3, -0.3, 0.0, 0.5, 0.9, 0.15, 0.1},  // centre, radius, colour
                                        {0.45, 0.1, -0.15, 0.35, 0.1, 0.7, 0.2},
                                        {-0.1, 0.5, 0.3, 0.3, 0.15, 0.3, 0.95}});
  const Tensor light = unit(torch::tensor({0.6, -0.3, 1.0}));
  const Tensor directions = rays.narrow(1, 3, 3);
  Tensor colours = torch::ones_like(directions);
  Tensor nearest = torch::full({rays.size(0), 1}, INFINITY);
  for (const Tensor& sphere : spheres.unbind()) {
    const Tensor offset = rays.narrow(1, 0, 3) - sphere.narrow(0, 0, 3);
    const Tensor along = -(offset * directions).sum(1, true);
    const Tensor depth =
        along - (along.square() - offset.square().sum(1, true) + sphere[3].square()).sqrt();  // NaN if missed
    const Tensor lit = (unit(offset + depth * directions) * light).sum(1, true).clamp_min(0);
    colours = torch::where(depth < nearest, sphere.narrow(0, 4, 3) * (0.35 + 0.65 * lit), colours);
    nearest = torch::fmin(nearest, depth);
  }
  return {rays, colours, 512};
}

Data photograph_scene(const Spec& spec, const Paths& /*paths*/) {
  constexpr int64_t kSide = 48;
  constexpr int64_t kTestSide = 96;
  const int64_t count = (samples_for(spec, 48 * kSide * kSide) + kSide * kSide - 1) / (kSide * kSide);
  std::vector<Tensor> views;
  for (int64_t i = 0; i < count; ++i) {  // a golden spiral over most of the sphere
    const double turn = static_cast<double>(i) + static_cast<double>(spec.seed % 1000) / 1000;
    views.push_back(view_rays(2 * std::numbers::pi * std::numbers::phi * turn,
                              std::asin(0.9 - 1.5 * turn / static_cast<double>(count + 1)), kSide));
  }
  Data data{.train = photograph(torch::cat(views)), .test = photograph(view_rays(0.5, 0.45, kTestSide))};
  data.picture = data.test;
  data.picture_columns = kTestSide;
  expect_psnr(data);
  return data;
}

}  // namespace

Model nerf() {
  const Spec defaults{.batch_size = 512, .epochs = 7};
  return {
      .name = "nerf",
      .title = "NeRF",
      .revision = 1,
      .reads = Reads::nothing,
      .metric = "psnr",
      .draws = true,
      .recipes = mlp_recipes(
          {.defaults = defaults, .adam_lr = 0.003, .verify_batch_size = 2, .parameters = mlp_shape(64, 4)},
          (1 << 20) / kPoints, 250),
      .load = photograph_scene,
      .build = build<Nerf>};
}

}  // namespace bench
