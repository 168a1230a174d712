#include "workloads/casadi/methods.h"

#include <dlfcn.h>

#include "backends/backends.h"
#include "base/process/process.h"
#include "base/random.h"
#include "random/random_function.h"
#include "support/runs.h"
#include "workloads/casadi/c_compiler.h"
#include "workloads/casadi/cuda_source.h"

/// For the CUDA source as host code.
double erfinv(double value) { return bench::kernels::erfinv(value); }

namespace bench::function {
namespace {

/// Runs a kernel's source as C++ in host memory, which is where the simulator's tensors are too.
template <class Base>
struct WithHostKernels : Base {
  Kernel load_kernel(const std::string& source, const std::string& name) override {
    const std::string library = scratch.path("kernel.so");
    run_process({find_c_compiler(), "-shared", "-fPIC", "-x", "c++", scratch.write("kernel.cu", source), "-o",
                 library, "-lm"},
                [](const std::string& line) { ADD_FAILURE() << line; });
    const auto entry = reinterpret_cast<void (*)(void*, void*, void*, long long)>(
        dlsym(dlopen(library.c_str(), RTLD_NOW), name.c_str()));
    return [entry](int64_t /*threads*/, void** arguments) {
      const auto pointer = [&](int i) { return *static_cast<void**>(arguments[i]); };
      entry(pointer(0), pointer(1), pointer(2), *static_cast<long long*>(arguments[3]));
    };
  }
  Scratch scratch;
};

/// Ordinary numbers of both signs, with zeros, whole numbers, NaN and infinities among them.
std::vector<Instance> awkward_samples(const Function& function) {
  const std::array special = {
      0.0, -0.0, 1.0, -1.0, 2.0, 0.5, -3.0, 1.5, double{NAN}, double{INFINITY}, -double{INFINITY}};
  Random random(7, 0);
  std::vector<Instance> samples;
  for (int64_t i = 0; i < 400; ++i) {
    for (auto& values : samples.emplace_back(function.sample(i))) {
      for (double& value : values)
        value = random.below(4) < i % 4 ? special.at(random.below(special.size()))
                                        : std::fmod(value, 1) * 5 - 2.5;
    }
  }
  return samples;
}

double error_of_method(const std::string& method, const Function& function, Device& device, int64_t batch) {
  configure_process({.threads = 3});
  const std::vector<Instance> samples = awkward_samples(function);
  std::vector<Instance> expected(samples.size());
  std::ranges::transform(samples, expected.begin(),
                         [&](const Instance& sample) { return function.evaluate(sample); });
  const Arrays arrays = arrays_for(function.algorithm(), samples, batch, device.handle());
  Result unused;
  const Step step = prepare(method, function, arrays, device,
                            [&](const std::string& source) { return compile_c(source, 60, unused); });
  for (int call = 0; call < 2; ++call) {  // a call must leave nothing that spoils the next
    step();
    device.synchronize();
  }
  return worst_error(arrays, expected);
}

std::unique_ptr<Function> random_function(unsigned seed, bool with_erfinv = false) {
  const Scratch scratch;
  save_random_function(scratch.path("f"), seed, with_erfinv);
  return load(scratch.path("f"));
}

TEST(Function, TheRandomOnesUseEveryOperation) {
  // CasADi no longer writes these two, though older files have them.
  std::set<kernels::Op> used = {kernels::Op::assign, kernels::Op::twice};
  for (const auto& next : kernels::Algorithm(random_function(0, true)->algorithm()).instructions)
    used.insert(next.op);
  for (int op = 0; op <= static_cast<int>(kernels::Op::output); ++op)
    EXPECT_TRUE(used.contains(static_cast<kernels::Op>(op))) << op;
}

TEST(Function, EveryCpuMethodAndTheCudaSourceAgreeWithCasadi) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    const bool with_erfinv = seed == 0;  // CasADi's own has six digits
    const auto function = random_function(seed, with_erfinv);
    for (const char* method : {"serial", "parallel", "simd", "tensor", "cuda"}) {
      WithHostKernels<Device> cpu;
      EXPECT_LT(error_of_method(method, *function, cpu, seed == 1 ? 1 : 403), with_erfinv ? 1e-5 : 1e-11)
          << method << ", seed " << seed;
    }
  }
}

TEST(Accelerator, FunctionMethodsAgreeWithCasadi) {
  const auto function = random_function(5);
  for (const char* method : {"tensor", "cuda", "serial-transfer", "parallel-transfer"}) {
    const std::unique_ptr<Device> device = accelerator_is_simulated()
                                               ? std::make_unique<WithHostKernels<SimulatedDevice>>()
                                               : open_accelerator();
    EXPECT_LT(error_of_method(method, *function, *device, 403), 1e-11) << method;
  }
}

