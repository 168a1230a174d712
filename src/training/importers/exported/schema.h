// The JSON of torch.export's schema 8.
#pragma once

#include <nlohmann/json.hpp>

#include "program.h"

namespace bench::exported {

using Json = nlohmann::json;

// These throw Error with what follows the file's name in a message. Anything else that they throw means that
// the JSON is damaged.
Program read_program(const Json& model);
TensorMeta read_tensor_meta(const Json& meta);

}  // namespace bench::exported
