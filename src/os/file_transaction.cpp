#include "os/file_transaction.h"

#include "os/file_writing.h"
#include "os/terminal.h"
#include "os/this_process.h"
#include "util/ranges.h"

namespace gpuready::os {
namespace {

std::string backup_of(const std::string& path) {
  return path + ".before-" + program_name();
}

std::string resolved_file(const std::string& path) {
  return real_path(path).value_or(path);
}

}  // namespace

Result<std::optional<std::string>> read_if_present(const std::string& path) {
  if (is_absent(path)) {
    return std::nullopt;
  }
  auto content = read_bytes(path);
  if (!content) {
    return fail("{path}: {reason}", path, content.error().message);
  }
  return std::move(*content);
}

Result<void> FileTransaction::save_original(const std::string& path) {
  const std::string file = resolved_file(path);
  if (m_changes.contains(file)) {
    return {};
  }
  const std::optional<std::string> original = TRY(read_if_present(file));
  if (original) {
    TRY(write_file_like(backup_of(file), *original, file));
  }
  m_changes[file] = {original, original};
  return {};
}

void FileTransaction::record_written(const std::string& path) {
  if (Change* change = find_mapped(m_changes, resolved_file(path))) {
    change->written = read_if_present(path).value_or(std::nullopt);
  }
}

Result<void> FileTransaction::write(const std::string& path, const std::optional<std::string>& expected,
                                    const std::string& content) {
  const std::optional<std::string> present = TRY(read_if_present(path));
  if (present != expected) {
    return fail(
        "{path} was changed by another program meanwhile, so it was left alone; run this command again",
        path);
  }
  if (present == content) {
    return {};
  }
  TRY(save_original(path));
  auto written = write_file(path, content);
  record_written(path);
  return written;
}

void FileTransaction::keep_changes() {
  for (const auto& entry : std::exchange(m_changes, {})) {
    remove_tree(backup_of(entry.first));
  }
}

FileTransaction::~FileTransaction() {
  for (const auto& [file, change] : m_changes) {
    const std::optional<std::string> present = read_if_present(file).value_or(change.written);
    if (present == change.original || change.written == change.original) {
      remove_tree(backup_of(file));
    } else if (present != change.written) {
      print_to_stderr(tr("{path} was edited meanwhile. It keeps that edit, and {program}'s changes too.",
                         file, program_name()));
      remove_tree(backup_of(file));
    } else if (!change.original) {
      remove_tree(file);
    } else if (const auto moved = move_into_place(backup_of(file), file); !moved) {
      print_to_stderr(moved.error().message);
    }
  }
}

void FileTransaction::recover(const std::string& path) {
  const std::string file = resolved_file(path);
  const auto original = read_bytes(backup_of(file));
  if (original && file_size(file) == 0 && !move_into_place(backup_of(file), file)) {
    return;
  }
  remove_tree(backup_of(file));
  remove_unfinished_writes(file);
  remove_unfinished_writes(backup_of(file));
}

}  // namespace gpuready::os