TEST(Function, TheCheckSeesAWrongValueAMissedNanAndAnOutputNeverWritten) {
  const kernels::Algorithm algorithm{.outputs = {2}};
  const Arrays arrays = arrays_for(algorithm, {{}}, 3, torch::kCPU);
  EXPECT_GT(worst_error(arrays, {{{1, 1}}}), 1e100);
  arrays.outputs[0].fill_(10)[2][1] = 11;
  EXPECT_DOUBLE_EQ(worst_error(arrays, {{{10, 10}}}), 0.1);
  EXPECT_EQ(worst_error(arrays, {{{10, NAN}}}), INFINITY);
}

TEST(Function, TheBuiltInOnesHaveThePublishedSizes) {
  std::vector<size_t> sizes(kBuiltins.size());
  std::ranges::transform(kBuiltins, sizes.begin(), [](const std::string& name) {
    return builtin(name)->algorithm().instructions.size();
  });
  EXPECT_THAT(sizes, testing::ElementsAre(55, 127, 1224, 10931, 103857));
}

TEST(Function, ExpandsMxAndRefusesTheRestByName) {
  const Scratch scratch;
  const auto loaded = [&](const char* kind) {
    save_odd_function(scratch.path(kind), kind);
    return load(scratch.path(kind));
  };
  EXPECT_THAT(loaded("mx")->evaluate({{1, 2, 3, 4}})[0], testing::ElementsAre(7, 10, 15, 22));
  for (const auto& [kind, cause] :
       {std::pair("printme", "'printme'"), {"call", "'call'"}, {"free", "free variable 'y'"}})
    EXPECT_THAT(error_of([&] { loaded(kind); }), HasSubstr(cause));
}

TEST(Function, AFileCutAnywhereIsRefused) {
  const Scratch scratch;
  save_odd_function(scratch.path("whole"), "mx");
  const std::string whole = io::read_file(scratch.path("whole"), 1 << 20);
  for (size_t cut = 1; cut < whole.size(); cut += 1 + cut / 4)
    EXPECT_THAT(error_of([&] { load(scratch.write("cut", whole.substr(0, whole.size() - cut))); }),
                HasSubstr("Function.save"))
        << cut;
}

Spec cell(const char* method, int64_t batch) {
  return {.command = "function",
          .model = "1e2",
          .batch_size = batch,
          .steps = 5,
          .time = 10,
          .parameters = {{"method", method}}};
}

TEST(Function, ACellReportsTheTimeOfOneCall) {
  const Result result = run_on_cpu(cell("simd", 7));
  ASSERT_EQ(result.step_ms.size(), 5U) << notes_of(result);
  EXPECT_LT(result.summary.max_error, 1e-13);
  const double mean_s = std::reduce(result.step_ms.begin(), result.step_ms.end()) / 5e3;
  EXPECT_NEAR(7 / mean_s * *result.summary.compute_s / static_cast<double>(result.summary.samples), 1, 0.05);
}

TEST(Function, AMethodThatIsWrongIsNotTimed) {
  struct : Device {
    Kernel load_kernel(const std::string& /*source*/, const std::string& /*name*/) override {
      return [](int64_t, void**) {};
    }
  } idle;
  const Result result = run_on(idle, cell("cuda", 3));
  EXPECT_EQ(result.status, Status::failed);
  EXPECT_THAT(notes_of(result), HasSubstr("differs from CasADi"));
  EXPECT_FALSE(result.summary.samples_per_s);
}

TEST(Function, OneFromANewerCasadiSaysSo) {
  const Scratch scratch;
  save_odd_function(scratch.path("f"), "sensitive");
  std::string text = io::read_file(scratch.path("f"), 1 << 20);
  // Each byte is two letters from a to p, low half first. The class's name is followed by its version.
  std::string name;
  for (const char letter : std::string("SXFunction"))
    name += {static_cast<char>('a' + letter % 16), static_cast<char>('a' + letter / 16)};
  text.replace(text.find(name) + name.size(), 2, "ph");
  EXPECT_THAT(error_of([&] { load(scratch.write("f", text)); }), HasSubstr("a newer CasADi wrote it"));
}

TEST(Function, OneThatIsSensitiveToRoundingIsTimedWithATolerance) {
  const Scratch scratch;
  save_odd_function(scratch.path("f"), "sensitive");
  Request request{cell("simd", 8), {.model = scratch.path("f")}};
  Device cpu;
  Group alone;
  Observer nobody;
  EXPECT_THAT(notes_of(run(request, alone, nobody, &cpu)),
              AllOf(HasSubstr("sensitive to rounding"), HasSubstr("give --tolerance")));
  request.options["tolerance"] = 100.0;
  EXPECT_EQ(run(request, alone, nobody, &cpu).status, Status::ok);
}

}  // namespace
}  // namespace bench::function
