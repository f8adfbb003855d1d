#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "catalog/stacks.h"
#include "formats/packaging/requirement.h"
#include "snapshot/target.h"

// The planner's two inputs: the request, which never changes, and the facts learnt from the indexes.
namespace gpuready::plan {

struct PythonOption {
  std::string series;  // "3.12"
  std::string version;
  std::optional<std::string> interpreter;  // nothing if it must be downloaded
  GPUREADY_FIELDS(series, version, interpreter)
};

// What leaves the planner no choice of Python: --python, the user's own .venv, or .python-version.
enum class PythonFixedBy { flag, environment, version_file };

GPUREADY_ENUM(ToolkitKind, unneeded, installed, python_packages, missing)

struct ToolkitChoice {
  ToolkitKind kind = ToolkitKind::unneeded;
  std::string version;
  std::string home;  // empty if --toolkit names a toolkit that is not on this machine
  GPUREADY_FIELDS(kind, version, home)
};

struct HostCompiler {
  // Both are empty for the system's default compiler.
  std::string cc;
  std::string cxx;
  int gcc_major = 0;  // 0 for another compiler family
};

// The machine that setup runs on, as far as builds and the project's shell depend on it.
struct BuildHost {
  std::vector<ToolkitChoice> toolkits;
  std::vector<HostCompiler> compilers;  // the preferred one first
  Strings modules;
  std::map<std::string, std::string> nccl_settings;
  int processors = 1;
  std::int64_t memory_bytes = 0;
};

// The index or file that the project itself names for torch.
struct ProjectTorchSource {
  std::string url;
  std::string tag;  // "cu128", "cpu"; empty for an index that is assumed to mirror PyPI
};

// The torch that the project has already.
struct CurrentTorch {
  Strings builds;  // "2.10.0+cu128", or "2.10.0" for PyPI's
  // The builds are from the project's own lock file, so they stay even if an extension must be compiled.
  bool is_locked = false;
};

struct PlanRequest {
  std::vector<formats::Requirement> requirements;
  // These limit versions, but install nothing.
  std::vector<formats::Requirement> constraints;
  snapshot::Target target;
  // The installed Pythons, the default one first.
  std::vector<PythonOption> pythons;
  std::optional<PythonOption> fixed_python;
  PythonFixedBy python_fixed_by = PythonFixedBy::flag;
  std::vector<formats::Specifier> requires_python;
  // From extras and groups that are not installed now. They are met if no more must be compiled for that.
  std::vector<formats::Requirement> optional_requirements;
  CurrentTorch current_torch;
  std::optional<ProjectTorchSource> project_torch;
  bool requires_pypi_torch = false;
  std::optional<std::string> preferred_cuda;
  // The packages whose source the project names, each with its URL or path if it has exactly one.
  std::map<std::string, std::string> own_sources;
  bool allows_volunteer_wheels = false;
  BuildHost host;
  const catalog::StackKnowledge* stacks = nullptr;
};

GPUREADY_ENUM(TorchSource, default_index, torch_index, own_source)

// Matches every stack that has all the properties that are set.
struct StackPattern {
  std::optional<std::string> python;
  std::optional<std::string> torch;
  std::optional<std::string> cuda;
  std::optional<TorchSource> source;
};

struct IndexFacts {
  // The resolved version of each package that affects the choice of a stack; empty if it is not known.
  std::map<std::string, std::string> versions;
  // The URL of each extension's wheel on the default index. A site's own index may have such wheels.
  std::map<std::string, std::string> default_wheels;
  // Packages that are not known extensions, and whose build imports torch.
  Strings built_with_torch;
  // The newest torch that the other packages allow.
  std::optional<std::string> newest_torch;
  // For a project with old pins: the last day on which a release is expected to work with them.
  std::optional<int> cutoff_day;
  // For each Python series, the packages that would have to be built from source.
  std::map<std::string, std::set<std::string>> without_wheels;
  std::vector<StackPattern> failed_stacks;
  std::set<std::string> unreachable_wheel_sources;
  std::set<std::pair<std::string, std::string>> failed_releases;  // an extension's name and version
  std::set<std::string> failed_extension_sources;                 // from extension_source_key()
  bool can_download_python = true;
};

}  // namespace gpuready::plan
