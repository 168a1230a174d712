#include <fmt/format.h>

#include "bench/base/ranges.h"
#include "data/readers/picture.h"
#include "run.h"

namespace bench {
namespace {

using WeightsByStep = std::map<int64_t, std::vector<torch::Tensor>>;

void write_pictures(const Run& run, const Setup& setup, Engine& engine, const WeightsByStep& kept) {
  const Split& pixels = *setup.data.picture;
  const auto write = [&](const std::string& name, const torch::Tensor& colours) {
    const torch::Tensor bytes =
        (255 * colours.to(torch::kFloat).nan_to_num().clamp(0, 1)).round().to(torch::kByte).contiguous();
    const int64_t columns = setup.data.picture_columns;
    io::write_png(io::Path(run.request.paths.pictures) / fmt::format("{}-{}.png", setup.spec.model, name),
                  {colours.size(0) / columns, columns,
                   std::string(static_cast<const char*>(bytes.data_ptr()), bytes.nbytes())});
  };
  const auto draw = [&](int64_t step) {
    std::vector<torch::Tensor> parts;
    for (const torch::Tensor& inputs : pixels.inputs.split(pixels.batch_size)) {
      parts.push_back(engine.outputs_for(inputs));
      run.group.attend();
    }
    write(fmt::format("step-{:05}", step), torch::cat(parts));
  };
  write("target", pixels.targets);
  const int64_t last = run.result.summary.steps;
  draw(last);
  for (const int64_t step : run.request.picture_steps) {
    if (step > last)
      add_note(run.result.notes, "no_picture", "the run ended before step {}, so that has no picture", step);
    if (step >= last) continue;
    auto copy = kept.at(step).begin();
    for (const torch::Tensor& parameter : setup.network->parameters()) parameter.detach().copy_(*copy++);
    draw(step);
  }
}

}  // namespace

Step prepare_pictures(const Run& run, const Setup& setup, Engine& engine) {
  const std::vector<torch::Tensor> weights = setup.network->parameters();
  WeightsByStep kept;
  for (const int64_t step : run.request.picture_steps)
    kept[step] = mapped(weights, [](const torch::Tensor& weight) { return torch::zeros_like(weight); });
  engine.before_step = [kept, weights](int64_t step) {
    for (size_t i = 0; kept.contains(step) && i < weights.size(); ++i)
      kept.at(step)[i].copy_(weights[i].detach());
  };
  return [&, kept] { write_pictures(run, setup, engine, kept); };
}

}  // namespace bench
