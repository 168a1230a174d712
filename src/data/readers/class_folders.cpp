#include "class_folders.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "class_split.h"

namespace bench::io {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFormats = "JPEG, PNG, WebP, BMP, TIFF or PPM";

bool ends_in(const Path& file, const std::set<std::string>& endings) {
  return endings.contains(lower(file.extension().string()));
}

bool is_picture(const Path& file) {
  static const std::set<std::string> endings = {".jpg", ".jpeg", ".jfif", ".png", ".webp",
                                                ".bmp", ".tif",  ".tiff", ".ppm", ".pgm"};
  return ends_in(file, endings);
}

bool is_any_picture(const Path& file) {
  static const std::set<std::string> unread = {".gif", ".heic", ".heif", ".avif", ".jxl",
                                               ".jp2", ".dcm",  ".exr",  ".svg",  ".dng"};
  return is_picture(file) || ends_in(file, unread);
}

bool is_annotation(const Path& file) {
  static const std::set<std::string> endings = {".txt", ".csv", ".tsv", ".json",  ".xml", ".yaml",
                                                ".yml", ".md",  ".py",  ".ipynb", ".mat", ".log"};
  return ends_in(file, endings);
}

struct Listing {
  std::vector<Path> folders, files;
};

/// Sorted, without hidden entries and what macOS adds to a zip file. A link to nothing, as to a disk that is
/// not mounted, is a folder unless it is named like a file.
Listing listing_of(const Path& folder, std::error_code& error) {
  Listing listing;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || name == "__MACOSX" || name == "lost+found") continue;
    std::error_code dangling;
    const bool is_a_folder = entry->is_directory(dangling) || (dangling && !entry->path().has_extension());
    (is_a_folder ? listing.folders : listing.files).push_back(*entry);
  }
  std::ranges::sort(listing.folders);
  std::ranges::sort(listing.files);
  return listing;
}

Listing listing_of(const Path& folder) {
  std::error_code ignored;
  return listing_of(folder, ignored);
}

/// Calls `visit` with the listing of `top` and each folder below it, until that returns true. A link never
/// leads to a folder twice, or back above `top`.
bool walk(const Path& top, const std::function<bool(const Path&, const Listing&, std::error_code)>& visit) {
  std::set<Path> seen;
  for (Path above = identity(fs::absolute(top).parent_path()); seen.insert(above).second;)
    above = above.parent_path();
  for (std::vector<Path> open = {top}; !open.empty();) {
    const Path folder = std::move(open.back());
    open.pop_back();
    if (!seen.insert(identity(folder)).second) continue;
    std::error_code error;
    const Listing listing = listing_of(folder, error);
    if (visit(folder, listing, error)) return true;
    open.insert(open.end(), listing.folders.rbegin(), listing.folders.rend());
  }
  return false;
}

bool has_a_picture(const Path& folder) {
  return walk(folder, [](const Path& /*folder*/, const Listing& listing, std::error_code /*error*/) {
    return std::ranges::any_of(listing.files, is_any_picture);
  });
}

/// No more than `most` are looked for.
std::vector<Path> folders_with_pictures(const Path& folder, size_t most = SIZE_MAX) {
  std::vector<Path> found;
  for (const Path& one : listing_of(folder).folders) {
    if (found.size() < most && has_a_picture(one)) found.push_back(one);
  }
  return found;
}

/// Archives are often unpacked into a folder that holds only another.
Path unwrapped(Path folder) {
  for (std::set<Path> seen; seen.insert(identity(folder)).second;) {
    const Listing listing = listing_of(folder);
    if (listing.folders.size() != 1 || std::ranges::any_of(listing.files, is_any_picture)) break;
    folder = listing.folders[0];
  }
  return folder;
}

bool holds_classes(const Path& folder) { return folders_with_pictures(unwrapped(folder), 2).size() == 2; }

/// As in train, training_set, seg_train or TrainData.
bool is_named(const Path& folder, std::initializer_list<const char*> words) {
  static const RE2 kWord("([a-z]+?)(?:set|data|images)?(?:[^a-z]|$)");
  const std::string name = lower(folder.filename().string());
  re2::StringPiece rest(name);
  for (std::string word; RE2::FindAndConsume(&rest, kWord, &word);) {
    if (contains(words, word)) return true;
  }
  return false;
}
bool is_for_training(const Path& folder) { return is_named(folder, {"train", "training"}); }
bool is_for_validation(const Path& folder) { return is_named(folder, {"val", "valid", "validation", "dev"}); }
bool is_for_testing(const Path& folder) {
  return is_for_validation(folder) || is_named(folder, {"test", "testing", "eval"});
}

