#pragma once

#include <vector>

#include "bench/base/files.h"
#include "bench/results/request.h"
#include "data/readers/download.h"

namespace bench::io {

/// A public set: four IDX files (training images and labels, then test), texts (one, or train, valid and
/// test), or an archive's files of CIFAR's records (the test file last).
struct Dataset {
  struct File {
    std::string name;
    std::string sha256;  // unpacked
  };
  std::string name;         // as --data takes it
  std::string title;        // as people write it
  std::string torchvision;  // torchvision's folder for it
  std::string debian;       // its folder under /usr/share/datasets, if Debian has it
  std::vector<std::string> mirrors;
  std::vector<File> files;
  bool text = false;
  int64_t classes = 0;  // of images
  std::optional<int64_t> train_samples;
  std::string archive;         // the .tar.gz that the mirrors have, in place of the files
  std::string archive_folder;  // that they are in
  bool on_request = false;     // `bench data` leaves it out unless it is named
};

const std::vector<Dataset>& datasets();

/// Null for synthetic data and for the user's own.
const Dataset* find_dataset(const std::string& name);

/// "Fashion-MNIST", or "synthetic data".
std::string data_title(const std::string& name);

enum class Fetch {
  never,
  if_missing,        // a damaged copy is an error, since the user may want to know
  if_missing_or_bad  // `bench data fetch`
};

struct DataFile {
  Path path;
  std::string content;  // unpacked and checked against its hash
};

/// One of the set's files, from the first place that has a sound copy or else from a mirror. Throws Error.
DataFile obtain_file(const Dataset& dataset, size_t index, const Paths& paths, Fetch fetch,
                     const DownloadLimits& limits = {});

}  // namespace bench::io
