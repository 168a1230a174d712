#include "bench/data/data.h"
#include "bench/io/datasets.h"
#include "bench/io/idx.h"

namespace bench {
namespace {

/// Takes over the pixels' memory.
Split split_of(io::Images images) {
  const int64_t count = images.count();
  const auto pixels = std::make_shared<std::string>(std::move(images.pixels));
  return {torch::from_blob(
              pixels->data(), {count, images.channels, images.rows, images.columns}, [pixels](void*) {},
              torch::kByte),
          torch::from_blob(images.labels.data(), {count}, torch::kInt).to(torch::kLong)};
}

io::ImageSet read_set(const Spec& spec, const Paths& paths) {
  const io::Dataset* dataset = io::find_dataset(spec.data);
  if (dataset == nullptr) {
    return paths.data.empty() ? io::synthetic_images(spec.seed, spec.limit.value_or(INT64_MAX))
                              : io::read_images(paths.data, paths.label_column);
  }
  const auto read = [&](size_t first_file) {
    io::DataFile images = io::obtain_file(*dataset, first_file, paths, io::Fetch::if_missing);
    const io::DataFile labels = io::obtain_file(*dataset, first_file + 1, paths, io::Fetch::if_missing);
    return io::idx_images(std::move(images.content), images.path, labels.content, labels.path);
  };
  return {read(0), read(2), dataset->classes};
}

}  // namespace

Data load_images(const Spec& spec, const Paths& paths) {
  io::ImageSet set = read_set(spec, paths);
  for (io::Images* images : {&set.train, &set.test}) images->keep_first(spec.limit.value_or(INT64_MAX));
  Data data = classified(split_of(std::move(set.train)), split_of(std::move(set.test)), set.classes);
  data.channels = data.train.inputs.size(1);
  data.notes = std::move(set.notes);
  if (!paths.data.empty())
    data.digest = digest_of({data.train.inputs, data.train.targets, data.test.inputs, data.test.targets});
  return data;
}

}  // namespace bench
