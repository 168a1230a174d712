#include "workloads/casadi/casadi.h"

#include <casadi/casadi.hpp>
#include <sstream>

#include "base/files/limits.h"
#include "base/random.h"
#include "bench/base/error.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"

namespace bench::function {
namespace {

using casadi::SX;
using kernels::Op;

Op operation_for(casadi_int code) {
  using namespace casadi;
  static const auto known = [] {
    std::map<casadi_int, Op> codes = {{OP_LIFT, Op::assign},
                                      {OP_CONSTPOW, Op::pow},
                                      {OP_CONST, Op::constant},
                                      {OP_INPUT, Op::input},
                                      {OP_OUTPUT, Op::output}};
#define BENCH_CODE(name, operands, expression, code) codes[OP_##code] = Op::name;
    BENCH_OPERATIONS(BENCH_CODE)
#undef BENCH_CODE
    return codes;
  }();
  const auto found = known.find(code);
  if (found != known.end()) return found->second;
  throw Error("it uses the operation '{}', which cannot be batched; build the function without it",
              casadi_math<double>::name(static_cast<unsigned char>(code)));
}

kernels::Algorithm algorithm_of(const casadi::Function& function) {
  kernels::Algorithm algorithm{.slots = static_cast<int64_t>(function.sz_w())};
  for (casadi_int i = 0; i < function.n_in(); ++i) algorithm.inputs.push_back(function.nnz_in(i));
  for (casadi_int i = 0; i < function.n_out(); ++i) algorithm.outputs.push_back(function.nnz_out(i));
  for (casadi_int k = 0; k < function.n_instructions(); ++k) {
    kernels::Instruction next{operation_for(function.instruction_id(k))};
    const std::vector<casadi_int> from = function.instruction_input(k);
    const std::vector<casadi_int> to = function.instruction_output(k);
    next.result = static_cast<int32_t>(to.at(0));
    if (next.op == Op::constant) {
      next.constant = function.instruction_constant(k);
    } else {
      next.a = static_cast<int32_t>(from.at(0));
      next.b = static_cast<int32_t>(next.op == Op::output ? to.at(1) : from.back());
    }
    algorithm.instructions.push_back(next);
  }
  return algorithm;
}

class SxFunction : public Function {
 public:
  /// `scales` multiply the first inputs' samples.
  explicit SxFunction(const casadi::Function& function, std::vector<double> scales = {})
      : function_(function), algorithm_(algorithm_of(function)), scales_(std::move(scales)) {
    scales_.resize(algorithm_.inputs.size(), 1);
  }

  const kernels::Algorithm& algorithm() const override { return algorithm_; }

  Instance sample(int64_t instance) const override {
    Random random(0, instance);
    Instance inputs;
    for (casadi_int i = 0; i < function_.n_in(); ++i) {
      const casadi::Sparsity& pattern = function_.sparsity_in(i);
      const std::vector<casadi_int> rows = pattern.get_row();
      const std::vector<casadi_int> columns = pattern.get_col();
      std::vector<double>& values = inputs.emplace_back(rows.size());
      for (size_t k = 0; k < rows.size(); ++k) {
        values[k] = 0.1 + 0.8 * std::ldexp(static_cast<double>(random.bits() >> 11U), -53);
        if (!pattern.is_vector() && rows[k] == columns[k])
          values[k] += static_cast<double>(std::max(pattern.size1(), pattern.size2()));
        values[k] *= scales_[i];
      }
    }
    return inputs;
  }

  Instance evaluate(const Instance& inputs) const override {
    Instance outputs = mapped(algorithm_.outputs, [](int64_t count) { return std::vector<double>(count); });
    std::vector<double*> to(outputs.size());
    std::ranges::transform(outputs, to.begin(), [](auto& values) { return values.data(); });
    function_(mapped(inputs, [](const auto& values) { return values.data(); }), to);
    return outputs;
  }

  std::string c_source() const override {
    const std::vector<SX> inputs = function_.sx_in();
    casadi::CodeGenerator generator(kEntry);
    generator.add(casadi::Function(kEntry, inputs, function_(inputs)));
    return "#include <math.h>\ndouble (*bench_erfinv)(double);\n#define erfinv bench_erfinv\n" +
           generator.dump();
  }

