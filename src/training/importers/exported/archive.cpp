#include "archive.h"

#include <caffe2/serialize/inline_container.h>
#include <zlib.h>

#include "base/files/limits.h"
#include "base/files/mapped_file.h"
#include "bench/base/error.h"
#include "bench/base/text.h"
#include "data/readers/model_file.h"
#include "examples.h"
#include "ops/device/failure.h"
#include "results/json.h"
#include "schema.h"

namespace bench::exported {
namespace {

/// LibTorch's own does not check its bounds in all versions.
class BytesAdapter : public caffe2::serialize::ReadAdapterInterface {
 public:
  explicit BytesAdapter(std::string_view bytes) : bytes_(bytes) {}
  size_t size() const override { return bytes_.size(); }
  size_t read(uint64_t position, void* to, size_t count, const char* /*what*/) const override {
    return position < bytes_.size() ? bytes_.copy(static_cast<char*>(to), count, position) : 0;
  }

 private:
  std::string_view bytes_;
};

std::string_view text_of(const Tensor& bytes) {
  return {static_cast<const char*>(bytes.data_ptr()), bytes.nbytes()};
}

void check_size(double bytes, size_t most, const char* what) {
  if (bytes > static_cast<double>(most))
    throw Error("has over {} of {}, which is the limit; export a smaller model",
                bytes_text(static_cast<double>(most)), what);
}

class Zip {
 public:
  explicit Zip(std::string_view bytes) : bytes_(bytes), reader_(std::make_shared<BytesAdapter>(bytes)) {}

  std::vector<std::string> names() { return reader_.getAllRecords(); }
  bool has(const std::string& name) { return reader_.hasRecord(name); }
  size_t size_of(const std::string& name) {
    TORCH_CHECK(has(name), name, " is missing");
    const size_t size = reader_.getRecordSize(name);
    constexpr size_t kMostDeflation = 1032;
    TORCH_CHECK(size / kMostDeflation <= bytes_.size(), name, " cannot be as large as it is said to be");
    return size;
  }

  Tensor read(const std::string& name) {
    Tensor bytes = torch::empty({static_cast<int64_t>(size_of(name))}, torch::kByte);
    if (bytes.numel() > 0) reader_.getRecord(name, bytes.data_ptr(), bytes.nbytes());
    // LibTorch writes a checksum after each record, or 0, and never reads it.
    const std::string_view after =
        bytes_.substr(std::min(bytes_.size(), reader_.getRecordOffset(name) + bytes.nbytes()));
    uint32_t sum = 0;
    if (after.starts_with("PK\x07\x08") && after.size() >= 8) std::memcpy(&sum, after.data() + 4, sizeof sum);
    TORCH_CHECK(sum == 0 || sum == crc32_z(0, bytes.data_ptr<uint8_t>(), bytes.nbytes()), name,
                " fails its checksum");
    return bytes;
  }

  Json json(const std::string& name) {
    check_size(static_cast<double>(size_of(name)), io::kMaxGraphBytes, "graph");
    const Tensor text = read(name);
    TORCH_CHECK(!nests_deeper(text_of(text), io::kMaxJsonDepth), name, " is nested too deeply");
    return Json::parse(text_of(text));
  }

