#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/files/limits.h"
#include "bench/base/error.h"
#include "bench/base/text.h"
#include "class_split.h"
#include "idx.h"

namespace bench::io {
namespace {

bool has(const std::string& name, const char* part) { return name.find(part) != std::string::npos; }
bool is_idx(const std::string& name) { return has(name, "idx3") || has(name, "idx1") || has(name, "ubyte"); }

/// The same for a file however it is packed or spelled.
std::string plain_name(const Path& path) {
  return replace_all(replace_all(lower(path.filename().string()), ".gz", ""), ".idx", "-idx");
}

/// A file's folder, or the one above where that only wraps it, as in Kaggle's "train/train.csv".
Path home_of(const Path& file) {
  const Path folder = std::filesystem::absolute(file).lexically_normal().parent_path();
  const std::string name = plain_name(file);
  return plain_name(folder) == name || plain_name(folder) == Path(name).stem() ? folder.parent_path()
                                                                               : folder;
}

using Renaming = std::vector<std::pair<const char*, const char*>>;

std::string renamed(const Path& path, const Renaming& renaming) {
  std::string name = plain_name(path);
  for (const auto& [from, to] : renaming) name = replace_all(name, from, to);
  return name;
}

/// Another file of the same set: beside `file`, or in a folder that is renamed in the same way.
std::optional<Path> sibling(const Path& file, const Renaming& renaming) {
  const std::string name = renamed(file, renaming);
  const auto has_name = [&](const std::string& other) { return plain_name(other) == name; };
  const Path home = home_of(file);
  if (name != plain_name(file)) {
    for (const Path& other : files_in(home, has_name)) {
      if (other.parent_path() == home || home_of(other) == home) return other;
    }
  }
  const Path folder = std::filesystem::absolute(file).lexically_normal().parent_path();
  if (renamed(folder, renaming) == plain_name(folder)) return std::nullopt;
  std::error_code unlisted;
  for (const auto& entry : std::filesystem::directory_iterator(folder.parent_path(), unlisted)) {
    if (!entry.is_directory(unlisted) || plain_name(entry) != renamed(folder, renaming)) continue;
    if (const std::vector<Path> files = files_in(entry, has_name, 0); !files.empty()) return files[0];
  }
  return std::nullopt;
}

Path training_file(const Path& folder) {
  const auto wanted = [](const std::string& name) {
    return has(name, "train") &&
           (is_idx(name) ? has(name, "images") : has(name, ".csv") || has(name, ".tsv"));
  };
  std::vector<Path> files;
  for (int levels = 0; levels <= 3 && files.empty(); ++levels) files = files_in(folder, wanted, levels);
  if (files.empty()) {
    throw Error(
        "'{}' has no train-images IDX file and no train CSV; give --data one of those, or a folder with a "
        "folder of pictures for each of two or more classes",
        folder.string());
  }
  std::ranges::stable_partition(files, [](const Path& file) { return !has(plain_name(file), "labels"); });
  for (const Path& other : files) {
    // A set may come gzipped and not, wrapped and not, or with its labels as a table too.
    const bool copy = plain_name(other) == plain_name(files[0]) && home_of(other) == home_of(files[0]);
    if (copy || has(plain_name(other), "labels")) continue;
    throw Error("'{}' holds several sets, such as '{}' and '{}'", folder.string(),
                files[0].lexically_relative(folder).string(), other.lexically_relative(folder).string());
  }
  return files[0];
}

std::optional<Images> read_split(const Path& file, int64_t label_column) {
  if (!is_idx(plain_name(file))) return parse_csv_images(read_text(file, kMaxImageBytes), file, label_column);
  if (label_column != 0) throw Error("'{}' is not a CSV; drop --label-column", file.string());
  std::string images = read_unpacked(file, kMaxImageBytes);
  parse_idx(images, 3, file);
  const Renaming usual = {{"images", "labels"}, {"idx3", "idx1"}};
  std::optional<Path> labels = sibling(file, usual);
  if (!labels) labels = sibling(file, {{"images", "labels"}, {"idx3-ubyte", "idx2-int"}});
  if (!labels) throw Error("'{}' has no '{}' beside it", file.string(), renamed(file, usual));
  return idx_images(std::move(images), file, read_unpacked(*labels, kMaxImageBytes), *labels);
}

std::optional<Images> read_test_split(const Path& train, int64_t label_column) {
  for (const auto& [from, to] : Renaming{{"train", "test"}, {"train", "t10k"}, {"training", "test"}}) {
    if (const auto file = sibling(train, {{from, to}})) return read_split(*file, label_column);
  }
  return std::nullopt;
}

void hold_out_of(ImageSet& set, const Path& file) {
  Images& train = set.train;
  if (train.count() < 2) throw Error("'{}' has one image, which leaves none to test on", file.string());
  const HoldOut rows = hold_out(train.wide_labels());
  const int64_t size = train.rows * train.columns;
  set.test = {train.rows, train.columns};
  for (const int64_t row : rows.test) {
    set.test.pixels.append(train.pixels, row * size, size);
    set.test.labels.push_back(train.labels[row]);
  }
  train.keep(rows.train);
  add_note(set.notes, "held_out", "there is no labelled test file, so the test set is the last {} ({})",
           rows.by_class ? "sixth of each class" : "sixth", counted(set.test.count(), "image"));
}

void note_empty_classes(ImageSet& set, const std::set<int32_t>& labels) {
  std::vector<std::string> empty;
  for (int32_t label = 0; label < set.classes; ++label) {
    if (!labels.contains(label)) empty.push_back(std::to_string(label));
  }
  if (empty.empty()) return;
  const std::string which =
      empty.size() == 1 ? fmt::format("class {} is", empty[0]) : "classes " + join(empty, ", ") + " are";
  add_note(set.notes, "empty_class",
           "{} empty: labels count from 0, so the network has {} outputs for {} classes", which, set.classes,
           set.classes - std::ssize(empty));
}

}  // namespace

ImageSet read_images(const Path& path, int64_t label_column) try {
  const Path file = is_folder(path) ? training_file(path) : path;
  std::optional<Images> train = read_split(file, label_column);
  if (!train) throw Error("'{}' has a square of pixels in each row, but no label", file.string());
  ImageSet set{.train = std::move(*train)};
  if (std::optional<Images> test = read_test_split(file, label_column)) {
    set.test = std::move(*test);
  } else {
    hold_out_of(set, file);
  }
  if (set.test.rows != set.train.rows || set.test.columns != set.train.columns) {
    throw Error("the images in '{}' are {}x{}, but its test images are {}x{}", file.string(), set.train.rows,
                set.train.columns, set.test.rows, set.test.columns);
  }
  std::set labels(set.train.labels.begin(), set.train.labels.end());
  labels.insert(set.test.labels.begin(), set.test.labels.end());
  if (labels.size() == 1) {
    throw Error(
        "every image in '{}' has the label {}; a CSV needs the label first, headed 'label', or named by "
        "--label-column",
        file.string(), *labels.begin());
  }
  set.classes = *labels.rbegin() + 1;
  note_empty_classes(set, labels);
  return set;
} catch (const Error& error) {
  if (error.has_remedy()) throw;
  throw Error("{}; give --data the training file of a sound IDX or CSV set", error.what());
}

}  // namespace bench::io