 private:
  casadi::Function function_;
  kernels::Algorithm algorithm_;
  std::vector<double> scales_;
};

bool is_of_another_version(const std::exception& error) {
  const std::string_view text = error.what();
  return text.find("written in version") != std::string_view::npos ||
         text.find("protocol is not compatible") != std::string_view::npos;
}

/// CasADi reads on past the end of a file that is cut short, unless the stream itself objects.
casadi::Function deserialize(const std::string& text) {
  const auto strict_stream = [&] {
    auto stream = std::make_unique<std::istringstream>(text);
    stream->exceptions(std::ios::failbit);
    return stream;
  };
  try {
    return casadi::DeserializerBase(strict_stream()).unpack_function();  // as Function.save writes it
  } catch (const casadi::CasadiException& error) {
    if (is_of_another_version(error)) throw;
    return casadi::Function::deserialize(*strict_stream());  // as Function.serialize does
  }
}

casadi::Function read_function(const std::string& text) {
  const std::string remedy = "write it with Function.save";
  if (text.empty()) throw Error("it is empty; " + remedy);
  if (text.find_first_not_of("abcdefghijklmnop") != std::string::npos)
    throw Error("it is not a CasADi file; " + remedy);
  casadi::Function function;
  try {
    function = deserialize(text);
  } catch (const std::ios::failure&) {
    throw Error("it is truncated; " + remedy);
  } catch (const std::exception& error) {
    if (is_of_another_version(error)) {
      throw Error(
          "a newer CasADi wrote it, in a form that this build's {0} cannot read; save it with CasADi {0}, or "
          "build bench with the newer one",
          casadi::CasadiMeta::version());
    }
    throw Error("it is damaged, holds no function, or needs more than CasADi {} has; {}",
                casadi::CasadiMeta::version(), remedy);
  }
  if (function.is_null()) throw Error("it holds no function; " + remedy);
  if (function.has_free())
    throw Error("it has the free variable '{}'; make that an input", function.get_free()[0]);
  if (function.nnz_out() == 0) throw Error("it has no outputs to compute; give it some");
  try {
    return function.is_a("SXFunction") ? function : function.expand();
  } catch (const casadi::CasadiException&) {
    throw Error("it is a {} that cannot be expanded to scalar operations; build it from SX",
                function.class_name());
  }
}

}  // namespace

std::unique_ptr<Function> load(const io::Path& path) {
  const std::string text = trim(io::read_text(path, io::kMaxFunctionBytes));
  try {
    return std::make_unique<SxFunction>(read_function(text));
  } catch (const Error& error) {
    throw Error("cannot use '{}': {}", path.string(), error.what());
  }
}

/// The functions of CusADi's benchmark: an equality-constrained QP, solved through its KKT system.
std::unique_ptr<Function> builtin(const std::string& name) {
  constexpr std::array<std::pair<casadi_int, casadi_int>, 5> kSizes = {
      {{2, 1}, {3, 2}, {8, 6}, {19, 14}, {43, 32}}};
  const auto [n, m] = kSizes.at(std::ranges::find(kBuiltins, name) - kBuiltins.begin());
  const SX hessian = SX::sym("H", n, n);
  const SX linear = SX::sym("c", n);
  const SX constraints = SX::sym("A", m, n);
  const SX bounds = SX::sym("b", m);
  const SX system =
      SX::blockcat({{hessian, constraints.T()}, {constraints, SX(m, m)}}) + 1e-10 * SX::eye(n + m);
  const SX right = SX::vertcat({-linear, bounds});
  SX diagonal;
  SX upper;
  std::vector<casadi_int> order;
  SX::ldl(system, diagonal, upper, order);
  const SX solution = SX::ldl_solve(right, diagonal, upper, order);
  // The factorisation pivots on the 1e-10, which loses ten digits unless A is about as small as its root.
  return std::make_unique<SxFunction>(
      casadi::Function("qp", {hessian, linear, constraints, bounds},
                       {solution(casadi::Slice(casadi_int{0}, n)), system, right}),
      std::vector{1.0, 1.0, 1e-6, 1e-6});
}

std::string casadi_problem() { return ""; }

Libraries libraries() { return {{"CasADi", casadi::CasadiMeta::version()}}; }

}  // namespace bench::function
