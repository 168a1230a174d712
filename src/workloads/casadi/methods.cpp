#include "methods.h"

#include <dlfcn.h>

#include "backends/cpu/pool.h"
#include "bench/base/ranges.h"
#include "cuda_source.h"

namespace bench::function {
namespace {

using torch::Tensor;

std::vector<double*> addresses(const std::vector<Tensor>& tensors) {
  return mapped(tensors, [](const Tensor& tensor) { return tensor.data_ptr<double>(); });
}

Step compiled_method(const Function& function, const Arrays& arrays, bool parallel, const CompileC& compile) {
  using Entry =
      int (*)(const double** inputs, double** outputs, long long* integers, double* work, int memory);
  const io::Path path = compile(function.c_source());
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr)
    throw Error("cannot load the compiled function: {}; delete it, or set BENCH_CACHE to another folder",
                dlerror());
  const auto entry = reinterpret_cast<Entry>(dlsym(library, kEntry));
  *static_cast<double (**)(double)>(dlsym(library, "bench_erfinv")) =
      kernels::erfinv;  // CasADi's C calls it, and C has none
  const kernels::Algorithm& algorithm = function.algorithm();

  // For each thread, with a gap between them that keeps their cache lines apart.
  struct Scratch {
    std::vector<const double*> from;
    std::vector<double*> to;
    std::vector<double> work;
  };
  const Scratch blank{std::vector<const double*>(algorithm.inputs.size() + 16),
                      std::vector<double*>(algorithm.outputs.size() + 16),
                      std::vector<double>(algorithm.slots + 16)};
  return [=, &algorithm, inputs = addresses(arrays.inputs), outputs = addresses(arrays.outputs),
          scratch = std::vector(at::get_num_threads(), blank),
          keep = std::shared_ptr<void>(library, dlclose)]() mutable {
    const auto run = [&](int64_t begin, int64_t end) {
      Scratch& own = scratch[parallel ? at::get_thread_num() : 0];
      for (int64_t instance = begin; instance < end; ++instance) {
        for (size_t i = 0; i < inputs.size(); ++i) own.from[i] = inputs[i] + instance * algorithm.inputs[i];
        for (size_t i = 0; i < outputs.size(); ++i) own.to[i] = outputs[i] + instance * algorithm.outputs[i];
        entry(own.from.data(), own.to.data(), nullptr, own.work.data(), 0);
      }
    };
    if (parallel) {
      at::parallel_for(0, arrays.batch, 1, run);
    } else {
      run(0, arrays.batch);
    }
  };
}

/// What a program that keeps its data on the GPU pays to evaluate on the CPU: every input fetched, through
/// pinned memory, and every output sent back.
Step transfer_method(const Function& function, const Arrays& arrays, bool parallel, Device& device,
                     const CompileC& compile) {
  const auto pinned = [&](const Tensor& array) { return device.host_buffer(array.sizes(), torch::kDouble); };
  const Arrays host{mapped(arrays.inputs, pinned), mapped(arrays.outputs, pinned), arrays.batch};
  return [=, &device, compute = compiled_method(function, host, parallel, compile)] {
    for (size_t i = 0; i < host.inputs.size(); ++i)
      host.inputs[i].copy_(arrays.inputs[i], /*non_blocking=*/true);
    device.synchronize();
    compute();
    for (size_t i = 0; i < host.outputs.size(); ++i)
      arrays.outputs[i].copy_(host.outputs[i], /*non_blocking=*/true);
  };
}

Step simd_method(const kernels::Algorithm& algorithm, const Arrays& arrays) {
  const std::vector<double*> inputs = addresses(arrays.inputs);
  return [batch = arrays.batch, evaluator = std::make_shared<kernels::LaneEvaluator>(algorithm, torch_pool()),
          from = std::vector<const double*>(inputs.begin(), inputs.end()),
          to = addresses(arrays.outputs)] { evaluator->evaluate(batch, from, to); };
}

Step cuda_method(const kernels::Algorithm& algorithm, const Arrays& arrays, Device& device) {
  const auto table_of = [&](const std::vector<Tensor>& tensors) {
    std::vector<double*> pointers = addresses(tensors);
    pointers.push_back(nullptr);  // there may be no inputs
    return torch::from_blob(static_cast<void*>(pointers.data()), {std::ssize(pointers)}, torch::kLong)
        .clone()
        .to(device.handle());
  };
  return [batch = static_cast<long long>(arrays.batch), inputs = table_of(arrays.inputs),
          outputs = table_of(arrays.outputs),
          work = torch::empty({work_doubles(algorithm, arrays.batch)},
                              torch::dtype(torch::kDouble).device(device.handle())),
          kernel = device.load_kernel(cuda_source(algorithm), kEntry)]() mutable {
    std::array pointers = {inputs.data_ptr(), outputs.data_ptr(), work.data_ptr()};
    std::array<void*, 4> arguments = {static_cast<void*>(&pointers[0]), static_cast<void*>(&pointers[1]),
                                      static_cast<void*>(&pointers[2]), &batch};
    kernel(batch, arguments.data());
  };
}

}  // namespace

Step prepare(const std::string& method, const Function& function, const Arrays& arrays, Device& device,
             const CompileC& compile) {
  if (method == "simd") return simd_method(function.algorithm(), arrays);
  if (method == "tensor") return tensor_method(function.algorithm(), arrays, device.handle());
  if (method == "cuda") return cuda_method(function.algorithm(), arrays, device);
  const bool parallel = method.starts_with("parallel");
  return method.ends_with("-transfer") ? transfer_method(function, arrays, parallel, device, compile)
                                       : compiled_method(function, arrays, parallel, compile);
}

}  // namespace bench::function
