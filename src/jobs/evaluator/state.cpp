#include "jobs/evaluator/state.h"

#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

Variable merge_variable(const std::string& name, const Variable& a, const Variable& b) {
  Variable result = a;
  result.is_exported = a.is_exported || b.is_exported;
  result.has_open_length = a.has_open_length || b.has_open_length;
  if (a.elements == b.elements) {
    return result;
  }
  // Arrays of arguments usually differ only in what was appended.
  const auto common =
      std::mismatch(a.elements.begin(), a.elements.end(), b.elements.begin(), b.elements.end());
  result.elements.assign(a.elements.begin(), common.first);
  Value rest = marked(Mark::unknown, name);
  if (a.elements.size() == 1 && b.elements.size() == 1) {
    // So do strings of arguments.
    const bool a_is_shorter = a.elements[0].size() < b.elements[0].size();
    const Value& shorter = (a_is_shorter ? a : b).elements[0];
    const Value& longer = (a_is_shorter ? b : a).elements[0];
    if (contains(shorter, " ") && longer.starts_with(shorter + " ")) {
      rest = shorter + " " + rest;
    }
  }
  result.elements.push_back(rest);
  result.has_open_length = result.has_open_length || a.elements.size() != 1 || b.elements.size() != 1;
  return result;
}

}  // namespace

Value State::value_of(const std::string& name) const {
  const Variable* variable = find_mapped(variables, name);
  if (variable == nullptr) {
    return marked(has_unread_settings ? Mark::unknown : Mark::inherited, name);
  }
  if (variable->elements.empty()) {
    return marked(variable->was_left_behind ? Mark::unexported : Mark::unset, name);
  }
  return variable->elements.front();
}

std::optional<Value> State::exported_value(const std::string& name) const {
  const Variable* variable = find_mapped(variables, name);
  if (variable == nullptr || !variable->is_exported || variable->elements.empty()) {
    return std::nullopt;
  }
  return variable->elements.front();
}

std::size_t State::size_in_bytes() const {
  std::size_t size = functions.size() * sizeof(Function) + folder.size();
  const auto add = [&](const Variable& variable) {
    size += sizeof(Variable);
    for (const Value& element : variable.elements) {
      size += sizeof(Value) + element.size();
    }
  };
  add(arguments);
  for (const auto& [name, variable] : variables) {
    add(variable);
  }
  return size;
}

State State::for_child() const {
  State child = *this;
  child.flow = Flow::normal;
  child.exports_all = false;
  for (auto& [name, variable] : child.variables) {
    if (variable.is_exported || variable.elements.empty()) {
      continue;
    }
    // NAME=${NAME:-1} keeps NAME exported if the submitter set it, and so may a file that was not read.
    if (has_unread_settings || label_of(variable.elements.front(), Mark::inherited) == name ||
        label_of(variable.elements.front(), Mark::assumed) == name) {
      variable = {.elements = {marked(Mark::unknown, name)}};
    } else {
      variable = {.was_left_behind = true, .origin = variable.origin};
    }
  }
  return child;
}

State merge(State a, const State& b) {
  if (a.flow == State::Flow::exited) {
    State result = b;
    result.failed_at = a.failed_at ? b.failed_at : std::nullopt;
    return result;
  }
  if (b.flow == State::Flow::exited) {
    return a;
  }
  const Variable from_submitter{.elements = {marked(Mark::unknown)}, .is_exported = true};
  for (auto& [name, variable] : a.variables) {
    const Variable* other = find_mapped(b.variables, name);
    variable = merge_variable(name, variable, other != nullptr ? *other : from_submitter);
  }
  for (const auto& [name, variable] : b.variables) {
    if (!a.variables.contains(name)) {
      a.variables[name] = merge_variable(name, variable, from_submitter);
    }
  }
  a.functions.insert(b.functions.begin(), b.functions.end());
  a.arguments = merge_variable("", a.arguments, b.arguments);
  if (a.folder != b.folder) {
    a.folder = marked(Mark::unknown, "PWD");
  }
  a.flow = std::min(a.flow, b.flow);
  a.exports_all = a.exports_all || b.exports_all;
  a.tasks_diverged = a.tasks_diverged || b.tasks_diverged;
  a.has_unread_settings = a.has_unread_settings || b.has_unread_settings;
  return a;
}

}  // namespace gpuready::jobs
