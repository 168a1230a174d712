#include "folder.h"

#include <ATen/Parallel.h>

#include <mutex>

#include "augment.h"
#include "base/files/limits.h"
#include "base/interrupt.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "bench/results/traits.h"
#include "data/readers/class_folders.h"
#include "data/readers/class_split.h"
#include "data/readers/picture.h"

namespace bench {
namespace {

class PictureReader : public Reader {
 public:
  PictureReader(io::Path folder, std::vector<io::LabelledFile> files, int64_t side, bool training)
      : folder_(std::move(folder)), files_(std::move(files)), side_(side), training_(training) {}

  int64_t count() const { return std::ssize(files_); }

  /// In training, the next sound picture takes a damaged one's place, so that batches keep their size.
  void read(int64_t row, int64_t draw, void* input, void* target) const override {
    for (int64_t tries = 0; tries < std::min(training_ ? kMostInARow : 1, count()); ++tries) {
      const io::LabelledFile& file = files_[(row + tries) % files_.size()];
      if (std::optional<io::Picture> picture = decoded(file.name)) {
        crop(*picture, draw, static_cast<uint8_t*>(input));
        *static_cast<int64_t*>(target) = file.label;
        return;
      }
    }
    throw Error(
        "the pictures of '{}' can no longer be read ({}); check its disk, and remove those that are damaged",
        folder_.string(), problem_of(files_[row]));
  }
  bool varies() const override { return true; }

  std::vector<std::string> damaged() const override {
    const std::scoped_lock lock(mutex_);
    return mapped(damaged_,
                  [](const auto& one) { return printable(fmt::format("'{}' ({})", one.first, one.second)); });
  }

  /// Throws Error for a class whose first pictures are all damaged.
  void check_classes(const std::vector<std::string>& names) const {
    std::vector<std::vector<const io::LabelledFile*>> firsts(names.size());
    for (const io::LabelledFile& file : files_) {
      if (std::ssize(firsts[file.label]) < kMostInARow) firsts[file.label].push_back(&file);
    }
    at::parallel_for(0, std::ssize(names), 1, [&](int64_t begin, int64_t end) {
      for (const auto& files : std::span(firsts).subspan(begin, end - begin)) {
        if (files.empty() ||
            std::ranges::any_of(files, [&](const auto* file) { return decoded(file->name).has_value(); }))
          continue;
        throw Error("the pictures of the class '{}' cannot be read ({}); replace them, or move it away",
                    names[files[0]->label], problem_of(*files[0]));
      }
    });
  }

  /// Decodes every picture once, since a test must score no other in a damaged one's place.
  void leave_out_damaged() {
    at::parallel_for(0, count(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end && interrupts() == 0; ++row) decoded(files_[row].name);
    });
    std::erase_if(files_, [&](const io::LabelledFile& file) { return damaged_.contains(file.name); });
    if (files_.empty()) throw Error("no test picture of '{}' can be read; replace them", folder_.string());
  }

 private:
  static constexpr int64_t kMostInARow = 100;

  std::string problem_of(const io::LabelledFile& file) const {
    const std::scoped_lock lock(mutex_);
    return damaged_.at(file.name);
  }

  std::optional<io::Picture> decoded(const std::string& name) const {
    try {
      return io::decode_picture(io::read_file(folder_ / name, io::kMaxPictureBytes), io::Look::as_stored);
    } catch (const Error& error) {
      if (error.status() != Exit::bad_input) throw;
      const std::string problem =
          replace_all(error.what(), fmt::format("'{}'", (folder_ / name).string()), "it");
      const std::scoped_lock lock(mutex_);
      damaged_[name] = split(problem, ';')[0];
      return std::nullopt;
    }
  }

  void crop(io::Picture& picture, int64_t draw, uint8_t* planes) const {
    const torch::Tensor whole =
        torch::from_blob(picture.rgb.data(), {1, picture.rows, picture.columns, 3}, torch::kByte)
            .permute({0, 3, 1, 2});
    torch::from_blob(planes, {1, 3, side_, side_}, torch::kByte)
        .copy_(training_ ? random_crop(whole, side_, Random(draw, 0)) : centre_crop(whole, side_));
  }

  io::Path folder_;
  std::vector<io::LabelledFile> files_;
  int64_t side_;
  bool training_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::string> damaged_;  // with what is wrong
};

}  // namespace

Data load_class_folders(const std::string& path, const Spec& spec, int64_t side) {
  io::ClassFolders set = io::list_class_folders(path);
  std::string hash;
  const auto split_for = [&](const std::vector<io::LabelledFile>& all, bool training) {
    const std::vector<int64_t> rows =
        io::limited_rows(mapped(all, &io::LabelledFile::label), spec.limit.value_or(INT64_MAX));
    std::vector<io::LabelledFile> files = mapped(rows, [&](int64_t row) { return all[row]; });
    // By the names and sizes, since reading the pictures would take as long as an epoch.
    std::vector<size_t> sizes(files.size());
    at::parallel_for(0, std::ssize(files), 256, [&](int64_t begin, int64_t end) {
      std::error_code unread;
      for (int64_t i = begin; i < end; ++i)
        sizes[i] = std::filesystem::file_size(io::Path(path) / files[i].name, unread);
    });
    for (size_t i = 0; i < files.size(); ++i)
      hash = io::sha256(fmt::format("{}{} {}", hash, files[i].name, sizes[i]));
    const auto reader = std::make_shared<PictureReader>(path, std::move(files), side, training);
    if (training) reader->check_classes(set.classes);
    if (!training && has_test_pass(spec)) reader->leave_out_damaged();
    return Split{.inputs = placeholder({reader->count(), 3, side, side}, torch::kByte),
                 .targets = placeholder({reader->count()}, torch::kLong),
                 .transform = normalise(kImageNetColours),
                 .reader = reader};
  };
  Split train = split_for(set.train, true);
  Data data = classified(std::move(train), split_for(set.test, false), std::ssize(set.classes));
  data.digest = hash.substr(0, 12);
  data.notes = std::move(set.notes);
  return data;
}

}  // namespace bench
