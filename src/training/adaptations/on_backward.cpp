#include "on_backward.h"

#include <torch/autograd.h>

namespace bench {
namespace {

using torch::autograd::variable_list;

struct BackwardAction : torch::CustomClassHolder {
  explicit BackwardAction(std::function<void()> given) : act(std::move(given)) {}
  std::function<void()> act;
};

struct OnBackward : torch::autograd::Function<OnBackward> {
  static variable_list forward(torch::autograd::AutogradContext* context, const c10::IValue& action,
                               at::TensorList outputs) {
    context->saved_data["action"] = action;
    context->set_materialize_grads(false);
    return outputs.vec();
  }
  static variable_list backward(torch::autograd::AutogradContext* context, variable_list gradients) {
    dynamic_cast<BackwardAction&>(*context->saved_data["action"].toCapsule()).act();
    gradients.insert(gradients.begin(), torch::Tensor());
    return gradients;
  }
};

}  // namespace

variable_list on_backward(const variable_list& outputs, std::function<void()> act) {
  return OnBackward::apply(c10::IValue::make_capsule(c10::make_intrusive<BackwardAction>(std::move(act))),
                           at::TensorList(outputs));
}

}  // namespace bench
