// A picture as a function from (x, y) to colour, on the multiresolution hash grid of Müller et al. (2022).
#include "data/readers/picture.h"
#include "mlp_data.h"
#include "mlp_network.h"

namespace bench {
namespace {

/// Each level lays a grid over the unit square, keeps features at its corners, and interpolates between them.
/// A level with more corners than entries finds their entries by a hash.
struct HashGrid : torch::nn::Module, ops::UsesOps {
  static constexpr int64_t kLevels = 16;
  static constexpr int64_t kFeatures = 2;
  static constexpr int64_t kEntries = 1 << 15;

  HashGrid() {
    table = register_parameter("table", torch::empty({kLevels * kEntries, kFeatures}).uniform_(-1e-4, 1e-4));
    auto constant = constants.begin();
    for (const char* name : {"cells", "row_factors", "offsets", "sides"}) register_buffer(name, *constant++);
  }

  Tensor forward(const Tensor& points) const { return compute(ops::hash_grid, points, table, constants); }

  Tensor table;
  ops::Tensors constants = ops::hash_grid_constants(kLevels, kEntries);
};

struct HashGridMlp : Regressor {
  HashGridMlp(const Spec& spec, const Data& /*data*/)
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

Data load_picture(const Spec& spec, const Paths& paths) {
  io::Picture picture = paths.data.empty() ? io::Picture{512, 512} : io::read_picture(paths.data);
  const Tensor points = grid_points(picture.rows, picture.columns);
  const Tensor colours =
      paths.data.empty() ? mandelbrot(points)
                         : torch::from_blob(picture.rgb.data(), {points.size(0), 3}, torch::kByte) / 255.0;
  const Split pixels{points, colours, 8192};
  // An epoch goes over a small picture several times, and so does a batch that is larger than it.
  const int64_t times = (samples_for(spec, 1 << 18) + pixels.count() - 1) / pixels.count();
  Data data{.train = {points.repeat({times, 1}), colours.repeat({times, 1})},
            .test = pixels,
            .picture = pixels,
            .picture_columns = picture.columns};
  if (!paths.data.empty()) data.digest = digest_of({colours});
  expect_psnr(data);
  return data;
}

}  // namespace

Model image() {
  const Spec defaults{.batch_size = 8192, .epochs = 32};
  return {.name = "image",
          .title = "Hash-grid MLP",
          .revision = 1,
          .reads = Reads::picture,
          .metric = "psnr",
          .draws = true,
          .recipes = mlp_recipes({.defaults = defaults, .adam_lr = 0.01, .parameters = mlp_shape(32, 2)},
                                 1 << 22, 1000),
          .load = load_picture,
          .build = build<HashGridMlp>};
}

}  // namespace bench
