#include "pictures.h"

#include <fmt/format.h>

#include "bench/io/picture.h"

namespace bench {

void write_pictures(Engine& engine, const Data& data, const Request& request, Result& result) {
  const auto write = [&](const std::string& name, const torch::Tensor& colours) {
    const torch::Tensor bytes =
        (255 * colours.to(torch::kFloat).nan_to_num().clamp(0, 1)).round().to(torch::kByte).contiguous();
    io::write_png(io::Path(request.places.pictures) / fmt::format("{}-{}.png", request.spec.model, name),
                  {colours.size(0) / data.picture_columns, data.picture_columns,
                   std::string(static_cast<const char*>(bytes.data_ptr()), bytes.nbytes())});
  };
  write("target", data.picture->targets);
  const std::map<int64_t, torch::Tensor> drawn = engine.outputs_by_step(*data.picture);
  for (const auto& [step, colours] : drawn) write(fmt::format("step-{:05}", step), colours);
  for (const int64_t step : request.picture_steps) {
    if (!drawn.contains(step))
      result.notes.push_back(
          {"no_picture", fmt::format("the run ended before step {}, so that has no picture", step)});
  }
}

}  // namespace bench
