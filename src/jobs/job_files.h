#pragma once

// The files that a job would see: those that its script has written, and then those on this machine.

#include "jobs/evaluator/shell.h"
#include "jobs/jobs.h"

namespace gpuready::jobs {

// UTF-8 with LF, in which no byte is taken for a mark.
Value clean_text(std::string bytes);

class JobFiles {
public:
  // It is unknown where the job will be submitted. So a relative path is tried in the current folder, then
  // in the script's folder, and then in the folders above that.
  JobFiles(const FileSystem& system, const std::optional<std::string>& script);

  std::optional<ScriptFile> open(const Value& path, const Value& folder) const;
  std::optional<ScriptFile> open_written(const Value& path, const Value& folder) const;
  // If the path starts with something unknown, as $ROOT/ds.json does, or its folder is not on this machine,
  // this tries ever shorter ends of it.
  std::optional<ScriptFile> guess(const Value& path, const Value& folder) const;
  std::optional<std::string> find_folder(const Value& path, const Value& folder) const;
  // For a file that is missing: the name of one that is nearly the same, in the same folder.
  std::optional<std::string> find_similar(const Value& path, const Value& folder) const;
  void write(const Value& path, const Value& folder, Input content);

private:
  Strings candidates(const Value& path, const Value& folder) const;

  const FileSystem& m_system;
  Strings m_bases;
  std::map<Value, Input> m_written;
};

}  // namespace gpuready::jobs