std::string quoted_names(const std::vector<Path>& folders) {
  constexpr size_t kMostNamed = 20;
  const auto names =
      mapped(std::span(folders).first(std::min(folders.size(), kMostNamed)),
             [](const Path& folder) { return fmt::format("'{}'", folder.filename().string()); });
  return join(names, ", ") + (folders.size() > names.size() ? " and more" : "");
}

size_t shared_names(const std::vector<Path>& some, const std::vector<Path>& others) {
  std::set<Path> names;
  for (const Path& one : some) names.insert(one.filename());
  return std::ranges::count_if(others, [&](const Path& one) { return names.contains(one.filename()); });
}

Error wrong_level(const Path& root, const std::vector<Path>& folders) {
  return Error(
      "the folders of '{}' ({}) seem to be splits rather than classes; give --data the one that holds the "
      "classes, or name the splits train and val",
      root.string(), quoted_names(folders));
}

/// The folder in `root` that holds the training classes; none if those are its own folders, as for vehicles
/// with a class called train.
std::optional<Path> training_split(const Path& root) {
  const std::vector<Path> all = listing_of(root).folders;
  std::vector<Path> splits = all;
  std::erase_if(splits, [](const Path& one) { return !is_for_training(one) || !holds_classes(one); });
  std::vector<Path> others = all;
  std::erase_if(others, [](const Path& one) { return is_for_training(one) || is_for_testing(one); });
  const bool has_tests = std::ranges::any_of(all, is_for_testing);
  const auto classes_of = [](const Path& folder) { return listing_of(unwrapped(folder)).folders; };
  if (splits.empty()) {
    if (has_tests && std::ranges::any_of(all, is_for_training) &&
        std::ranges::none_of(others, has_a_picture)) {
      throw Error(
          "the folders of '{}' are splits ({}), and hold no folders of classes; put each class's pictures "
          "into a "
          "folder of its own within them",
          root.string(), quoted_names(all));
    }
    // As in color and grey, which each hold all the classes. Classes that each hold a few kinds are fine.
    if (all.size() > 1 && shared_names(classes_of(all[0]), classes_of(all[1])) >= all.size())
      throw wrong_level(root, all);
    return std::nullopt;
  }
  const auto plain =
      std::ranges::find(splits, "train", [](const Path& one) { return lower(one.filename().string()); });
  if (splits.size() > 1 && plain == splits.end()) throw wrong_level(root, all);
  const Path split = plain != splits.end() ? *plain : splits[0];
  const std::vector<Path> classes = classes_of(split);
  const bool is_a_class =
      !has_tests && classes.size() <= others.size() && std::ranges::none_of(others, [&](const Path& one) {
        return shared_names(classes, classes_of(one)) > 1;
      });
  return is_a_class ? std::nullopt : std::optional(unwrapped(split));
}

class Lister {
 public:
  explicit Lister(Path path) : path_(std::move(path)) {}

  ClassFolders list() {
    const Path root = unwrapped(path_);
    const std::optional<Path> split = training_split(root);
    std::vector<Path> classes;
    for (const Path& folder : listing_of(split.value_or(root)).folders) {
      if (!add(folder, std::ssize(classes), set_.train)) continue;
      set_.classes.push_back(classes.emplace_back(folder).filename());
    }
    set_.notes.push_back({"classes", "found " + counted(std::ssize(classes), "class", "classes"), false,
                          quoted_names(classes)});
    if (!split || !add_tests(root)) hold_some_out();
    if (!not_classes_.empty()) {
      set_.notes.push_back(
          {"not_classes",
           fmt::format("left out {} with only text files", counted(std::ssize(not_classes_), "folder")),
           false, quoted_names(not_classes_)});
    }
    if (unread_ > 0) {
      set_.notes.push_back(
          {"other_formats",
           fmt::format("left out {} in another format than {}", counted(unread_, "picture"), kFormats),
           /*doubtful=*/unread_ > std::ssize(set_.train) / 100});
    }
    return std::move(set_);
  }