 private:
  std::string_view bytes_;
  caffe2::serialize::PyTorchStreamReader reader_;
};

std::string model_name(Zip& zip) {
  std::vector<std::string> models = zip.names();
  std::erase_if(models, [](const std::string& name) {
    return !name.starts_with("models/") || !name.ends_with(".json");
  });
  if (models.size() > 1)
    throw Error("holds {} models; save each by itself with torch.export.save", models.size());
  TORCH_CHECK(!models.empty(), "it holds no graph");
  return io::Path(models[0]).stem();
}

double bytes_of(const TensorMeta& meta) {
  auto bytes = static_cast<double>(c10::elementSize(meta.type));
  for (const int64_t size : meta.example_shape()) bytes *= static_cast<double>(size);
  return bytes;
}

/// A record is a whole storage, of which this is a view.
Tensor weight_in(const Tensor& record, const Json& meta) {
  const TensorMeta described = read_tensor_meta(meta);
  const std::vector<int64_t> shape = described.example_shape();
  if (bytes_of(described) == 0) return torch::empty(shape, described.type);
  if (record.numel() == 0)
    throw Error("has weights without values; export a model that is not on the meta device");
  std::vector<int64_t> strides;
  for (const Json& stride : meta.at("strides")) strides.push_back(stride.at("as_int").get<int64_t>());
  const Tensor view = record.view(described.type)
                          .as_strided(shape, strides, meta.at("storage_offset").at("as_int").get<int64_t>());
  const bool channels_last =
      view.dim() == 4 && !view.is_contiguous() && view.is_contiguous(at::MemoryFormat::ChannelsLast);
  return view.clone(channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
}

std::vector<Tensor> read_weights(Zip& zip, const std::string& model, const Program& program) {
  const std::array configs = {zip.json(fmt::format("data/weights/{}_weights_config.json", model)),
                              zip.json(fmt::format("data/constants/{}_constants_config.json", model))};
  std::map<std::string, std::map<Json, std::vector<size_t>>> records;  // then by view, the weights that it is
  for (size_t i = 0; i < program.weights.size(); ++i) {
    const Weight& weight = program.weights[i];
    const bool constant = !configs[0].at("config").contains(weight.name);
    const Json& entry = configs.at(constant ? 1 : 0).at("config").at(weight.name);
    if (entry.at("use_pickle").get<bool>())
      throw Error(
          "has {} as a pickle, which bench never runs; export it with plain tensors, not quantized ones or a "
          "subclass",
          weight.name);
    records[(constant ? "data/constants/" : "data/weights/") + entry.at("path_name").get<std::string>()]
           [entry.at("tensor_meta")]
               .push_back(i);
  }
  double stored = 0;
  double unpacked = 0;
  for (const auto& [name, views] : records) {
    stored += static_cast<double>(zip.size_of(name));
    for (const auto& [meta, numbers] : views) unpacked += bytes_of(read_tensor_meta(meta));
  }
  check_size(std::max(stored, unpacked), io::kMaxWeightBytes, "weights");

  std::vector<Tensor> weights(program.weights.size());
  for (const auto& [name, views] : records) {
    const Tensor record = zip.read(name);
    for (const auto& [meta, numbers] : views) {
      const Tensor tensor = weight_in(record, meta);
      for (const size_t i : numbers) {
        const TensorMeta& declared = *program.tensors[program.weights[i].slot];
        TORCH_CHECK(tensor.sizes() == declared.example_shape(), program.weights[i].name, " has two shapes");
        if (program.weights[i].kind == Weight::Kind::parameter)
          tensor.set_requires_grad(meta.at("requires_grad").get<bool>());
        weights[i] = tensor;
      }
    }
  }
  return weights;
}

/// They are in a file of torch.save's, as views of its storages. Inputs that were one tensor stay one.
std::vector<Tensor> read_examples(Zip& zip, const std::string& model, const Program& program) {
  const std::string name = fmt::format("data/sample_inputs/{}.pt", model);
  std::vector<Tensor> examples(program.inputs.size());
  if (!zip.has(name) || zip.size_of(name) == 0 || zip.size_of(name) > io::kMaxGraphBytes) return examples;
  const Tensor bytes = zip.read(name);
  Zip saved(text_of(bytes));
  if (saved.size_of("data.pkl") > io::kMaxConfigBytes) return examples;
  const std::vector<SavedTensor> views = tensors_in_pickle(text_of(saved.read("data.pkl")), examples.size());
  const auto meta = [&](size_t i) { return *program.tensors[program.inputs[i].slot]; };
  if (views.size() != examples.size()) return examples;
  double total = 0;
  for (size_t i = 0; i < examples.size(); ++i) {
    total += bytes_of(meta(i));
    if (views[i].sizes != meta(i).example_shape() || total > static_cast<double>(io::kMaxGraphBytes))
      return examples;
  }
  for (size_t i = 0; i < examples.size(); ++i) {
    const auto& [storage, offset, sizes, strides] = views[i];
    if (bytes_of(meta(i)) == 0 || saved.size_of("data/" + storage) > bytes.nbytes()) continue;
    const size_t first = std::ranges::find(views, views[i]) - views.begin();
    examples[i] = first < i && meta(first).type == meta(i).type ? examples[first]
                                                                : saved.read("data/" + storage)
                                                                      .view(meta(i).type)
                                                                      .as_strided(sizes, strides, offset)
                                                                      .clone(at::MemoryFormat::Contiguous);
  }
  return examples;
}

}  // namespace

Archive parse_archive(std::string_view bytes, With with) try {
  check_size(static_cast<double>(bytes.size()), io::kMaxWeightBytes, "data");
  if (const auto mistake = io::mistaken_model(bytes)) throw Error(*mistake);
  if (io::is_torchscript(bytes)) throw Error("is TorchScript; give it a name that ends in .pt");
  if (!bytes.starts_with("PK")) throw Error("is not a torch.export archive; {}", io::kHowToExport);
  TORCH_CHECK(io::is_export_archive(bytes), "it is cut short, or is some other zip file");
  Zip zip(bytes);
  if (zip.size_of("archive_version") != 1 || text_of(zip.read("archive_version")) != "0")
    throw Error("is a newer kind of archive than this bench reads; update bench");
  const std::string model = model_name(zip);
  Archive archive{read_program(zip.json(fmt::format("models/{}.json", model)))};
  archive.examples = read_examples(zip, model, archive.program);
  if (with == With::weights) archive.weights = read_weights(zip, model, archive.program);
  return archive;
} catch (const Error&) {
  throw;
} catch (const std::exception& error) {
  if (is_from_allocator(error)) throw;
  const std::string text = failure_text(error);
  const std::string cause = dynamic_cast<const c10::Error*>(&error) == nullptr
                                ? "its JSON is not as torch.export writes it"
                            : text.find("PytorchStreamReader") != std::string::npos || text.starts_with('[')
                                ? "it is not a whole zip file"
                                : text.substr(0, 200);
  throw Error("is damaged: {}; copy it or export it again", cause);
}

Archive read_archive(const std::string& path, With with) {
  const io::MappedFile file(path);
  try {
    return parse_archive(file.bytes(), with);
  } catch (const Error& error) {
    throw Error("'{}' {}", path, error.what());
  }
}

}  // namespace bench::exported
