#pragma once

#include <map>
#include <memory>

#include "formats/shell/syntax.h"
#include "jobs/evaluator/value.h"
#include "report/report.h"

namespace gpuready::jobs {

using report::Location;
using Values = std::vector<Value>;

// Where shell text comes from.
struct Source {
  Location start;
  bool keeps_lines = true;  // False for a string, all of which is located at `start`.

  Location locate(int line) const { return {start.file, keeps_lines ? start.line + line - 1 : start.line}; }
};

struct Variable {
  // A scalar has one element, and a variable that is certainly unset has none.
  Values elements;
  // If true, the elements from the first open one on may stand for any number of elements.
  bool has_open_length = false;
  bool is_opaque = false;  // It has an attribute that is not modelled, as an associative array does.
  bool is_exported = false;
  // True if it is unset only because the parent shell did not export it.
  bool was_left_behind = false;
  std::optional<Location> origin;  // the script's line that set it

  bool operator==(const Variable&) const = default;
  static Variable exported(Value value) { return {.elements = {std::move(value)}, .is_exported = true}; }
};

struct Function {
  std::shared_ptr<const formats::shell::Script> script;  // owns the body
  const formats::shell::Block* body = nullptr;
  Source source;
};

// All that one shell process knows. A branch with an unknown condition runs on a copy.
struct State {
  enum class Flow { normal, continuing, breaking, returning, exited };

  std::map<std::string, Variable> variables;
  std::map<std::string, Function> functions;
  Value script_name;
  Variable arguments;
  Value folder = "/";
  Flow flow = Flow::normal;
  std::optional<Location> failed_at;  // of an `exit` with a status other than 0
  bool exports_all = false;
  // Whether this is one of several tasks, and whether the tasks have taken different branches.
  bool is_task = false;
  bool tasks_diverged = false;
  // Whether a file that could not be read may have set variables.
  bool has_unread_settings = false;

  // The first element. A variable that nothing has set gives Mark::inherited.
  Value value_of(const std::string& name) const;
  // Nothing unless a child process is known to get it.
  std::optional<Value> exported_value(const std::string& name) const;
  // Roughly, for the cost of a copy.
  std::size_t size_in_bytes() const;
  // The state of a new shell that this one starts.
  State for_child() const;
};

// The state after one of two branches has run, and it is unknown which.
State merge(State a, const State& b);

}  // namespace gpuready::jobs