 private:
  /// In torchvision's order. False for a folder of annotations, which is no class.
  bool add(const Path& top, int64_t label, std::vector<LabelledFile>& to) {
    std::vector<Path> files;
    walk(top, [&](const Path& folder, const Listing& listing, std::error_code error) {
      if (error)
        throw file_failure("read", folder, error.value(), "mend it, or move it away", Exit::bad_input);
      files.insert(files.end(), listing.files.begin(), listing.files.end());
      return false;
    });
    if (!files.empty() && std::ranges::all_of(files, is_annotation)) {
      not_classes_.push_back(top);
      return false;
    }
    unread_ += std::ranges::count_if(files, is_any_picture);
    std::erase_if(files, std::not_fn(is_picture));
    unread_ -= std::ssize(files);
    if (files.empty())
      throw Error("the class '{}' has no {} picture; convert or add its pictures, or move it away",
                  top.string(), kFormats);
    std::ranges::stable_sort(files, {}, [](const Path& file) { return file.parent_path().native(); });
    for (const Path& file : files) to.push_back({file.lexically_relative(path_), label});
    return true;
  }

  /// ImageNet's own `val` has no classes, and a flat `test` may be wrapped in a folder, as in Tiny ImageNet.
  bool add_tests(const Path& root) {
    std::vector<Path> splits = listing_of(root).folders;
    std::erase_if(splits, [](const Path& one) { return !is_for_testing(one) || is_for_training(one); });
    std::ranges::stable_partition(splits, is_for_validation);
    std::map<Path, int64_t> labels;
    for (const std::string& name : set_.classes) labels.emplace(name, labels.size());
    const auto is_known = [&](const Path& one) { return labels.contains(one.filename()); };
    for (const Path& split : splits) {
      std::vector<Path> classes = folders_with_pictures(split);
      if (std::ranges::none_of(classes, is_known)) classes = folders_with_pictures(unwrapped(split));
      if (std::ranges::none_of(classes, is_known)) continue;
      for (const Path& folder : classes) {
        if (!is_known(folder))
          throw Error("'{}' is a class that the training folder lacks; move it away, or add it there",
                      folder.string());
        add(folder, labels.at(folder.filename()), set_.test);
      }
      add_note(set_.notes, "test_split", "the test set is '{}' ({})", split.filename().string(),
               counted(std::ssize(set_.test), "picture"));
      return true;
    }
    return false;
  }

  void hold_some_out() {
    const std::vector<LabelledFile> all = std::move(set_.train);
    const HoldOut rows = hold_out(mapped(all, &LabelledFile::label), /*by_class=*/true);
    set_.train = mapped(rows.train, [&](int64_t row) { return all[row]; });
    set_.test = mapped(rows.test, [&](int64_t row) { return all[row]; });
    if (set_.test.empty())
      throw Error("'{}' has at most one picture in each class, which leaves none to test on; add more",
                  path_.string());
    add_note(set_.notes, "held_out",
             "there is no val or test folder of these classes, so the test set is the last sixth of each "
             "class ({})",
             counted(std::ssize(set_.test), "picture"));
  }

  Path path_;
  ClassFolders set_;
  std::vector<Path> not_classes_;
  int64_t unread_ = 0;
};

}  // namespace

bool has_class_folders(const Path& path) {
  if (!is_folder(path)) return false;
  const Path root = unwrapped(path);
  const auto holds_training_classes = [](const Path& one) {
    return is_for_training(one) && holds_classes(one);
  };
  if (std::ranges::any_of(listing_of(path).folders, holds_training_classes) ||
      std::ranges::any_of(listing_of(root).folders, holds_training_classes))
    return true;
  // Pictures may have been drawn into the folder of an IDX or CSV set.
  static const RE2 kTable(R"(train.*(ubyte|\.csv|\.tsv)(\.gz)?$)");
  const auto is_a_table = [](const std::string& name) { return RE2::PartialMatch(name, kTable); };
  return files_in(path, is_a_table, 0).empty() && holds_classes(root);
}

ClassFolders list_class_folders(const Path& path) { return Lister(path).list(); }

}  // namespace bench::io
