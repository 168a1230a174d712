#include "simulator.h"

#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/library.h>

#include "backends/backends.h"
#include "bench/base/scoped.h"
#include "shim/shim.h"

namespace bench {
namespace {

using at::Tensor;

const c10::Device kDevice(c10::kPrivateUse1, 0);

constexpr double kLaunchSeconds = 2e-6;
constexpr double kBytesPerSecond = 3e12;

struct Capture {
  std::vector<Step> calls;
  std::map<const void*, std::pair<c10::Storage, std::string>> before;  // each storage as capture first saw it
};

struct State {
  std::optional<Capture> capture;
  bool timed = false;
  std::chrono::milliseconds copy_delay{0};
  std::vector<Step> arriving;  // copies to the host that nobody has waited for
  std::mutex pinned_mutex;
  std::set<const void*> pinned;
  std::map<Layout, double> convolution_s;
  double exchange_s = 0;
  Reading stopped_at_s;
  std::atomic<double> charged_s = 0;
  int64_t graph_launches = 0;
  int64_t timed_launches = 0;
  int64_t timed_uploads = 0;
  std::atomic<double> modelled_s = 0;
  std::function<void(KernelLaunch&)> intercept;
  std::function<void(const std::string&, const Tensor&)> on_result;
} state;

double device_clock_s() { return state.stopped_at_s.value_or(steady_s()) + state.charged_s; }

void land_copies() {
  for (const Step& copy : std::exchange(state.arriving, {})) copy();
}

bool on_device(const Tensor& tensor) { return tensor.defined() && tensor.is_privateuseone(); }

/// A CPU tensor on the same memory, which it keeps alive. As in a graph, it is the address that is held.
Tensor host_view(const Tensor& tensor) {
  if (tensor.numel() == 0) return at::empty(tensor.sizes(), tensor.scalar_type());
  const c10::Storage& storage = tensor.storage();
  state.modelled_s += static_cast<double>(tensor.nbytes()) / kBytesPerSecond;
  if (state.capture && !state.capture->before.contains(storage.data())) {
    state.capture->before[storage.data()] = {storage,
                                             {static_cast<const char*>(storage.data()), storage.nbytes()}};
  }
  return at::from_blob(
      tensor.data_ptr(), tensor.sizes(), tensor.strides(), [storage](void*) {}, tensor.scalar_type());
}

void launched(Step call) {
  state.modelled_s += kLaunchSeconds;
  if (state.capture) state.capture->calls.push_back(std::move(call));
  state.timed_launches += state.timed ? 1 : 0;
}

void check_read_back() {
  TORCH_CHECK(!state.capture, "simulator: read-back during capture");
  TORCH_CHECK(!state.timed, "simulator: read-back inside a timed step");
}

Tensor for_cpu_kernel(const Tensor& tensor, const c10::OperatorHandle& op) {
  if (on_device(tensor)) return host_view(tensor);
  if (!tensor.defined() || tensor.unsafeGetTensorImpl()->is_wrapped_number()) return tensor;
  TORCH_CHECK(tensor.dim() == 0, "simulator: ", op.schema().name(), " was given a tensor left on the host");
  return tensor.clone();  // a kernel takes a host scalar by value
}

/// Where TF32 is allowed, cuBLAS rounds a product's operands to 11 bits.
void round_to_tf32(const std::string& name, torch::jit::Stack& arguments) {
  if ((name != "aten::mm" && name != "aten::addmm") || !at::globalContext().allowTF32CuBLAS()) return;
  for (c10::IValue& operand : std::span(arguments).subspan(name == "aten::mm" ? 0 : 1, 2)) {
    if (operand.toTensor().scalar_type() == torch::kFloat)
      operand = ((operand.toTensor().view(torch::kInt) + 0x1000) & ~0x1fff).view(torch::kFloat);
  }
}

void fall_back_to_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const std::vector<c10::IValue> given = torch::jit::pop(*stack, schema.arguments().size());
  std::vector<c10::IValue> arguments = given;
  for (c10::IValue& argument : arguments) {
    if (argument.isTensor()) {
      argument = for_cpu_kernel(argument.toTensor(), op);
    } else if (argument.isTensorList()) {
      std::vector<Tensor> tensors = argument.toTensorVector();
      for (Tensor& tensor : tensors) tensor = for_cpu_kernel(tensor, op);
      argument = tensors;
    } else if (argument.isDevice()) {
      argument = c10::Device(c10::kCPU);
    }
  }
  const auto call = [op, arguments] {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    torch::jit::Stack results = arguments;
    if (op.schema().name() == "aten::convolution" && arguments[1].toTensor().size(1) > 1) {
      const bool first = arguments[1].toTensor().is_contiguous();
      state.charged_s += state.convolution_s[first ? Layout::channels_first : Layout::channels_last];
    }
    round_to_tf32(op.schema().name(), results);
    op.callBoxed(results);
    if (state.on_result && !results.empty() && results[0].isTensor())
      state.on_result(op.schema().name(), results[0].toTensor());
    return results;
  };

