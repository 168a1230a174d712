#include "augment.h"
#include "bench/data/data.h"
#include "bench/data/source.h"
#include "data/readers/cifar.h"
#include "data/readers/class_folders.h"
#include "data/readers/class_split.h"
#include "data/readers/idx.h"
#include "data/readers/obtain.h"
#include "folder.h"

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

Data cifar(const io::Dataset& dataset, const Paths& paths) {
  io::ImageSet set;
  for (size_t file = 0; file < dataset.files.size(); ++file) {
    io::add_cifar_records(file + 1 < dataset.files.size() ? set.train : set.test,
                          io::obtain_file(dataset, file, paths, io::Fetch::if_missing).content);
  }
  return cifar_data(std::move(set.train), std::move(set.test));
}

/// The network has ImageNet's 1,000 outputs, and the few pictures repeat.
Data like_imagenet(const Spec& spec, int64_t side) {
  io::ImageSet set = io::synthetic_pictures(spec.seed, side, spec.limit.value_or(INT64_MAX));
  Data data = classified(split_of(std::move(set.train)), split_of(std::move(set.test)), set.classes);
  data.train.samples = std::min(kSyntheticPictures, spec.limit.value_or(INT64_MAX));
  data.classes = 1000;
  return data;
}

Data held_images(const Spec& spec, const Paths& paths) {
  io::ImageSet set = read_set(spec, paths);
  if (spec.limit && !paths.data.empty()) {  // the public sets are shuffled
    for (io::Images* images : {&set.train, &set.test})
      images->keep(io::limited_rows(images->wide_labels(), *spec.limit));
  }
  Data data = classified(split_of(std::move(set.train)), split_of(std::move(set.test)), set.classes);
  data.notes = std::move(set.notes);
  if (!paths.data.empty())
    data.digest = digest_of({data.train.inputs, data.train.targets, data.test.inputs, data.test.targets});
  return data;
}

}  // namespace

Data cifar_data(io::Images train, io::Images test) {
  Data data = classified(split_of(std::move(train)), split_of(std::move(test)), 10);
  data.train.transform = shift_and_flip(kCifarColours);
  data.test.transform = normalise(kCifarColours);
  return data;
}

Data load_images_cropped(const Spec& spec, const Paths& paths, int64_t side) {
  const std::optional<int64_t> asked = spec.parameter<int64_t>(kImageSize);
  const io::Dataset* dataset = io::find_dataset(spec.data);
  const bool in_folders = io::has_class_folders(paths.data);
  Data data = in_folders ? load_class_folders(paths.data, spec, asked.value_or(side))
              : dataset != nullptr && !dataset->archive.empty() ? cifar(*dataset, paths)
              : asked && spec.data == "synthetic"               ? like_imagenet(spec, *asked)
                                                                : held_images(spec, paths);
  data.channels = data.train.inputs.size(1);
  if (in_folders && !asked) add_note(data.notes, "cropped", "the pictures are cropped to {0} x {0}", side);
  // Large pictures are tested in no larger batches than have room to be trained on.
  if (in_folders || asked) data.test.batch_size = std::min(data.test.batch_size, spec.global_batch());
  return data;
}

Data load_images(const Spec& spec, const Paths& paths) { return load_images_cropped(spec, paths, 224); }

}  // namespace bench
