// A picture as a function from (x, y) to colour, on the multiresolution hash grid of Müller et al. (2022).
#include "bench/io/picture.h"
#include "bench/models/fused.h"
#include "narrow.h"

namespace bench {
namespace {

/// Each level lays a grid over the unit square, keeps features at its corners, and interpolates between them.
/// A level with more corners than entries finds their entries by a hash.
struct HashGrid : torch::nn::Module {
  static constexpr int64_t kLevels = 16;
  static constexpr int64_t kFeatures = 2;
  static constexpr int64_t kEntries = 1 << 15;
  static constexpr int64_t kPrime = 2654435761;

  HashGrid() {
    table = register_parameter("table", torch::empty({kLevels * kEntries, kFeatures}).uniform_(-1e-4, 1e-4));
    const Tensor levels = torch::arange(kLevels).view({kLevels, 1});
    cells =
        register_buffer("cells", (16 * torch::pow(1.5, levels.to(torch::kDouble))).floor().to(torch::kLong));
    // Rows a power of two apart make the same exclusive-or a plain index where the whole grid fits.
    const Tensor pitch = torch::pow(2, (cells + 1).log2().ceil()).to(torch::kLong);
    row_factors =
        register_buffer("row_factors", torch::where(pitch * (cells + 1) <= kEntries, pitch, kPrime));
    offsets = register_buffer("offsets", (levels * kEntries).unsqueeze(2));
    sides = register_buffer("sides", torch::arange(2));
  }

  Tensor forward(const Tensor& points) const {
    if (fused::in_use != nullptr) return fused::hash_grid(points, table, cells, row_factors);
    const Tensor position = points.unsqueeze(1) * cells;  // batch x levels x 2
    const Tensor corner = position.floor();
    const Tensor corners = corner.to(torch::kLong).unsqueeze(3) + sides;  // ... x (x, y) x (low, high)
    const Tensor weights = 1 - (sides - (position - corner).unsqueeze(3)).abs();
    const Tensor entries =
        (corners.select(2, 0).unsqueeze(2) ^ (corners.select(2, 1) * row_factors).unsqueeze(3)) &
        (kEntries - 1);
    const Tensor features =
        table.index_select(0, (entries + offsets).flatten()).view({-1, kLevels, 4, kFeatures});
    const Tensor areas = weights.select(2, 0).unsqueeze(2) * weights.select(2, 1).unsqueeze(3);
    return (features * areas.view({-1, kLevels, 4, 1})).sum(2).flatten(1);
  }

  Tensor table, cells, row_factors, offsets, sides;
};

struct Painter : Regressor {
  Painter(const Spec& spec, const Data& /*data*/)
      : Regressor(HashGrid::kLevels * HashGrid::kFeatures, 3, spec) {}
  Tensor encode(const Tensor& points) override { return grid(points); }
  double metric(double loss, double /*score*/) const override { return psnr(loss); }
  Layer<HashGrid> grid{*this, "grid"};
};

/// The Mandelbrot set, which has detail at every level of the grid, coloured by how soon a point escapes.
Tensor mandelbrot(const Tensor& points) {
  constexpr int kMostSteps = 60;
  Tensor colours = torch::zeros({points.size(0), 3});
  const auto at = points.accessor<float, 2>();
  auto colour = colours.accessor<float, 2>();
  for (int64_t i = 0; i < points.size(0); ++i) {
    const std::complex<double> c(2.8 * at[i][0] - 2.1, 2.8 * at[i][1] - 1.4);
    std::complex<double> z;
    int steps = 0;
    for (; steps < kMostSteps && std::norm(z) < 256; ++steps) z = z * z + c;
    if (steps == kMostSteps) continue;
    const double escape = steps - std::log2(std::log2(std::norm(z)));
    for (int k = 0; k < 3; ++k)
      colour[i][k] = static_cast<float>(0.5 + 0.5 * std::cos(3 + 0.35 * escape + 0.7 * k));
  }
  return colours;
}

Data load_picture(const Spec& spec, const Places& places) {
  io::Picture picture = places.data.empty() ? io::Picture{512, 512} : io::read_picture(places.data);
  const Tensor points = grid_points(picture.rows, picture.columns);
  const Tensor colours =
      places.data.empty() ? mandelbrot(points)
                          : torch::from_blob(picture.rgb.data(), {points.size(0), 3}, torch::kByte) / 255.0;
  const Split pixels{points, colours, 8192};
  // An epoch goes over a small picture several times, and so does a batch that is larger than it.
  const int64_t times = (samples_for(spec, 1 << 18) + pixels.count() - 1) / pixels.count();
  Data data{.train = {points.repeat({times, 1}), colours.repeat({times, 1})},
            .test = pixels,
            .picture = pixels,
            .picture_columns = picture.columns};
  if (!places.data.empty()) data.digest = digest_of({colours});
  expect_psnr(data);
  return data;
}

}  // namespace

Model image() {
  const Spec defaults{.width = 32, .depth = 2, .activation = "relu", .batch_size = 8192, .epochs = 32};
  return {.name = "image",
          .title = "Hash-grid MLP",
          .revision = 1,
          .reads = Reads::picture,
          .metric = "psnr",
          .draws = true,
          .activations = kActivations,
          .recipes = narrow_recipes({.defaults = defaults, .adam_lr = 0.01}, 1 << 22, 1000),
          .load = load_picture,
          .build = build<Painter>};
}

}  // namespace bench
