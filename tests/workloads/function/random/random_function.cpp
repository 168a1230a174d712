#include "random_function.h"

#include <array>
#include <casadi/casadi.hpp>
#include <random>

namespace bench {

using namespace casadi;

void save_random_function(const std::string& path, unsigned seed, bool with_erfinv) {
  std::mt19937 random(seed);
  const SX dense = SX::sym("dense", 5);
  const SX sparse = SX::sym("sparse", Sparsity::lower(3));
  const SX empty = SX::sym("empty", 0);
  const SX all = SX::vertcat({dense, SX(sparse.nonzeros())});
  const auto input = [&] { return SX(all(static_cast<casadi_int>(random() % all.nnz()))); };

  std::vector<SX> results = {std::exp(1.0) / 3, 1e-310, -inf, SX::sq(input()), 1 / input()};
  const std::vector<casadi_int> unary = {OP_NEG,   OP_EXP,   OP_LOG,   OP_SQRT,  OP_TWICE, OP_SIN,   OP_COS,
                                         OP_TAN,   OP_ASIN,  OP_ACOS,  OP_ATAN,  OP_NOT,   OP_FLOOR, OP_CEIL,
                                         OP_FABS,  OP_SIGN,  OP_ERF,   OP_INV,   OP_SINH,  OP_COSH,  OP_TANH,
                                         OP_ASINH, OP_ACOSH, OP_ATANH, OP_LOG1P, OP_EXPM1};
  const std::vector<casadi_int> binary = {OP_ADD,      OP_SUB,  OP_MUL,   OP_DIV,      OP_POW,
                                          OP_CONSTPOW, OP_LT,   OP_LE,    OP_EQ,       OP_NE,
                                          OP_AND,      OP_OR,   OP_FMOD,  OP_COPYSIGN, OP_IF_ELSE_ZERO,
                                          OP_FMIN,     OP_FMAX, OP_ATAN2, OP_HYPOT,    OP_REMAINDER};
  for (const casadi_int op : unary) results.push_back(SX::unary(op, input()));
  for (const casadi_int op : binary)
    results.push_back(SX::binary(op, dense(static_cast<casadi_int>(random() % 5)), sparse(0, 0)));
  if (with_erfinv) results.push_back(SX::erfinv(input()));
  // Chains of smooth operations, which magnify no rounding.
  std::vector<SX> pool = {input(), input()};
  for (int i = 0; i < 60; ++i) {
    const SX a = pool[pool.size() - 1 - random() % 2];
    const SX b = random() % 2 == 0 ? input() : pool[random() % pool.size()];
    const std::array choices = {a + b * input(), a - b * input(), b * input() - a, a * b,
                                a / (2 + b * b), SX::tanh(a),     SX::atan(a - b)};
    pool.push_back(choices.at(random() % choices.size()));
  }
  Function("random", {dense, sparse, empty},
           {SX::vertcat(results), SX::diag(SX::vertcat({pool.back(), pool[30], input()})), SX(2, 2)})
      .save(path);
}

void save_odd_function(const std::string& path, const std::string& kind) {
  const SX x = SX::sym("x");
  const MX m = MX::sym("m", 2, 2);
  if (kind == "mx") Function("f", {m}, {MX::mtimes(m, m)}).save(path);
  if (kind == "printme") Function("f", {x}, {SX::binary(OP_PRINTME, x, x + 1)}).save(path);
  if (kind == "free") Function("f", {x}, {x + SX::sym("y")}, Dict{{"allow_free", true}}).save(path);
  if (kind == "call")
    Function("f", {x}, Function("g", {x}, {SX::sin(x)}, Dict{{"never_inline", true}})(std::vector{x}))
        .save(path);
  SX chaos = x;
  for (int i = 0; i < 100; ++i) chaos = SX::sin(9 * chaos + x);
  if (kind == "sensitive") Function("f", {x}, {chaos}).save(path);
}

}  // namespace bench
