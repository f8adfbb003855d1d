// One reversible step of a repair, kept in a folder of its own. docs/internals/repair.md gives the format.
//
// The process may be killed between any two system calls, and the disk may be full. So old files are never
// deleted or rewritten, only renamed into the step's folder, and whatever undo() must know is on the disk
// before the change that it describes. undo() may be repeated, and writes nothing but project files.
#pragma once

#include <functional>
#include <set>

#include "install/step.h"

namespace gpuready::repair {

constexpr int k_undo_schema = 1;

class UndoStep {
public:
  UndoStep(std::string prefix, std::string folder)
      : m_prefix(std::move(prefix)), m_folder(std::move(folder)) {}

  // A step is used in one of these three ways.
  // 1. Fill new_files() like a prefix. swap() then takes `old_paths` out of the environment, and moves it in.
  std::string new_files() const { return m_folder + "/new"; }
  Result<void> swap(const std::set<std::string>& old_paths) const;
  // 2. Records whatever `change` does in the environment. It must replace files, and not rewrite them.
  install::StepResult record(const std::function<install::StepResult()>& change) const;
  // 3. Saves a file outside the environment, or notes that it is absent. The caller then changes it.
  Result<void> save_file(const std::string& path) const;

  // Call it when the repair is complete. keep_later_edits() compares with this state.
  Result<void> remember_result() const;
  // Copies the files that were changed after the repair, and that undo() would lose. Returns the copy of a
  // saved file, or the folder with those of the environment's files.
  Result<std::optional<std::string>> keep_later_edits() const;

  Result<void> undo() const;

private:
  struct Journal;
  Result<std::optional<Journal>> read_journal() const;
  Result<void> write_journal(const Journal& journal) const;
  Result<void> make_room(const std::string& path, Journal& journal) const;
  Result<void> mirror(const std::string& path) const;
  void find_additions(const std::string& path, Journal& journal) const;
  void drop_unchanged(const std::string& path) const;
  Result<std::optional<std::string>> keep_edited_additions(Journal journal) const;
  void add_generated_files(Journal& journal) const;
  Result<void> remove_additions(const Journal& journal) const;
  Result<void> restore_file(const std::string& path) const;
  // Paths in a journal are relative to the prefix.
  std::string in_environment(const std::string& path) const;
  std::string in_step(std::string_view part, const std::string& path = "") const;

  std::string m_prefix;
  std::string m_folder;
};

// Fails if a later release of gpuready wrote `file`.
Result<void> require_known_schema(int schema, const std::string& file);

}  // namespace gpuready::repair
