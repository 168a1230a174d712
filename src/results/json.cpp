#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <regex>

#include "bench/base/error.h"
#include "schema.h"

namespace bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kStatusNames = {"ok", "stalled", "diverged", "failed", "interrupted"};
constexpr std::array kOutcomeNames = {"passed", "unread", "doubtful", "failed"};

const auto& names_of(Status /*any*/) { return kStatusNames; }
const auto& names_of(Outcome /*any*/) { return kOutcomeNames; }
const auto& names_of(Precision /*any*/) { return kPrecisionNames; }
const auto& names_of(Checkpointing /*any*/) { return kCheckpointingNames; }
const auto& names_of(ShardMode /*any*/) { return kShardModeNames; }
const auto& names_of(Collective /*any*/) { return kCollectiveNames; }
const auto& names_of(WeightType /*any*/) { return kWeightTypeNames; }

/// In a Spec, names the keys that are parameters and not reserved, since a reader ignores unknown keys.
constexpr const char* kParameterList = "parameters";
constexpr size_t kMostParameters = 256;

template <class T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;
template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::same_as<T, std::string>;

template <class T>
Json write(const T& value) {
  if constexpr (Scalar<T>) {
    return value;  // the library writes null for a value that is not finite
  } else if constexpr (std::is_enum_v<T>) {
    return names_of(value).at(static_cast<size_t>(value));
  } else if constexpr (std::same_as<T, DeviceId>) {
    return to_string(value);
  } else if constexpr (std::same_as<T, std::monostate>) {
    return {};
  } else if constexpr (std::same_as<T, Value>) {
    return std::visit([](const auto& held) { return write(held); }, value);
  } else if constexpr (std::same_as<T, Values>) {
    Json object = Json::object();
    for (const auto& [name, held] : value) object[name] = write(held);
    return object;
  } else if constexpr (Optional<T>) {
    return value ? write(*value) : Json();
  } else if constexpr (List<T>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(write(item));
    return list;
  } else {
    Json object = Json::object();
    visit_fields(value, [&](const char* name, const auto& member, Role) { object[name] = write(member); });
    if constexpr (std::same_as<T, Note>) {
      if (value.detail.empty()) object.erase("detail");
    }
    if constexpr (std::same_as<T, Spec>) {
      for (const auto& [name, held] : value.parameters) {
        if (!reserved_parameters().contains(name)) object[kParameterList].push_back(name);
      }
    }
    return object;
  }
}

void expect(bool condition, const char* key, const char* kind) {
  if (!condition) throw Error("\"{}\" is not {}", key, kind);
}

Value value_of(const Json& json) {
  return json.is_string()           ? Value(json.get<std::string>())
         : json.is_boolean()        ? Value(json.get<bool>())
         : json.is_number_integer() ? Value(json.get<int64_t>())
         : json.is_number()         ? Value(json.get<double>())
                                    : Value();
}

/// The parameters that a Spec's JSON has, each with a value of the type that is to be read.
Values parameters_in(const Json& spec) {
  Values found = reserved_parameters();
  std::erase_if(found, [&](const auto& entry) { return spec.value(entry.first, Json()).is_null(); });
  const Json names = spec.value(kParameterList, Json());
  if (!names.is_array()) return found;
  static const Json shared = write(Spec());
  static const std::regex plain(R"([a-z]\w{0,62})");  // they head CSV columns and name MATLAB's fields
  for (const Json& item : names) {
    const std::string name = item.is_string() ? item.get<std::string>() : "";
    expect(names.size() <= kMostParameters && std::regex_match(name, plain), kParameterList,
           "a list of names");
    if (spec.contains(name) && !shared.contains(name)) found[name] = value_of(spec[name]);
  }
  return found;
}

template <class T>
void read(const Json& json, const char* key, T& value) {
  if constexpr (std::same_as<T, bool>) {
    expect(json.is_boolean(), key, "true or false");
    value = json.get<bool>();
  } else if constexpr (std::same_as<T, int64_t>) {
    // Some JSON tools rewrite 128 as 128.0.
    const double number = json.is_number() ? json.get<double>() : 0.5;
    expect(number == std::floor(number) && std::abs(number) < 9.2e18, key, "a whole number");
    value = json.get<int64_t>();
  } else if constexpr (std::same_as<T, double>) {
    expect(json.is_number() || json.is_null(), key, "a number");
    value = json.is_null() ? NAN : json.get<double>();
  } else if constexpr (std::same_as<T, std::string>) {
    expect(json.is_string(), key, "text");
    value = json.get<std::string>();
  } else if constexpr (std::is_enum_v<T>) {
    const auto& names = names_of(value);
    const auto* found = std::ranges::find_if(names, [&](const char* name) { return json == name; });
    expect(found != names.end(), key, "a word that this version of bench knows");
    value = static_cast<T>(found - names.begin());
  } else if constexpr (std::same_as<T, DeviceId>) {
    const auto device = json.is_string() ? DeviceId::named(json.get<std::string>()) : std::nullopt;
    expect(device.has_value(), key, "a device that this version of bench knows");
    value = *device;
  } else if constexpr (std::same_as<T, Value>) {
    std::visit([&](auto& held) { read(json, key, held); }, value);
  } else if constexpr (std::same_as<T, Values>) {
    for (const auto& [name, item] : json.items()) value[name] = value_of(item);
  } else if constexpr (Optional<T>) {
    value.reset();
    if (!json.is_null()) read(json, key, value.emplace());
  } else if constexpr (List<T>) {
    expect(json.is_array() || json.is_null(), key, "a list");
    value.clear();
    for (const Json& item : json) read(item, key, value.emplace_back());
  } else if constexpr (!std::same_as<T, std::monostate>) {
    expect(json.is_object(), key, "an object");
    if constexpr (std::same_as<T, Spec>) value.parameters = parameters_in(json);
    visit_fields(value, [&](const char* name, auto& member, Role) {
      if (const auto found = json.find(name); found != json.end()) read(*found, name, member);
    });
  }
}

}  // namespace

std::string to_string(Status status) { return kStatusNames.at(static_cast<size_t>(status)); }

template <class Record>
std::string to_json(const Record& record) {
  return write(record).dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class Record>
Record from_json(std::string_view text) {
  const Json json = Json::parse(text, nullptr, false);
  if (json.is_discarded()) throw Error("the text is not complete JSON");
  Record record;
  read(json, "the record", record);
  return record;
}

bool nests_deeper(std::string_view text, int levels) {
  // This pass keeps nothing. One that both checks and keeps takes the library quadratic time.
  struct TooDeep {};
  const auto check = [&](int depth, Json::parse_event_t event, const Json& /*parsed*/) {
    if (depth >= levels &&
        (event == Json::parse_event_t::object_start || event == Json::parse_event_t::array_start))
      throw TooDeep();
    return false;
  };
  try {
    std::ignore = Json::parse(text, check, /*allow_exceptions=*/false);
    return false;
  } catch (const TooDeep&) {
    return true;
  }
}

#define BENCH_JSON(unused, nothing, Record)    \
  template std::string to_json(const Record&); \
  template Record from_json(std::string_view);
BOOST_PP_SEQ_FOR_EACH(
    BENCH_JSON, ,
    (Spec)(Result)(Epoch)(Note)(Tool)(Progress)(StepLog)(AllReduce)(Request)(GpuList)(Ceilings)(DeviceReport)(StressTask)(Stress)(JobMachine)(HealthReport))
template std::string to_json(const PlanReport&);

}  // namespace bench
