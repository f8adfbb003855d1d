#pragma once

#include "plan/stack.h"
#include "project/project.h"

namespace gpuready::install {

// What the entries are for. The first two are for a temporary project, which is only resolved: uv must not
// run an extension's setup.py or clone its repository.
enum class Purpose {
  exploring,  // nothing is pinned, and the stack's torch version is only an upper bound
  resolving,  // the stack is pinned
  installing
};

// What uv needs besides the stack itself. The search for a stack fills this in.
struct ResolverHints {
  std::string torch_index;  // the URL of the folder that has cu128 and the other builds
  // PyTorch's index also has torch's dependencies, so it can replace a default index that is down.
  bool is_default_index_down = false;
  // From package to the modules that its build imports without declaring them.
  std::map<std::string, Strings> build_imports;
  // Source packages that need torch even to list their dependencies. A temporary project assumes that they
  // need only torch. The value is a placeholder version if the package is not from an index.
  std::map<std::string, std::string> assumed_metadata;
  // From package to the URL of the file that the project's hashes allow.
  std::map<std::string, std::string> chosen_files;
  // Requirements of the target's torch wheel that torch's wheels for other platforms do not list.
  Strings torch_dependencies;
};

struct StackEntries {
  formats::Json tables;  // for pyproject.toml
  Strings wanted;        // requested packages that uv knows by another name
};

// The marker that is true only for the target's platform and Python version.
std::string target_marker(const plan::Stack& stack);

// The pins, sources and builds that make uv install this stack. They get the target's marker, unless the
// project is for the target only.
StackEntries stack_entries(const plan::Stack& stack, const plan::PlanProblem& problem,
                           const project::Project& project, const ResolverHints& hints, Purpose purpose,
                           bool is_target_only);

}  // namespace gpuready::install