  std::vector<std::pair<size_t, Tensor>> new_outputs;
  torch::jit::Stack results = call();
  for (size_t i = 0; i < results.size(); ++i) {
    if (const c10::AliasInfo* alias = schema.returns()[i].alias_info()) {
      TORCH_CHECK(alias->isWrite(), "simulator: the view ", schema.name(), " is not implemented");
      const auto same = std::ranges::find_if(schema.arguments(), [&](const c10::Argument& argument) {
        return argument.alias_info() != nullptr && *argument.alias_info() == *alias;
      });
      const c10::IValue& written = given[same - schema.arguments().begin()];
      if (const Tensor& host = results[i].toTensor(); written.toTensor().sizes() != host.sizes()) {
        TORCH_CHECK(written.toTensor().numel() == 0, "simulator: ", schema.name(), " resizes");
        c10::TensorImpl& out = *written.toTensor().unsafeGetTensorImpl();
        out.set_storage_keep_dtype(
            at::empty_strided(host.sizes(), host.strides(), host.options().device(kDevice)).storage());
        out.set_sizes_and_strides(host.sizes(), host.strides());
        new_outputs.emplace_back(i, host_view(written.toTensor()).copy_(host));
      }
      results[i] = written;
    } else if (results[i].isTensor() && results[i].toTensor().defined()) {
      const Tensor host = results[i].toTensor();
      const Tensor output = at::empty_strided(host.sizes(), host.strides(), host.options().device(kDevice));
      new_outputs.emplace_back(i, host_view(output).copy_(host));
      results[i] = output;
    }
  }
  launched([call, new_outputs] {
    const torch::jit::Stack again = call();
    for (const auto& [i, output] : new_outputs) output.copy_(again[i].toTensor());
  });
  stack->insert(stack->end(), results.begin(), results.end());
}

bool is_pinned(const Tensor& tensor) {
  const std::scoped_lock lock(state.pinned_mutex);
  return state.pinned.contains(tensor.storage().data());
}

Tensor copy_from(const Tensor& source, const Tensor& target, bool non_blocking) {
  if (on_device(source) && on_device(target)) {
    const Step copy = [from = host_view(source), to = host_view(target)] { to.copy_(from); };
    copy();
    if (state.on_result) state.on_result("copy", host_view(target));
    launched(copy);
    return target;
  }
  TORCH_CHECK(!state.capture, "simulator: copy from or to the host during capture");
  if (on_device(target)) {
    TORCH_CHECK(!non_blocking || is_pinned(source),
                "simulator: asynchronous copy from memory that is not pinned");
    if (state.timed) std::this_thread::sleep_for(state.copy_delay);
    state.timed_uploads += state.timed ? 1 : 0;
    host_view(target).copy_(source);
    if (state.on_result) state.on_result("upload", host_view(target));
  } else if (non_blocking && is_pinned(target)) {
    state.arriving.emplace_back([target, value = host_view(source).clone()] { target.copy_(value); });
    target.fill_(NAN);
  } else {
    check_read_back();
    target.copy_(host_view(source));
  }
  return target;
}

struct Allocator : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* memory = c10::alloc_cpu(bytes);
    if (bytes > 0) std::memset(memory, 0xff, bytes);  // NaN, so that reading what nobody wrote shows
    return {memory, memory, c10::free_cpu, kDevice};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
} allocator;

