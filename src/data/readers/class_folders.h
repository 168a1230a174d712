// Pictures in a folder for each class, as torchvision's ImageFolder lists them.
#pragma once

#include "bench/base/files.h"
#include "bench/results/result.h"

namespace bench::io {

struct LabelledFile {
  std::string name;  // within the folder that was given
  int64_t label = 0;
};

struct ClassFolders {
  std::vector<LabelledFile> train, test;
  std::vector<std::string> classes;  // their names, by their labels
  std::vector<Note> notes;
};

/// Whether it is laid out as such a set, be that sound or not. It lists few files.
bool has_class_folders(const Path& path);

/// Without a `val` or `test` folder of classes, the last sixth of each class is held out. Follows links, and
/// opens no picture. Throws Error for a class that it cannot read, or if it cannot tell classes from splits.
ClassFolders list_class_folders(const Path& path);

}  // namespace bench::io
