#pragma once

#include "plan/stack.h"
#include "project/project.h"

namespace gpuready::install {

// Drafts are only resolved. They run no extension's setup.py and fetch none of the repositories in the data.
enum class Purpose {
  exploring,  // a draft with nothing pinned, and torch only kept from being newer than the stack's
  resolving,  // a draft of the stack
  installing
};

// What the search for a stack has found to be needed, beyond the stack itself.
struct ResolverAids {
  std::string torch_index;  // the folder that holds cu128 and the others
  // PyTorch's index also carries torch's dependencies, so it can stand in for a default that is down.
  bool is_default_index_down = false;
  // As in the project's settings.
  std::map<std::string, Strings> build_imports;
  // Source packages that need torch even to list their dependencies. A draft does not download it, and takes
  // them to have none. The value is a made-up version for one that is not from an index.
  std::map<std::string, std::string> unasked;
  // For packages of which only one file has a hash that the project allows.
  std::map<std::string, std::string> chosen_files;
  // What the target's wheel of torch requires, where its other wheels do not say so.
  Strings torch_dependencies;
};

struct StackEntries {
  formats::Json tables;  // for pyproject.toml
  Strings wanted;        // requested packages that uv knows by another name
};

// Where the project is also for other platforms or Pythons, the marker that singles out the target.
std::string target_marker(const plan::Stack& stack);

// The pins, sources and builds that make uv install this stack. With `is_for_target_alone` they need no
// marker.
StackEntries stack_entries(const plan::Stack& stack, const plan::PlanProblem& problem,
                           const project::Project& project, const ResolverAids& aids, Purpose purpose,
                           bool is_for_target_alone);

}  // namespace gpuready::install
