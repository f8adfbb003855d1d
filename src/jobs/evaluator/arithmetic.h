#pragma once

#include <functional>

#include "jobs/evaluator/value.h"

namespace gpuready::jobs {

struct ArithmeticVariables {
  std::function<Value(const std::string& name)> get;
  std::function<void(const std::string& name, Value value)> set;
};

// Evaluates the text of $((...)), in which $ has been expanded. The result keeps the operands' tags. It is a
// symbol if an operand is unknown or the expression is invalid.
Value evaluate_arithmetic(std::string_view expression, const ArithmeticVariables& variables);

}  // namespace gpuready::jobs
