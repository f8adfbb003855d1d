#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "catalog/catalog.h"

// From data/stacks/, which explains each field.
namespace gpuready::catalog {

struct WheelSource {
  int order = 0;
  std::string title;
  std::string url;  // empty for the default index, which uv queries
  std::string page;
  std::string file;
  std::map<std::string, std::string> repository;
  bool volunteer = false;
  GPUREADY_FIELDS(order, title, url, page, file, repository, volunteer)
};

struct WheelRow {
  Strings versions;
  Strings torch;
  Strings python;
  Strings cuda;
  Strings platforms;
  std::vector<int> sass;
  std::string glibc;
  std::string file_cuda;
  GPUREADY_FIELDS(versions, torch, python, cuda, platforms, sass, glibc, file_cuda)
};

struct GitSource {
  std::string url;
  std::string revision;
  GPUREADY_FIELDS(url, revision)
};

struct BuildRecipe {
  std::optional<GitSource> git;
  Strings limits;
  Strings tools;
  std::map<std::string, std::string> variables;
  std::string arch_variable;
  std::vector<int> arch_choices;
  bool fixed_archs = false;
  Strings headers;
  int cost = 10;
  int job_gib = 4;
  int disk_gib = 10;
  GPUREADY_FIELDS(git, limits, tools, variables, arch_variable, arch_choices, fixed_archs, headers, cost,
                  job_gib, disk_gib)
};

struct Checkout {
  std::string folder;
  std::string installs_as;
  GitSource git;
  GPUREADY_FIELDS(folder, installs_as, git)
};

struct ExtensionRelease {
  std::string version;
  Strings depends;  // beyond the extension's own
  Strings limits;
  Strings build_limits;
  std::string caveat;
  GPUREADY_FIELDS(version, depends, limits, build_limits, caveat)
};

struct Extension {
  Strings depends;
  Strings extras;
  std::vector<ExtensionRelease> releases;
  Strings limits;
  Strings siblings;
  std::vector<int> capabilities;
  std::string instead;
  bool unlisted = false;
  std::optional<BuildRecipe> build;
  std::optional<Checkout> checkout;
  GPUREADY_FIELDS(depends, extras, releases, limits, siblings, capabilities, instead, unlisted, build,
                  checkout)

  // For a version that the data does not have, only `version` is set.
  ExtensionRelease release(const std::string& version) const;
};

struct PackageRule {
  std::string when;
  Strings brings;
  Strings adds;
  Strings limits;
  std::string because;
  std::string prefers_python;
  Strings excludes;
  int supported_from = 0;
  bool needs_default_cuda = false;
  GPUREADY_FIELDS(when, brings, adds, limits, because, prefers_python, excludes, supported_from,
                  needs_default_cuda)
};

struct PythonToolkit {
  std::string from_cuda;
  std::string requirement;
  std::string folder;
  GPUREADY_FIELDS(from_cuda, requirement, folder)
};

struct DateKnowledge {
  std::map<std::string, int> supported_days;
  Strings pinned_by_torch;
  Strings brought_by_torch;
  std::string torch_wheels_agree_from;
  Strings always_newest;
  int outdated_days = 0;
  std::map<std::string, std::string> python;
  GPUREADY_FIELDS(supported_days, pinned_by_torch, brought_by_torch, torch_wheels_agree_from, always_newest,
                  outdated_days, python)

  // Whether torch's own requirements decide this package's version.
  bool comes_with_torch(const std::string& name) const;
};

struct CondaKnowledge {
  std::map<std::string, std::string> renamed;
  Strings cuda_packages;
  Strings not_python;
  GPUREADY_FIELDS(renamed, cuda_packages, not_python)
};

struct StackKnowledge {
  // Also validates every requirement and source that the data names.
  static Result<StackKnowledge> load(const Catalog& catalog);

  std::map<std::string, Extension> extension;
  std::map<std::string, PackageRule> package_rule;
  std::map<std::string, WheelSource> wheel_source;
  std::map<std::string, std::map<std::string, std::vector<WheelRow>>> wheels;
  PythonToolkit python_toolkit;
  Strings no_gpu_messages;
  Strings outside_messages;
  Strings build_modules;
  std::map<std::string, Strings> imports;
  std::map<std::string, Strings> main_names;
  std::map<std::string, std::string> misnamed;
  std::map<std::string, std::string> build_tools;
  DateKnowledge dates;
  CondaKnowledge conda;
  GPUREADY_FIELDS(extension, package_rule, wheel_source, wheels, python_toolkit, no_gpu_messages,
                  outside_messages, build_modules, imports, main_names, misnamed, build_tools, dates, conda)
};

}  // namespace gpuready::catalog
