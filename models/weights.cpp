#include <fmt/format.h>

#include "bench/core/error.h"
#include "bench/io/safetensors.h"
#include "bench/models/network.h"

namespace bench {
namespace {

torch::Tensor to_tensor(const io::StoredTensor& stored) {
  static const std::map<std::string, torch::ScalarType> types = {{"F64", torch::kDouble},
                                                                 {"F32", torch::kFloat},
                                                                 {"F16", torch::kHalf},
                                                                 {"BF16", torch::kBFloat16},
                                                                 {"I64", torch::kLong}};
  torch::Tensor tensor = torch::empty(stored.shape, types.at(stored.dtype));
  std::memcpy(tensor.data_ptr(), stored.bytes.data(), stored.bytes.size());
  return tensor;
}

}  // namespace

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

void load_weights(Network& network, const io::Path& path) {
  const io::StoredTensors stored = io::read_safetensors(path);
  const auto misfit = [&](const std::string& problem) {
    return Error(fmt::format(
        "the weights in '{}' do not fit this model: {}; give --init a file saved from the same --model",
        path.string(), problem));
  };
  auto state = state_of(network);
  for (const auto& item : state) {
    const auto found = stored.find(item.key());
    if (found == stored.end()) throw misfit(fmt::format("'{}' is missing", item.key()));
    if (item->sizes() != found->second.shape) {
      throw misfit(fmt::format("'{}' has shape {} where {} is needed", item.key(),
                               c10::str(torch::IntArrayRef(found->second.shape)), c10::str(item->sizes())));
    }
  }
  for (const auto& [name, tensor] : stored) {
    if (!state.contains(name)) throw misfit(fmt::format("the model has no '{}'", name));
  }
  const torch::NoGradGuard no_grad;
  for (auto& item : state) item->copy_(to_tensor(stored.at(item.key())));
}

void save_weights(const Network& network, const io::Path& path) {
  io::StoredTensors stored;
  for (const auto& item : state_of(network)) {
    const bool real = item->is_floating_point();
    const torch::Tensor host = item->detach().cpu().to(real ? torch::kFloat : torch::kLong).contiguous();
    stored[item.key()] = {real ? "F32" : "I64", host.sizes().vec(),
                          std::string(static_cast<const char*>(host.data_ptr()), host.nbytes())};
  }
  io::write_safetensors(path, stored);
}

}  // namespace bench