struct Guard : c10::impl::NoOpDeviceGuardImpl<c10::kPrivateUse1> {
  c10::Device exchangeDevice(c10::Device /*device*/) const override { return kDevice; }
  c10::Device getDevice() const override { return kDevice; }
  c10::Stream getStream(c10::Device /*device*/) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, kDevice);
  }
  c10::Stream exchangeStream(c10::Stream /*stream*/) const noexcept override { return getStream(kDevice); }
  void record(void** /*event*/, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
} guard;

struct Hooks : at::PrivateUse1HooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
} hooks;

// Autograd counts devices at its first backward pass, so this cannot wait until a test wants the simulator.
// It stays out of a run on a real GPU, where LibTorch would take it for the machine's accelerator.
[[maybe_unused]] const bool registered = [] {
  if (!accelerator_is_simulated()) return false;
  c10::register_privateuse1_backend("simulated");
  at::RegisterPrivateUse1HooksInterface(&hooks);
  const c10::impl::DeviceGuardImplRegistrar registrar(c10::kPrivateUse1, &guard);
  c10::SetAllocator(c10::kPrivateUse1, &allocator);
  return true;
}();

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

Tensor empty(c10::IntArrayRef shape, std::optional<c10::ScalarType> type,
             std::optional<c10::Layout> /*layout*/, std::optional<c10::Device> /*device*/,
             std::optional<bool> /*pinned*/, std::optional<c10::MemoryFormat> format) {
  return at::detail::empty_generic(shape, &allocator, kKeys, c10::dtype_or_default(type), format);
}

Tensor empty_strided(c10::IntArrayRef shape, c10::IntArrayRef strides, std::optional<c10::ScalarType> type,
                     std::optional<c10::Layout> /*layout*/, std::optional<c10::Device> /*device*/,
                     std::optional<bool> /*pinned*/) {
  return at::detail::empty_strided_generic(shape, strides, &allocator, kKeys, c10::dtype_or_default(type));
}

c10::Scalar item(const Tensor& tensor) {
  check_read_back();
  return host_view(tensor).item();
}

/// LibTorch's LSTM calls this on an accelerator, and has no CPU kernel for it.
std::tuple<Tensor, Tensor, Tensor> lstm_cell(const Tensor& from_input, const Tensor& from_hidden,
                                             const Tensor& cell, const std::optional<Tensor>& input_bias,
                                             const std::optional<Tensor>& hidden_bias) {
  const std::vector<Tensor> gates = (from_input + *input_bias + (from_hidden + *hidden_bias)).chunk(4, 1);
  const Tensor next = gates[1].sigmoid() * cell + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * next.tanh(), next, Tensor()};
}

/// Only CUDA has these two.
Tensor& add_wide_product(const Tensor& sum, const Tensor& a, const Tensor& b, c10::ScalarType type,
                         const c10::Scalar& beta, const c10::Scalar& alpha, Tensor& result) {
  const Step multiply = [=, to = host_view(result), from = host_view(sum), left = host_view(a),
                         right = host_view(b)] {
    to.copy_(at::addmm(from, left.to(type), right.to(type), beta, alpha));
  };
  multiply();
  launched(multiply);
  return result;
}

Tensor wide_product(const Tensor& a, const Tensor& b, c10::ScalarType type) {
  Tensor result = a.new_empty({a.size(0), b.size(1)}, type);
  return add_wide_product(result, a, b, type, 0, 1, result);
}

bool shallow_copy_is_fine(const Tensor& /*self*/, const Tensor& /*from*/) { return true; }

/// Exchanges only when it is waited for, and like NCCL's can be captured. Until then, what a gather or a
/// reduce-scatter is to fill holds NaN.
class SimulatedReducer : public Reducer {
 public:
  explicit SimulatedReducer(Group& group) : group_(group) {}
  std::string library() const override { return "simulated"; }
  std::vector<Traffic> traffic() const override { return *traffic_; }
  void clear_traffic() override { *traffic_ = no_traffic(); }

