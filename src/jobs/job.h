#pragma once

// What following a script has shown. The rules read only this.

#include "jobs/activation.h"
#include "jobs/directives.h"
#include "jobs/settings_file.h"

namespace gpuready::jobs {

// A file that a launch names.
struct FileReference {
  Value path;
  // A file with nearly that name, if this one is missing.
  std::optional<std::string> similar;
  bool is_missing = false;
};

// A command line of srun, mpirun or a wrapper.
struct Step {
  Role role = Role::wrapper;
  std::string name;
  Location location;
  bool is_conditional = false;
  Options options;
  Placement placement;
};

// A Python program, started directly (Role::python) or by a launcher.
struct Launch {
  Role role = Role::python;
  std::string name;
  Location location;
  bool is_conditional = false;
  bool in_background = false;
  bool is_repeated = false;  // It is in a loop with an unknown number of rounds.
  Placement placement;
  Options options;  // the launcher's; the first word of their rest is the script
  Options arguments;
  State state;
  Activation activation;
  // Where a container was started without the option that gives it GPUs.
  std::optional<Location> container_without_gpus;
  // Whether a `wait` lies between the previous launch and this one.
  bool follows_wait = false;
  // The tags of all its words.
  Value word_tags;
  // Whether a broken line has cut off the rest of its arguments.
  bool is_cut_short = false;
  // Tags that hold for every finding, as when the script with this launch was only guessed.
  Value assumptions;
  std::optional<Value> host_list;  // the text of DeepSpeed's hostfile

  std::optional<ScriptFile> code;  // without its comments and docstrings
  std::optional<SettingsFile> accelerate_file;
  std::optional<SettingsFile> deepspeed_file;
  std::vector<FileReference> unread_files;

  Value script() const { return options.rest.empty() ? "" : options.rest.front(); }
  bool code_mentions(const Strings& signs) const;
};

// A step or launch in the background, for which nothing waits.
struct AbandonedWork {
  Location location;
  bool is_launcher = false;
  // If false, a plain script runs after it, which may take as long.
  bool is_last = true;
};

struct Job {
  Location location;  // of the script's first line
  std::string bytes;  // as they are on disk; empty for a script that another one generates
  Value text;
  Directives directives;
  Allocation allocation;
  ShellLog log;
  std::vector<Step> steps;
  std::vector<Launch> launches;
  // Programs that are not known, and so may use any node and GPU.
  bool has_other_programs = false;
  bool has_background_work = false;
  // Whether something that was not followed may start launchers on other nodes.
  bool has_remote_commands = false;
  std::optional<AbandonedWork> abandoned;
  bool loads_modules = false;
  // At the end of the script.
  State state;
  Activation activation;
};

}  // namespace gpuready::jobs
