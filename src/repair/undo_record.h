// The repairs that an environment can undo, in its folder .gpuready-undo. Each is a series of steps.
#pragma once

#include "repair/change.h"
#include "repair/undo_step.h"

namespace gpuready::repair {

// A stored format: add members, never rename them.
struct PastRepair {
  int schema = k_undo_schema;
  std::string time;
  std::vector<Change> changes;
  GPUREADY_FIELDS(schema, time, changes)
};

class UndoRecord {
public:
  explicit UndoRecord(std::string prefix);

  // Call it before any change. Fails if another run holds the lock, or if the record is another user's: that
  // could name any file.
  Result<void> lock();
  // An installer that outlives a killed run must keep the next run out.
  void share_lock_with_children(bool is_shared) const { os::set_inherited(m_lock.number(), is_shared); }

  // The repair in progress, or one that was killed.
  bool has_unfinished() const;
  std::size_t step_count() const;
  Result<UndoStep> add_step() const;
  // Adds a step that saves a file outside the environment.
  Result<void> save_file(const std::string& path) const { return TRY(add_step()).save_file(path); }
  // Undoes all its steps but the first `count`. With none left, it leaves no trace.
  Result<void> roll_back(std::size_t count = 0) const;
  // Makes it the last repair, and forgets the oldest ones if there are too many.
  Result<void> finish(const Changes& changes) const;

  Result<std::optional<PastRepair>> last_repair() const;
  bool is_after_last_repair(const std::string& path) const;
  // Returns the copies that it made of files that were edited after the repair.
  Result<Strings> undo_last_repair() const;

  const std::string& folder() const { return m_folder; }
  std::int64_t size() const;

private:
  std::string unfinished() const;
  std::vector<UndoStep> steps_in(const std::string& repair) const;

  std::string m_prefix;
  std::string m_folder;
  os::Descriptor m_lock;
};

}  // namespace gpuready::repair