 private:
  static void run(const Step& call) {
    if (!state.capture) call();
    launched(call);
  }

  void queue(Ticket ticket, Collective collective, const Tensor& whole, const Tensor& part) override {
    const Tensor values = host_view(whole);
    const Tensor sums = part.defined() ? host_view(part) : part;
    const Tensor given = at::empty_like(values);
    run([=] {
      given.copy_(values);
      (sums.defined() ? sums : values).fill_(NAN);
    });
    started_[ticket] = [=, &group = group_, traffic = traffic_] {
      if (!sums.defined()) values.copy_(given);
      group.start(transfer_of(collective, values, sums));
      group.finish();
      Traffic& total = traffic->at(static_cast<size_t>(collective));
      ++total.calls;
      total.bytes += static_cast<int64_t>(values.nbytes());
    };
  }

  void await(Ticket ticket, Collective collective) override {
    while (!started_.empty() && started_.begin()->first <= ticket)
      run(started_.extract(started_.begin()).mapped());
    run([collective, traffic = traffic_] {
      state.charged_s += state.exchange_s;
      Traffic& total = traffic->at(static_cast<size_t>(collective));
      total.wait_s += state.exchange_s;
      total.busy_s += state.exchange_s;
    });
  }

  Group& group_;
  std::map<Ticket, Step> started_;
  std::shared_ptr<std::vector<Traffic>> traffic_ = std::make_shared<std::vector<Traffic>>(no_traffic());
};

/// A small GPU, so that small tensors take several blocks, rounds and chunks.
class ShimRunner : public KernelRunner {
 public:
  Limits limits() override {
    return {.processors = 2, .shared_bytes = 163 << 10, .scratch_bytes = 16 << 10, .has_bf16 = true};
  }

  void launch(const KernelLaunch& given) override {
    KernelLaunch launch = given;
    if (state.intercept) state.intercept(launch);
    TORCH_CHECK(launch.shared_bytes <= limits().shared_bytes, "simulator: too much shared memory");
    const double began_s = state.modelled_s;
    for (Tensor& tensor : launch.tensors) tensor = host_view(tensor);
    state.modelled_s = began_s + static_cast<double>(launch.bytes) / kBytesPerSecond;
    const Step run = [this, launch] {
      const auto order = static_cast<shim::Order>(launches_[launch.name]++ % 3);
      shim::run_kernel(launch.name, launch.arguments, {launch.grid, launch.block, launch.shared_bytes},
                       order);
    };
    if (!racing_) run();
    launched(run);
  }

  double busy_s(const Step& work, double /*lead_s*/) override {
    check_read_back();
    const Scoped<bool> racing(racing_, true);
    const double began_s = state.modelled_s;
    work();
    return state.modelled_s - began_s;
  }
  void release_memory() override { check_read_back(); }

 private:
  std::map<std::string, int64_t> launches_;
  bool racing_ = false;  // when nobody reads the results
} shim_runner;

class SimulatedTimeline : public Timeline {
  void reset(size_t /*count*/) override { marks_s_.clear(); }
  Mark mark() override {
    state.timed = true;
    marks_s_.push_back(device_clock_s());
    return marks_s_.size() - 1;
  }
  double seconds(Mark from, Mark to) const override { return marks_s_.at(to) - marks_s_.at(from); }
  double wall_s() const override { return device_clock_s(); }
  void wait_for(Mark /*mark*/) override { land_copies(); }
  void synchronize() override {
    land_copies();
    state.timed = false;
  }
  int64_t queue_depth() const override { return 2; }

  std::vector<double> marks_s_;
};

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("_copy_from", copy_from);
  library.impl("mm.dtype", wide_product);
  library.impl("addmm.dtype_out", add_wide_product);
  library.impl("_local_scalar_dense", item);
  library.impl("_has_compatible_shallow_copy_type", shallow_copy_is_fine);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  // These have generic kernels, which the fallback would not replace.
  for (const char* name : {"convolution", "convolution_backward", "mse_loss", "native_layer_norm"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&fall_back_to_cpu>());
  }
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) { library.impl("_thnn_fused_lstm_cell", lstm_cell); }

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&fall_back_to_cpu>());
}

