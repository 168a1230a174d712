#include <fmt/format.h>

#include <algorithm>

#include "bench/core/error.h"
#include "bench/core/text.h"
#include "bench/io/idx.h"
#include "bench/io/limits.h"

namespace bench::io {
namespace {

bool has(const std::string& name, const char* part) { return name.find(part) != std::string::npos; }
bool is_idx(const std::string& name) { return has(name, "idx3") || has(name, "idx1") || has(name, "ubyte"); }

/// The same for a file however it is packed or spelled.
std::string plain_name(const Path& path) {
  return replace_all(replace_all(lower(path.filename().string()), ".gz", ""), ".idx", "-idx");
}

/// The files of one set, which lie side by side or each in a folder of its own name.
class Siblings {
 public:
  explicit Siblings(const Path& file) : folder_(std::filesystem::absolute(file).parent_path()) {
    if (plain_name(folder_) == plain_name(file)) folder_ = folder_.parent_path();
  }

  std::optional<Path> find(const std::string& name) const {
    for (const Path& file :
         files_in(folder_, [&](const std::string& other) { return plain_name(other) == name; })) {
      if (file.parent_path() == folder_ || plain_name(file.parent_path()) == name) return file;
    }
    return std::nullopt;
  }

 private:
  Path folder_;
};

Path training_file(const Path& folder) {
  std::vector<Path> files = files_in(folder, [](const std::string& name) {
    return has(name, "train") &&
           (is_idx(name) ? has(name, "images") : has(name, ".csv") || has(name, ".tsv"));
  });
  files.erase(std::ranges::unique(files, {}, plain_name).begin(), files.end());  // gzipped and not
  if (files.size() == 1) return files[0];
  if (files.empty())
    throw Error(fmt::format("'{}' has no train-images IDX file and no train CSV", folder.string()));
  throw Error(fmt::format("'{}' holds several sets, such as '{}' and '{}'", folder.string(),
                          files[0].filename().string(), files[1].filename().string()));
}

std::optional<Images> read_split(const Path& file) {
  if (!is_idx(plain_name(file))) return parse_csv_images(read_text(file, kMaxImageBytes), file);
  std::string images = read_unpacked(file, kMaxImageBytes);
  parse_idx(images, 3, file);
  const std::string name = replace_all(replace_all(plain_name(file), "images", "labels"), "idx3", "idx1");
  const std::optional<Path> labels = Siblings(file).find(name);
  if (!labels) throw Error(fmt::format("'{}' has no '{}' beside it", file.string(), name));
  return idx_images(std::move(images), file, read_unpacked(*labels, kMaxImageBytes), *labels);
}

std::optional<Images> read_test_split(const Path& train) {
  const std::string name = plain_name(train);
  for (const char* word : {"test", "t10k"}) {
    if (!has(name, "train")) break;
    if (const auto file = Siblings(train).find(replace_all(name, "train", word))) return read_split(*file);
  }
  return std::nullopt;
}

void hold_out(ImageSet& set, const Path& file) {
  Images& train = set.train;
  if (train.count() < 2)
    throw Error(fmt::format("'{}' has one image, which leaves none to test on", file.string()));
  const int64_t kept = train.count() - std::max<int64_t>(1, train.count() / 6);
  set.test = {train.rows, train.columns, train.pixels.substr(kept * train.rows * train.columns),
              train.labels.substr(kept)};
  train.keep_first(kept);
  set.remark =
      fmt::format("there is no labelled test file, so the last {} images are the test set", set.test.count());
}

ImageSet read_set(const Path& path) {
  std::error_code absent;
  const Path file = std::filesystem::is_directory(path, absent) ? training_file(path) : path;
  std::optional<Images> train = read_split(file);
  if (!train)
    throw Error(fmt::format("'{}' has a square of pixels in each row, but no label", file.string()));
  ImageSet set{.train = std::move(*train)};
  if (std::optional<Images> test = read_test_split(file)) {
    set.test = std::move(*test);
  } else {
    hold_out(set, file);
  }
  if (set.test.rows != set.train.rows || set.test.columns != set.train.columns) {
    throw Error(fmt::format("the images in '{}' are {}x{}, but its test images are {}x{}", file.string(),
                            set.train.rows, set.train.columns, set.test.rows, set.test.columns));
  }
  const std::string labels = set.train.labels + set.test.labels;
  const auto [least, most] =
      std::ranges::minmax(labels, {}, [](char label) { return static_cast<uint8_t>(label); });
  if (least == most) {
    throw Error(
        fmt::format("every image in '{}' has the label {}; a CSV needs the label first, or headed 'label'",
                    file.string(), static_cast<uint8_t>(most)));
  }
  set.classes = static_cast<uint8_t>(most) + 1;
  return set;
}

}  // namespace

ImageSet read_images(const Path& path) {
  try {
    return read_set(path);
  } catch (const Error& error) {
    if (has(error.what(), "; ")) throw;  // it has its remedy
    throw Error(fmt::format("{}; give --data the training file of a sound IDX or CSV set", error.what()));
  }
}

}  // namespace bench::io
