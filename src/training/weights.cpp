#include <fmt/format.h>

#include "adaptations/sharding.h"
#include "bench/base/error.h"
#include "bench/base/text.h"
#include "weights.h"

namespace bench {
namespace {

/// Without what DistributedDataParallel puts before a name, and torch.compile before any part of it.
std::string unwrapped(const std::string& name) {
  std::string plain = replace_all("." + name, "._orig_mod.", ".").substr(1);
  while (plain.starts_with("module.")) plain.erase(0, plain.find('.') + 1);
  return plain;
}

const Shards* shards_of(const Network& network, const torch::Tensor& parameter) {
  return network.sharding && network.sharding->shards().has(parameter) ? &network.sharding->shards()
                                                                       : nullptr;
}

Stored stored_as(const WeightNames& names, const std::string& name) {
  if (!is_adapter(name)) return names.stored_as(name);
  return {"base_model.model." + names.stored_as(name).name + ".weight"};
}

/// Views of what a file holds, laid out as it is there.
torch::OrderedDict<std::string, torch::Tensor> stored_state(const Network& network,
                                                            const WeightNames& names) {
  const auto state = state_of(network);
  const bool has_adapters = std::ranges::any_of(state.keys(), is_adapter);
  torch::OrderedDict<std::string, torch::Tensor> stored;
  for (const auto& item : state) {
    if (!names.is_constant(network, item.key()) && is_adapter(item.key()) == has_adapters)
      stored.insert(item.key(), stored_as(names, item.key()).transposed ? item->detach().t() : *item);
  }
  return stored;
}

constexpr int64_t kPieceValues = 1 << 20;

/// A few rows at a time, each of which then leaves memory.
void read_in_pieces(const io::StoredTensor& stored, const torch::Tensor& target) {
  if (target.numel() <= kPieceValues) {
    target.copy_(to_tensor(stored));
    return stored.release(stored.bytes);
  }
  const size_t row_bytes = stored.bytes.size() / target.size(0);
  std::string_view rest = stored.bytes;
  for (const torch::Tensor& rows : target.split(std::max<int64_t>(1, kPieceValues / target[0].numel()))) {
    const io::StoredTensor piece{stored.dtype, rows.sizes().vec(), rest.substr(0, rows.size(0) * row_bytes)};
    rows.copy_(to_tensor(piece));
    stored.release(piece.bytes);
    rest.remove_prefix(piece.bytes.size());
  }
}

void read_own_values(const io::StoredTensor& stored, bool transposed, const OwnValues& own) {
  const int64_t count = own.values.numel();
  if (count == 0) return;
  if (transposed) {
    own.values.copy_(to_tensor(stored).t().flatten().narrow(0, own.first, count));
    return stored.release(stored.bytes);
  }
  const size_t value_bytes = stored.bytes.size() / c10::multiply_integers(stored.shape);
  io::StoredTensor own_part = stored;
  own_part.shape = {count};
  own_part.bytes = stored.bytes.substr(own.first * value_bytes, count * value_bytes);
  read_in_pieces(own_part, own.values);
}

std::pair<const char*, torch::ScalarType> saved_type(const torch::Tensor& tensor) {
  if (tensor.scalar_type() == at::kBFloat16) return {"BF16", at::kBFloat16};
  return tensor.is_complex()          ? std::pair("C64", at::kComplexFloat)
         : tensor.is_floating_point() ? std::pair("F32", at::kFloat)
                                      : std::pair("I64", at::kLong);
}

void write_in_pieces(const io::Write& write, const torch::Tensor& tensor) {
  if (tensor.numel() > kPieceValues) {
    if (tensor.size(0) == 1) return write_in_pieces(write, tensor[0]);
    for (const torch::Tensor& rows : tensor.split(std::max<int64_t>(1, kPieceValues / tensor[0].numel())))
      write_in_pieces(write, rows);
    return;
  }
  const torch::Tensor host = tensor.cpu().to(saved_type(tensor).second).contiguous();
  write({static_cast<const char*>(host.data_ptr()), host.nbytes()});
}

}  // namespace

torch::Tensor to_tensor(const io::StoredTensor& stored) {
  // clang-format off
  static const std::map<std::string, torch::ScalarType> types = {
      {"F64", at::kDouble}, {"F32", at::kFloat}, {"F16", at::kHalf}, {"BF16", at::kBFloat16},
      {"F8_E4M3", at::kFloat8_e4m3fn}, {"F8_E4M3FNUZ", at::kFloat8_e4m3fnuz}, {"F8_E8M0", at::kFloat8_e8m0fnu},
      {"F8_E5M2", at::kFloat8_e5m2}, {"F8_E5M2FNUZ", at::kFloat8_e5m2fnuz}, {"C64", at::kComplexFloat},
      {"I64", at::kLong}, {"I32", at::kInt}, {"I16", at::kShort}, {"I8", at::kChar},
      {"U64", at::kUInt64}, {"U32", at::kUInt32}, {"U16", at::kUInt16}, {"U8", at::kByte}, {"BOOL", at::kByte}};
  // clang-format on
  torch::Tensor tensor = torch::empty(stored.shape, types.at(stored.dtype));
  std::memcpy(tensor.data_ptr(), stored.bytes.data(), stored.bytes.size());
  return tensor;
}

bool is_adapter(const std::string& name) { return name.ends_with(".lora_A") || name.ends_with(".lora_B"); }

torch::Tensor own_values(const Network& network, const torch::Tensor& parameter) {
  const Shards* shards = shards_of(network, parameter);
  return shards != nullptr ? shards->own_values(parameter).values : parameter.detach();
}

std::vector<torch::Tensor> trained_parameters(const Network& network) {
  std::vector<torch::Tensor> parameters = network.parameters();
  std::erase_if(parameters, [](const torch::Tensor& parameter) { return !parameter.requires_grad(); });
  return parameters;
}

torch::OrderedDict<std::string, torch::Tensor> state_of(const Network& network) {
  auto state = network.named_parameters();
  state.update(network.named_buffers());
  return state;
}

std::optional<int64_t> load_weights(Network& network, const WeightNames& names, const io::Path& path,
                                    const std::string& last_layer) {
  const io::StoredTensors stored = io::read_weights(path);
  const auto misfit = [&](const std::string& problem) {
    return Error(
        "the weights in '{}' do not fit this model: {}; give --init a file saved from the same --model, with "
        "the same --preset and sizes, or keep them with their own config.json",
        path.string(), problem);
  };
  auto state = stored_state(network, names);
  std::map<std::string, std::string> own_names = names.aliases(network);  // by the names that a file may use
  for (const std::string& name : state.keys())
    own_names[stored_as(names, name).name] = own_names[name] = name;
  for (const auto& [name, own] : std::map(own_names)) own_names.emplace(unwrapped(name), own);

  std::map<std::string, const io::StoredTensor*> sources;
  std::optional<std::string> stranger;
  for (const auto& [name, tensor] : stored) {
    const auto own = own_names.find(own_names.contains(name) ? name : unwrapped(name));
    if (own == own_names.end()) {
      if (!names.is_constant(network, name)) stranger = name;
    } else if (const io::StoredTensor* first = sources.emplace(own->second, &tensor).first->second;
               first != &tensor && first->bytes != tensor.bytes) {
      throw misfit(fmt::format("'{}' is there under two names, with different values", own->second));
    }
    tensor.release(tensor.bytes);
  }
  std::optional<int64_t> other_classes;
  for (const auto& item : state) {
    const auto found = sources.find(item.key());
    const std::string name = stored_as(names, item.key()).name;
    if (found == sources.end()) throw misfit(fmt::format("'{}' is missing", name));
    const torch::IntArrayRef shape = found->second->shape;
    if (item->sizes() == shape) continue;
    if (item.key().starts_with(last_layer + ".") && !shape.empty() &&
        shape.slice(1) == item->sizes().slice(1)) {
      other_classes = shape[0];
      sources.erase(found);
    } else {
      throw misfit(fmt::format("'{}' has shape {} where {} is needed", name, c10::str(shape),
                               c10::str(item->sizes())));
    }
  }
  if (stranger) throw misfit(fmt::format("the model has no '{}'", *stranger));
  const torch::NoGradGuard no_grad;
  const auto parameters = state_of(network);
  for (const auto& [name, tensor] : sources) {
    if (const Shards* shards = shards_of(network, parameters[name])) {
      read_own_values(*tensor, stored_as(names, name).transposed, shards->own_values(parameters[name]));
    } else {
      read_in_pieces(*tensor, state[name].detach());
    }
  }
  return other_classes;
}

io::StoredTensors saved_tensors(const Network& network, const WeightNames& names) {
  io::StoredTensors tensors;
  const auto parameters = state_of(network);
  for (const auto& item : stored_state(network, names)) {
    tensors[stored_as(names, item.key()).name] = {
        saved_type(own_values(network, parameters[item.key()])).first, item->sizes().vec()};
  }
  return tensors;
}

void save_weights(const Network& network, const WeightNames& names, const io::Path& path,
                  const io::SavedModel& model, const io::Path& like) {
  const auto parameters = state_of(network);
  std::map<std::string, std::string> own_names;
  for (const std::string& name : stored_state(network, names).keys())
    own_names[stored_as(names, name).name] = name;
  const auto values_of = [&](const std::string& name) {
    const Shards* shards = shards_of(network, parameters[name]);
    const torch::Tensor values =
        shards != nullptr ? shards->fetch(parameters[name]) : parameters[name].detach();
    return stored_as(names, name).transposed ? values.t() : values;
  };
  const auto fill = [&](const io::Write& write) {
    io::write_safetensors(
        write, {saved_tensors(network, names), io::metadata_of(model)},
        [&](const std::string& name) { write_in_pieces(write, values_of(own_names.at(name))); });
  };
  io::stream_file(path, fill, like.empty() ? path : like);
}

}  // namespace bench