SimulatedDevice::SimulatedDevice(OwnKernels kernels) : kernels_(kernels) {
  if (!accelerator_is_simulated())
    throw std::logic_error("with $BENCH_TEST_DEVICE, run only --gtest_filter=Accelerator*");
  state.graph_launches = state.timed_launches = state.timed_uploads = 0;
  kernel_runner(torch::kPrivateUse1) = &shim_runner;
}

SimulatedDevice::~SimulatedDevice() {
  state.capture.reset();
  state.timed = false;
  state.arriving.clear();
  state.copy_delay = {};
  state.convolution_s.clear();
  state.exchange_s = 0;
  state.stopped_at_s.reset();
  state.intercept = nullptr;
  state.on_result = nullptr;
}

void SimulatedDevice::intercept_results(std::function<void(const std::string&, const Tensor&)> intercept) {
  state.on_result = std::move(intercept);
}

void SimulatedDevice::zero_clock() {
  state.stopped_at_s = 0;
  state.charged_s = 0;
}

void SimulatedDevice::charge(double seconds) { state.charged_s += seconds; }

void SimulatedDevice::intercept_kernels(std::function<void(KernelLaunch&)> intercept) {
  state.intercept = std::move(intercept);
}

void SimulatedDevice::stop_clock() { state.stopped_at_s = steady_s(); }

void SimulatedDevice::charge_convolutions(Layout layout, double seconds) {
  state.convolution_s[layout] = seconds;
}

void SimulatedDevice::charge_exchanges(double seconds) { state.exchange_s = seconds; }

// It draws from the CPU's generator, anew in each replay.
Step SimulatedDevice::save_draws() {
  const auto queue = [](const Step& call) {
    call();
    if (state.capture) state.capture->calls.push_back(call);
  };
  const auto restore = std::make_shared<Step>();
  queue([restore] { *restore = Device().save_draws(); });
  return [queue, restore] { queue([restore] { (*restore)(); }); };
}

std::unique_ptr<Reducer> SimulatedDevice::open_reducer(Group& group) {
  return std::make_unique<SimulatedReducer>(group);
}

void SimulatedDevice::set_copy_delay_ms(int milliseconds) {
  state.copy_delay = std::chrono::milliseconds(milliseconds);
}

std::unique_ptr<Timeline> SimulatedDevice::make_timeline() { return std::make_unique<SimulatedTimeline>(); }

void SimulatedDevice::synchronize() {
  check_read_back();
  land_copies();
}

Tensor SimulatedDevice::host_buffer(torch::IntArrayRef shape, torch::ScalarType type) const {
  const Tensor memory = at::empty(shape, type);
  const std::scoped_lock lock(state.pinned_mutex);
  state.pinned.insert(memory.data_ptr());
  return at::from_blob(
      memory.data_ptr(), shape,
      [memory](void* address) {
        const std::scoped_lock unpinning(state.pinned_mutex);
        state.pinned.erase(address);
      },
      type);
}

Step SimulatedDevice::capture(const Step& step) {
  state.capture.emplace();
  step();
  const Capture capture = *std::exchange(state.capture, std::nullopt);
  TORCH_CHECK(!capture.calls.empty(), "simulator: the graph is empty");
  for (const auto& [address, saved] : capture.before) {
    std::memcpy(saved.first.mutable_data(), saved.second.data(), saved.second.size());
  }
  return [calls = capture.calls] {
    state.graph_launches += state.timed ? 1 : 0;
    for (const Step& call : calls) call();
  };
}

int64_t SimulatedDevice::graph_launches() const { return state.graph_launches; }

int64_t SimulatedDevice::timed_launches() const { return state.timed_launches; }

int64_t SimulatedDevice::timed_uploads() const { return state.timed_uploads; }

bool accelerator_is_simulated() { return std::getenv("BENCH_TEST_DEVICE") == nullptr; }

std::unique_ptr<Device> open_accelerator(OwnKernels kernels) {
  return accelerator_is_simulated() ? std::make_unique<SimulatedDevice>(kernels)
                                    : open_device(DeviceId::named(std::getenv("BENCH_TEST_DEVICE")).value());
}

}  // namespace bench
