#include <fmt/format.h>

#include <algorithm>

#include "bench/core/text.h"
#include "bench/io/host.h"
#include "plan.h"

namespace bench::cli {
namespace {

Placement on_gpu(const GpuSurvey& survey, size_t index) {
  return {fmt::format("cuda:{}", index), survey.gpus[index]};
}

Placement place_on_numbered_gpu(const Flag& device, const std::string& number, const Host& host) {
  const auto index = parse_integer(number);
  if (!index || *index < 0) throw device.unfit("cpu, cuda, auto, or cuda:N with N from 0");
  const GpuSurvey& survey = host.gpus();
  std::string problem = survey.problem;
  if (*index < std::ssize(survey.gpus)) {
    problem = survey.gpus[*index].problem;
    if (problem.empty()) return on_gpu(survey, *index);
  } else if (!survey.gpus.empty()) {
    problem = fmt::format("the last GPU here is cuda:{}", survey.gpus.size() - 1);
  }
  throw Error(fmt::format("cannot use cuda:{}: {}; choose another --device", *index, problem));
}

}  // namespace

Host this_host(Executor& executor) {
  return {io::usable_cores(), io::cpu_features(),
          [&executor, survey = std::optional<GpuSurvey>()]() mutable -> const GpuSurvey& {
            if (!survey) survey = executor.survey();
            return *survey;
          }};
}

Support support_for(const std::string& precision, const Placement& placement, const Host& host) {
  constexpr int64_t kAmpere = 80;
  constexpr int64_t kVolta = 70;
  const auto native_if = [](bool native) { return native ? Support::native : Support::emulated; };
  const auto cpu_has = [&](std::initializer_list<const char*> features) {
    return std::ranges::find_first_of(host.cpu_features, features) != host.cpu_features.end();
  };
  const std::optional<Gpu>& gpu = placement.gpu;
  if (precision == "tf32") return gpu && gpu->capability >= kAmpere ? Support::native : Support::absent;
  if (precision == "bf16")
    return native_if(gpu ? gpu->capability >= kAmpere : cpu_has({"avx512_bf16", "amx_bf16", "bf16"}));
  if (precision == "fp16")
    return native_if(gpu ? gpu->capability >= kVolta : cpu_has({"avx512_fp16", "amx_fp16", "asimdhp"}));
  return Support::native;
}

Placement place(const Flag& device, const Host& host) {
  const std::vector<std::string> parts = split(device.text, ':');
  const std::string kind = Flag{device.name, parts[0]}.choice({{"cpu"}, {"cuda", {"gpu"}}, {"auto"}});
  if (parts.size() > 1)
    return place_on_numbered_gpu(device, kind == "cuda" && parts.size() == 2 ? parts[1] : "", host);
  if (kind == "cpu") return {"cpu"};

  const GpuSurvey& survey = host.gpus();
  const auto usable = std::ranges::find(survey.gpus, "", &Gpu::problem);
  if (usable != survey.gpus.end()) return on_gpu(survey, usable - survey.gpus.begin());
  if (kind == "auto") return {"cpu"};
  const std::string& problem = survey.gpus.empty() ? survey.problem : survey.gpus[0].problem;
  return {
      "cpu",
      std::nullopt,
      {{"cpu_fallback",
        fmt::format("NOT ON A GPU: {}. These are CPU figures; --device cpu asks for them", problem), true}}};
}

}  // namespace bench::cli
