#include "jobs/activation.h"

#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

// Shell variables hold the activated environment, so that subshells and branches treat it like the others.
constexpr std::string_view k_activated_folder = "VIRTUAL_ENV";
constexpr std::string_view k_activated_name = "CONDA_DEFAULT_ENV";

void activate(std::string_view variable, const Value& value, const Location& location, State& state) {
  state.variables[std::string(k_activated_folder)] = {};
  state.variables[std::string(k_activated_name)] = {};
  state.variables[std::string(variable)] = {.elements = {value}, .is_exported = true, .origin = location};
}

void activate_folder(const Value& folder, const Location& location, State& state) {
  activate(k_activated_folder, is_open(folder) ? folder : join_path(without_tags(state.folder), folder),
           location, state);
}

}  // namespace

bool source_activation_script(const Value& path, const Location& location, State& state) {
  if (path == "activate") {
    activate(k_activated_name, marked(Mark::unknown), location, state);
  } else if (path.ends_with("bin/activate")) {
    activate_folder(parent_of(parent_of(path)), location, state);
  } else {
    return false;
  }
  return true;
}

void activate_conda(const Value& environment, const Location& location, State& state) {
  if (contains(environment, "/")) {
    activate_folder(environment, location, state);
  } else {
    activate(k_activated_name, environment, location, state);
  }
}

Activation active_environment(const State& state, const JobFiles& files) {
  for (const std::string_view name : {k_activated_folder, k_activated_name}) {
    const Variable* variable = find_mapped(state.variables, std::string(name));
    if (variable == nullptr || !variable->origin || variable->elements.empty()) {
      continue;
    }
    const Value& value = variable->elements.front();
    if (name == k_activated_name) {
      return {Activation::Kind::conda_name, value, std::nullopt, *variable->origin};
    }
    return {Activation::Kind::folder, value, files.find_folder(value, state.folder), *variable->origin};
  }
  return {};
}

std::optional<Activation> environment_of_program(const Value& program, const Location& location,
                                                 const State& state, const JobFiles& files) {
  const bool is_python =
      matches_any({"*bin/python*", "*bin/torchrun", "*bin/accelerate", "*bin/deepspeed"}, program);
  if (!is_python || program.starts_with("/usr/") || program.starts_with("/bin/")) {
    return std::nullopt;
  }
  const Value folder = parent_of(parent_of(program));
  return Activation{Activation::Kind::folder, folder, files.find_folder(folder, state.folder), location};
}

}  // namespace gpuready::jobs
