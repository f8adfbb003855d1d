#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "catalog/stacks.h"
#include "formats/packaging/requirement.h"
#include "snapshot/target.h"

// The planner's two inputs: what is asked, which never changes, and what has been learnt from the indexes.
namespace gpuready::plan {

struct PythonOption {
  std::string series;  // "3.12"
  std::string version;
  std::optional<std::string> interpreter;  // without one, it must be downloaded
  GPUREADY_FIELDS(series, version, interpreter)
};

GPUREADY_ENUM(ToolkitKind, unneeded, installed, python_packages, missing)

struct ToolkitChoice {
  ToolkitKind kind = ToolkitKind::unneeded;
  std::string version;
  std::string home;  // empty for one that only the target is said to have
  GPUREADY_FIELDS(kind, version, home)
};

struct HostCompiler {
  // Both are empty for the compiler that is used when none is named.
  std::string cc;
  std::string cxx;
  int gcc_major = 0;  // 0 for another family
};

// The machine that setup runs on, as far as builds and the project's shell depend on it.
struct BuildHost {
  std::vector<ToolkitChoice> toolkits;
  std::vector<HostCompiler> compilers;  // the preferred one first
  Strings modules;
  std::map<std::string, std::string> nccl_settings;
  int processors = 1;
  std::int64_t memory = 0;
};

// The index or file that the project itself names for torch.
struct OwnTorchSource {
  std::string url;
  std::string tag;  // "cu128", "cpu"; empty for one that is taken to mirror PyPI
};

// The builds that the project has already, such as "2.10.0+cu128", or "2.10.0" for PyPI's.
struct KeptTorch {
  Strings builds;
  // They are the project's own choice, from its lock file, and stay even if something must then be compiled.
  bool is_locked = false;
};

struct PlanRequest {
  std::vector<formats::Requirement> requirements;
  // These limit versions, but ask for nothing.
  std::vector<formats::Requirement> constraints;
  snapshot::Target target;
  // The installed Pythons, the default one first.
  std::vector<PythonOption> pythons;
  // Set when there is no choice of Python, with the reason.
  std::optional<PythonOption> fixed_python;
  std::string fixed_python_reason;
  std::vector<formats::Specifier> requires_python;
  // Of extras and groups that are not installed now. They are met where that costs no compiling.
  std::vector<formats::Requirement> optional_requirements;
  KeptTorch kept_torch;
  std::optional<OwnTorchSource> own_torch;
  bool needs_default_torch = false;
  std::optional<std::string> preferred_cuda;
  // Packages whose source the project names, each with its URL if that is a wheel's.
  std::map<std::string, std::string> own_sources;
  bool takes_volunteers = false;
  BuildHost host;
  std::shared_ptr<const catalog::StackKnowledge> stacks;
};

GPUREADY_ENUM(TorchSource, default_index, torch_index, own_source)

// Stands for every stack that has all the properties that are set.
struct StackPattern {
  std::optional<std::string> python;
  std::optional<std::string> torch;
  std::optional<std::string> cuda;
  std::optional<TorchSource> source;
};

struct IndexFacts {
  // The versions that were resolved, of the packages that the choice of a stack depends on.
  std::map<std::string, std::string> versions;
  // The files of extensions that the default index itself has as wheels, as a site's own may.
  std::map<std::string, std::string> default_wheels;
  // Packages that the data does not know, and whose build imports torch.
  Strings built_with_torch;
  std::optional<std::string> newest_torch;
  // When the project's pins are old: the last day on which a release is expected to work with them.
  std::optional<int> cutoff_day;
  // For each Python, the packages that would have to be built from source.
  std::map<std::string, std::set<std::string>> without_wheels;
  std::vector<StackPattern> failed_stacks;
  std::set<std::string> unreachable_sources;
  std::set<std::pair<std::string, std::string>> failed_releases;
  std::set<std::string> failed_supplies;  // see supply_key
  bool can_download_python = true;
};

}  // namespace gpuready::plan
