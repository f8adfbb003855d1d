#pragma once

// Checks job scripts, framework configs and commands without running them.

#include <functional>
#include <map>

#include "catalog/catalog.h"
#include "report/report.h"
#include "snapshot/target.h"

namespace gpuready::jobs {

// The only way in which this folder reaches the world. Paths are absolute.
struct FileSystem {
  // Regular files only. The error is the reason alone.
  std::function<Result<std::string>(const std::string& path)> read;
  // Empty unless it is a folder.
  std::function<Strings(const std::string& path)> list;
  std::string current_folder;
};

enum class FileKind { other, script, json_config, yaml_config };
// By the file's name and its first bytes.
FileKind classify_file(std::string_view path, std::string_view start);

// As in "job.sh:5". A finding's own location has the whole path.
std::string short_place(const report::Location& location);

struct ScriptVariable {
  std::optional<std::string> value;  // nothing if the script unsets it
  report::Location location;

  bool operator==(const ScriptVariable&) const = default;
};

// What a script sets up for the programs that it starts, for the checks of the machine and the environment.
struct JobEnvironment {
  // The exported variables whose values are known. A search path lacks the parts that are not.
  std::map<std::string, ScriptVariable> variables;
  // The folder of the Python environment that it activates, or the name of a conda environment.
  std::optional<std::string> python_folder;
  std::optional<std::string> conda_name;
  // Set if the script chooses an environment. It says where, for the case that it is not found here.
  std::optional<report::Location> activation;
  Strings python_scripts;
  bool is_batch = false;
  bool loads_modules = false;
};

struct JobCheckOptions {
  FileSystem files;
  std::map<std::string, std::string> variables;  // of the shell that would submit the job
};

// Reading comes first, because the environment that a script chooses decides what is probed. Judging needs
// the GPUs that the probe found.
class JobCheck {
public:
  // `paths` are absolute. Fails if one cannot be read, or is past a limit.
  static Result<JobCheck> of_files(const Strings& paths, const JobCheckOptions& options,
                                   const catalog::Catalog& catalog);
  // For a command that is about to start here, with the variables of `options`.
  static Result<JobCheck> of_command(const Strings& command, const JobCheckOptions& options,
                                     const catalog::Catalog& catalog);

  // One for each script, and for each script that one of them submits.
  std::vector<JobEnvironment> environments() const;

  enum class GpuCount { unknown, known };
  report::Report judge(const snapshot::Target& target, GpuCount count) const;

private:
  struct Contents;
  std::shared_ptr<Contents> m_contents;
};

}  // namespace gpuready::jobs
