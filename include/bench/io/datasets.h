#pragma once

#include <array>
#include <vector>

#include "bench/core/spec.h"
#include "bench/io/download.h"
#include "bench/io/files.h"
#include "bench/io/images.h"

namespace bench::io {

inline constexpr std::array kIdxFiles = {"train-images-idx3-ubyte", "train-labels-idx1-ubyte",
                                         "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"};

/// A public set of four IDX files.
struct Dataset {
  std::string name;         // as --data takes it
  std::string title;        // as people write it
  std::string torchvision;  // torchvision's folder for it
  std::string debian;       // its folder under /usr/share/datasets, if Debian has it
  std::vector<std::string> mirrors;
  std::array<std::string, 4> sha256;  // of the unpacked kIdxFiles
};

const std::vector<Dataset>& datasets();

/// Null for "synthetic".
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

/// One of kIdxFiles, from the first place that has a sound copy or else from a mirror. Throws Error.
DataFile obtain_file(const Dataset& dataset, size_t index, const Places& places, Fetch fetch,
                     long stall_s = DownloadLimits().stall_s);

/// The data that `spec` names, cut to its limit.
ImageSet load_images(const Spec& spec, const Places& places);

}  // namespace bench::io
