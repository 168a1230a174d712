#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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

}  // namespace bench::io
