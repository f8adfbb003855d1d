#pragma once

#include <optional>
#include <string>

#include "plan/plan.h"
#include "setup/index_settings.h"
#include "setup/requirement_files.h"
#include "system/file_writing.h"

namespace gpuready {

enum class JobMode { online, from_data, into_bundle, from_bundle };

struct JobOptions {
  Strings requirements;
  Strings requirement_files;
  std::string folder = ".";
  std::optional<std::string> python;
  std::optional<std::string> torch_index;
  JobMode mode = JobMode::online;
  std::optional<std::string> bundle;
  bool upgrade = false;
  bool takes_volunteers = false;
};

// What `plan` and `setup` were asked, joined with what the folder and the machine already have.
struct Job {
  std::string folder;
  Project project;
  std::optional<std::string> pyproject_on_disk;
  std::vector<Requirement> additions;
  PlanRequest request;
  IndexSettings indexes;
  std::string torch_index;
  JobMode mode = JobMode::online;
  std::optional<std::string> bundle;
  std::shared_ptr<TemporaryFolder> scratch;
  Strings requirement_files;
  RequirementFiles from_files;
  Toolchain toolchain;
  // The folder has an environment that someone else made. It is added to, and never replaced or emptied.
  bool foreign_environment = false;

  // A download is installed once, to fill uv's cache, in an environment that is then removed.
  std::string environment() const {
    return mode == JobMode::into_bundle ? *bundle + "/trial" : folder + "/.venv";
  }
  // Whether anything but torch and its companions is asked for.
  bool has_other_packages(const Catalog& catalog) const;
  // The first request in .python-version, or nothing.
  std::string pinned_python() const;
  // The stack's shell settings with the user's own, for environment().
  ShellSettings shell_for(const Stack& stack, const Catalog& catalog) const;
};

bool is_torch_or_companion(const std::string& name, const Catalog& catalog);

// `target` gives way to the one saved in the project when it is this machine and has no GPU.
// An error is a wrong call or an unreadable file, and names which.
Result<Job> prepare_job(const JobOptions& options, const Target& target, const Catalog& catalog);

}  // namespace gpuready
