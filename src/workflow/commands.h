#pragma once

// The work of each command, apart from its flags and its output. Each has a file of its own. An error means
// a wrong call or unreadable input; a fault of the machine is a finding in the report.

#include "emit/apptainer.h"
#include "emit/batch_script.h"
#include "emit/host_script.h"
#include "emit/terraform.h"
#include "fit/request.h"
#include "workflow/machine.h"

namespace gpuready::workflow {

struct CheckOptions {
  MachineOptions machine;
  // A saved snapshot or an Apptainer image, to judge in place of this machine's environment.
  std::optional<std::string> snapshot_file;
  std::optional<std::string> image;
  bool verbose = false;
  bool imports = false;  // whether the packages are really imported
  std::optional<std::int64_t> import_timeout_seconds;
};
Result<report::Report> run_check(CheckOptions options, const catalog::Catalog& catalog);

struct FixOptions {
  MachineOptions machine;
  bool is_dry_run = false;
  bool undoes = false;
  std::optional<std::int64_t> import_timeout_seconds;
  std::optional<std::string> torch_index;
  std::vector<report::CauseId> ignored;  // these are not repaired
  // Shows the changes, and returns whether to make them. Empty if nobody can be asked.
  std::function<bool(const report::Report& preview)> confirm;
};
Result<report::Report> run_fix(const FixOptions& options, const catalog::Catalog& catalog);

struct SnapshotOptions {
  MachineOptions machine;
  bool redact = false;
};
// Returns the snapshot as JSON, without passwords and tokens.
Result<std::string> run_snapshot(const SnapshotOptions& options, const catalog::Catalog& catalog);

// Each path is a snapshot or a folder of snapshots.
Result<report::Report> run_diff(const Strings& paths, const catalog::Catalog& catalog);

struct ExplainOptions {
  Strings logs;  // files, folders, or "-"; standard input if there are none
  std::optional<std::string> encoding;
  bool checks_machine = false;
  MachineOptions machine;
};
Result<report::Report> run_explain(const ExplainOptions& options, const catalog::Catalog& catalog);

struct EnvOptions {
  setup::ProjectSearch search;
  std::optional<std::string> shell;  // the parent process by default
  // Changes to save first.
  bool reset = false;
  Strings set;  // NAME=VALUE
  Strings unset;
  Strings modules;
};
// Returns the shell code that activates the project.
Result<std::string> run_env(const EnvOptions& options);

// `name` is a cause's id or a word of the glossary. Without it, the report lists them all.
Result<report::Report> run_causes(const std::optional<std::string>& name, const catalog::Catalog& catalog);
Error unknown_cause_error(const std::string& id, const catalog::Catalog& catalog);

Result<report::Report> run_fit(fit::FitOptions options, const catalog::Catalog& catalog);

// Each adds the facts about the project and this machine to the request. `site` is a name or a TOML file.
Result<emit::GeneratedFile> run_emit(emit::BatchScriptRequest request, const std::string& site,
                                     const setup::ProjectSearch& search, const catalog::Catalog& catalog);
Result<emit::GeneratedFile> run_emit(emit::ImageRequest request, const setup::ProjectSearch& search,
                                     const catalog::Catalog& catalog);
Result<emit::GeneratedFile> run_emit(emit::HostScriptRequest request, const setup::ProjectSearch& search,
                                     const catalog::Catalog& catalog);
Result<emit::GeneratedFile> run_emit(const emit::TerraformRequest& request, const std::string& site,
                                     const catalog::Catalog& catalog);

}  // namespace gpuready::workflow
