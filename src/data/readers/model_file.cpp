#include "model_file.h"

#include <fmt/format.h>

#include <algorithm>

namespace bench::io {
namespace {

/// A zip file lists its names at its end.
bool lists(std::string_view bytes, std::string_view name) {
  constexpr size_t kMostListBytes = size_t{16} << 20U;
  return bytes.starts_with("PK") &&
         bytes.find(name, bytes.size() - std::min(bytes.size(), kMostListBytes)) != std::string_view::npos;
}

}  // namespace

bool is_torchscript(std::string_view bytes) { return lists(bytes, "/constants.pkl"); }

bool is_export_archive(std::string_view bytes) { return lists(bytes, "/archive_format"); }

std::optional<std::string> mistaken_model(std::string_view bytes) {
  const auto is = [](const char* what) { return fmt::format("is {}; {}", what, kHowToExport); };
  if (lists(bytes, "/data/aotinductor/"))
    return is("an AOTInductor package, whose compiled code cannot train");
  if (lists(bytes, "serialized_exported_program.json") || lists(bytes, "/data/weights/model.pt"))
    return "is from a PyTorch before 2.9, which pickled the weights; export it again with a newer one";
  if (is_torchscript(bytes) || is_export_archive(bytes)) return std::nullopt;
  if (bytes.starts_with('\x80') || lists(bytes.substr(0, 512), "/data.pkl"))
    return is("a pickle, such as a state_dict from torch.save, which bench never runs");
  if (bytes.size() > 8 && bytes.substr(5, 4) == std::string_view("\0\0\0{", 4))
    return is("safetensors, which has weights for --init but no model");
  // A protocol buffer whose first field is a small version.
  if (bytes.size() > 2 && bytes[0] == '\x08' && bytes[1] > 0 && bytes[1] < 32)
    return is("an ONNX file, which bench does not run");
  if (bytes.starts_with("version https://git-lfs")) return "is a Git LFS pointer; run 'git lfs pull'";
  return std::nullopt;
}

}  // namespace bench::io
