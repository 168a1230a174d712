#include "checkpoint.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/files/limits.h"
#include "bench/base/text.h"
#include "results/json.h"

namespace bench::io {
namespace {

using Json = nlohmann::json;

constexpr const char* kMark = "bench";
constexpr const char* kIndexEnding = ".safetensors.index.json";

bool is_index(const Path& path) { return lower(path.string()).ends_with(kIndexEnding); }

Json object_in(const std::string& text, const Path& path) {
  Json json =
      nests_deeper(text, kMaxJsonDepth) ? Json() : Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) throw Error("'{}' has damaged JSON; copy or download it again", path.string());
  return json;
}

void flatten(const Json& object, const std::string& prefix, Values& values) {
  for (const auto& [key, json] : object.items()) {
    if (json.is_object()) {
      flatten(json, prefix + key + ".", values);
    } else if (!json.is_null()) {
      values[prefix + key] = json.is_string()           ? Value(json.get<std::string>())
                             : json.is_boolean()        ? Value(json.get<bool>())
                             : json.is_number_integer() ? Value(json.get<int64_t>())
                             : json.is_number()         ? Value(json.get<double>())
                                                        : Value(json.dump());
    }
  }
}

/// JSON holds only UTF-8, and a text's bytes and words need not be. They are parted by spaces.
std::string escaped(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) {
    if (!text.empty()) text += ' ';
    for (const unsigned char byte : word)
      text += byte > ' ' && byte < 0x7f && byte != '%' ? std::string(1, static_cast<char>(byte))
                                                       : fmt::format("%{:02x}", byte);
  }
  return text;
}

std::vector<std::string> unescaped(const std::string& text) {
  std::vector<std::string> words(text.empty() ? 0 : 1);
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == ' ') {
      words.emplace_back();
    } else if (text[at] == '%') {
      words.back() += static_cast<char>(std::strtol(text.substr(at + 1, 2).c_str(), nullptr, 16));
      at += 2;
    } else {
      words.back() += text[at];
    }
  }
  return words;
}

std::vector<Path> shards_in(const Path& weights) {
  const Json names =
      object_in(read_text(weights, kMaxIndexBytes), weights).value("weight_map", Json::object());
  std::set<Path> shards;
  for (const Json& name : names) {
    if (!name.is_string() || Path(name.get<std::string>()).has_parent_path())
      throw Error("'{}' names a shard that is not beside it; download the model again", weights.string());
    shards.insert(weights.parent_path() / name.get<std::string>());
  }
  if (shards.empty()) throw Error("'{}' names no shards; download the model again", weights.string());
  return {shards.begin(), shards.end()};
}

}  // namespace

Path weights_file(const Path& path) {
  if (!is_folder(path)) return path;
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (is_there(path / name)) return path / name;
  }
  // Hugging Face's cache has it under snapshots/REVISION.
  std::vector<Path> files = files_in(path, is_index, 2);
  if (files.empty())
    files = files_in(path, [](const std::string& name) { return name.ends_with(".safetensors"); }, 2);
  if (files.size() == 1) return files[0];
  throw Error(
      "'{}' has {} safetensors files; give --init one that holds all the weights, or the folder of one model",
      path.string(), files.size());
}

std::vector<Path> shards_of(const Path& weights) {
  std::vector<Path> shards = is_index(weights) ? shards_in(weights) : std::vector{weights};
  size_t bytes = 0;
  for (const Path& shard : shards) {
    std::error_code unsized;
    if (const size_t size = std::filesystem::file_size(shard, unsized); !unsized) bytes += size;
  }
  if (bytes > kMaxWeightBytes) {
    throw Error("'{}' has over {} of weights, which is the limit; give --init a smaller model",
                weights.string(), bytes_text(kMaxWeightBytes));
  }
  return shards;
}

StoredTensors read_weights(const Path& weights) {
  StoredTensors tensors;
  for (const Path& shard : shards_of(weights)) tensors.merge(read_safetensors(shard));
  return tensors;
}

Metadata metadata_of(const SavedModel& saved) {
  Json shape = Json::object();
  for (const auto& [name, value] : saved.shape) {
    std::visit(
        [&, key = name]<class T>(const T& held) {
          if constexpr (!std::same_as<T, std::monostate>) shape[key] = held;
        },
        value);
  }
  Metadata metadata = {{kMark, printable(saved.model)}, {"shape", shape.dump()}};
  if (!saved.vocabulary.empty()) metadata["vocabulary"] = escaped(saved.vocabulary);
  return metadata;
}

std::optional<SavedModel> saved_model(const Path& weights) {
  if (weights.empty() || is_index(weights)) return std::nullopt;
  Metadata metadata = read_safetensors_header(weights).metadata;
  if (!metadata.contains(kMark)) return std::nullopt;
  SavedModel saved{.model = metadata[kMark], .vocabulary = unescaped(metadata["vocabulary"])};
  flatten(object_in(metadata["shape"], weights), "", saved.shape);
  return saved;
}

std::optional<Config> config_beside(const Path& weights) {
  Config config{weights.parent_path() / "config.json"};
  if (is_stream(weights) || !is_there(config.path)) return std::nullopt;
  const bool is_the_folders = is_index(weights) || weights.filename() == "model.safetensors";
  try {
    flatten(object_in(read_text(config.path, kMaxConfigBytes), config.path), "", config.settings);
  } catch (const Error&) {
    if (is_the_folders) throw;
  }
  // A training script may have left its own settings under that name.
  if (!config.settings.contains("model_type") && !config.settings.contains("architectures"))
    return std::nullopt;
  if (is_the_folders) return config;
  // Any other file goes with it only if it has its embedding.
  const auto setting = [&](const char* key) {
    return config.settings.contains(key) ? config.settings.at(key) : Value();
  };
  const Value width = setting(config.settings.contains("n_embd") ? "n_embd" : "hidden_size");
  for (const auto& [name, tensor] : read_safetensors_header(weights).tensors) {
    if (tensor.shape.size() == 2 && Value(tensor.shape[0]) == setting("vocab_size") &&
        Value(tensor.shape[1]) == width)
      return config;
  }
  return std::nullopt;
}

Path save_target(const Path& save) {
  std::error_code absent;
  if (!std::filesystem::is_symlink(save, absent) || is_stream(save)) return save;
  const Path linked =
      std::filesystem::weakly_canonical(save.parent_path() / std::filesystem::read_symlink(save), absent);
  const bool is_ours = !is_there(linked) || std::filesystem::is_empty(linked, absent) || saved_model(linked);
  return is_ours && !is_in_hugging_face_cache(linked) ? linked : save;
}

bool is_in_hugging_face_cache(const Path& path) {
  std::string above;
  for (const Path& part : identity(std::filesystem::absolute(path).parent_path())) {
    if (above.starts_with("models--") && (part == "snapshots" || part == "blobs")) return true;
    above = part;
  }
  return false;
}

}  // namespace bench::io
