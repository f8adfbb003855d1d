#pragma once

#include "probe/calls/name_resolver.h"
#include "probe/imports/interpreter.h"

namespace gpuready::probe {

// What the first pass keeps of a file.
struct ScannedFile {
  SiteFile file;
  std::string imported;  // as NameResolver::add_module takes it
  // The keywords that are passed to each function, by its absolute name.
  std::map<std::string, Strings> uses;
  std::optional<std::string> problem;
};

// Finds calls that pass another package a keyword which it rejects, also in functions that no import runs.
class CallScan {
public:
  // Reads the user's files, and those of the packages that depend on torch.
  CallScan(const snapshot::Environment& environment, const SiteContents& site,
           std::vector<SiteFile> user_files, const catalog::PythonApiKnowledge& knowledge);

  // Also reads the files that `interpreter` has run. Fills suspect_calls and source_count.
  void finish(snapshot::Environment& environment, imports::Interpreter& interpreter);

private:
  void read(const std::vector<SiteFile>& sources);

  const catalog::PythonApiKnowledge& m_knowledge;
  NameResolver m_resolver;
  std::set<std::string, std::less<>> m_top_modules;
  std::set<std::string> m_paths;
  std::vector<ScannedFile> m_files;
};

}  // namespace gpuready::probe
