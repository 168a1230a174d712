#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace bench::io {

/// If the bytes are of a kind that people take for a model that bench runs: "is WHAT; REMEDY".
std::optional<std::string> mistaken_model(std::string_view bytes);

bool is_torchscript(std::string_view bytes);
bool is_export_archive(std::string_view bytes);

inline constexpr const char* kHowToExport =
    "write the model with torch.export.save(torch.export.export(model, inputs), 'model.pt2')";

}  // namespace bench::io
