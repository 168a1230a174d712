#include <fmt/format.h>
#include <nvrtc.h>
#include <unistd.h>

#include "backends/cuda/kernels/gpu_catalogue.h"
#include "base/activity.h"
#include "bench/base/files.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "libraries.h"

namespace bench {
namespace {

void check_nvrtc(nvrtcResult result, const std::string& log = "") {
  if (result != NVRTC_SUCCESS)
    throw Error(Exit::failed, "NVRTC failed: {} {}", nvrtcGetErrorString(result), split(log, '\n')[0]);
}

/// A GPU that is newer than NVRTC runs the code of an earlier one of its generation.
int64_t nearest_known(int64_t capability) {
  int64_t nearest = 0;
  for (const int64_t known : nvrtc_capabilities()) {
    if (known / 10 == capability / 10 && known <= capability) nearest = std::max(nearest, known);
  }
  return nearest > 0 ? nearest : capability;
}

CompiledKernels compile(const std::string& source, const std::vector<gpu::SourceFile>& headers,
                        const std::vector<std::string>& names, int64_t capability, const char* option) {
  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtcCreateProgram(&program, source.c_str(), "bench.cu", static_cast<int>(headers.size()),
                                 mapped(headers, &gpu::SourceFile::text).data(),
                                 mapped(headers, &gpu::SourceFile::name).data()));
  const std::unique_ptr<nvrtcProgram, nvrtcResult (*)(nvrtcProgram*)> release(&program, nvrtcDestroyProgram);
  for (const std::string& name : names) check_nvrtc(nvrtcAddNameExpression(program, name.c_str()));
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", nearest_known(capability));
  // NVRTC takes a generic lambda for host code unless told otherwise.
  const std::array options = {architecture.c_str(), "--std=c++17", "--device-as-default-execution-space",
                              option};
  const nvrtcResult status = nvrtcCompileProgram(program, options.size(), options.data());

  const auto text = [&](auto size_of, auto read) {
    size_t size = 0;
    check_nvrtc(size_of(program, &size));
    std::string bytes(size, '\0');
    check_nvrtc(read(program, bytes.data()));
    return bytes;
  };
  CompiledKernels compiled{.log = text(nvrtcGetProgramLogSize, nvrtcGetProgramLog)};
  std::erase(compiled.log, '\0');
  check_nvrtc(status, compiled.log);
  compiled.code = text(nvrtcGetCUBINSize, nvrtcGetCUBIN);
  for (const std::string& name : names) {
    const char* symbol = nullptr;
    check_nvrtc(nvrtcGetLoweredName(program, name.c_str(), &symbol));
    compiled.symbols.emplace_back(symbol);
  }
  return compiled;
}

/// A file is its digest, the symbol and the code, so one that was damaged is compiled again and never run.
CompiledKernels cached(const std::string& source, int64_t capability,
                       const std::function<CompiledKernels()>& make) {
  int major = 0;
  int minor = 0;
  check_nvrtc(nvrtcVersion(&major, &minor));
  const io::Path path =
      io::cache_dir() / "kernels" /
      fmt::format("{}-sm{}-{}.{}", io::sha256(source).substr(0, 24), capability, major, minor);
  if (access(path.c_str(), R_OK) == 0) {
    const std::string file = io::read_file(path, SIZE_MAX);
    const std::string rest = file.substr(file.find('\n') + 1);
    if (const size_t end = rest.find('\n'); file.starts_with(io::sha256(rest)))
      return {rest.substr(end + 1), {rest.substr(0, end)}};
  }
  announce("compiling GPU kernels");
  CompiledKernels compiled = make();
  const std::string rest = compiled.symbols.at(0) + "\n" + compiled.code;
  try {
    io::make_folders(path.parent_path());
    io::replace_file(path, io::sha256(rest) + "\n" + rest);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): without a cache it is only compiled each time
  }
  return compiled;
}

}  // namespace

std::string compile_for_gpu(const std::string& source, int64_t capability) {
  return compile(source, {}, {}, capability, "--disable-warnings").code;
}

CompiledKernels compile_kernels(const std::vector<std::string>& names, int64_t capability) {
  return compile("#include \"kernels.cu\"\nusing namespace bench::gpu;\n", gpu::source_files(), names,
                 capability, "--ptxas-options=--verbose");
}

std::vector<int> nvrtc_capabilities() {
  int count = 0;
  check_nvrtc(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> capabilities(count);
  check_nvrtc(nvrtcGetSupportedArchs(capabilities.data()));
  return capabilities;
}

CompiledKernels cached_function(const std::string& source, const std::string& name, int64_t capability) {
  return cached(name + source, capability,
                [&] { return CompiledKernels{compile_for_gpu(source, capability), {name}}; });
}

CompiledKernels cached_kernel(const std::string& name, int64_t capability) {
  std::string source = name;
  for (const gpu::SourceFile& file : gpu::source_files()) source += file.text;
  return cached(source, capability, [&] { return compile_kernels({name}, capability); });
}

}  // namespace bench
