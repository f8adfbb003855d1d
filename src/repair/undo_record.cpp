#include "repair/undo_record.h"

#include "formats/json.h"
#include "os/file_tree.h"
#include "os/file_writing.h"
#include "os/files.h"
#include "os/ownership.h"
#include "probe/environment_probes.h"
#include "util/dates.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

// The last repair is kept whatever its size.
constexpr std::size_t k_most_repairs = 3;
constexpr std::int64_t k_most_record_bytes = std::int64_t{2} << 30;

// Repairs and steps are folders that are named by rising numbers.
Strings numbered_folders(const std::string& parent) {
  std::map<std::int64_t, std::string> folders;
  for (const std::string& name : os::names_in(parent)) {
    if (const auto number = parse_integer(name)) {
      folders[*number] = join_path(parent, name);
    }
  }
  return mapped(folders, [](const auto& entry) { return entry.second; });
}

std::string next_numbered_folder(const std::string& parent) {
  const Strings folders = numbered_folders(parent);
  return fmt::format("{}/{}", parent, folders.empty() ? 1 : *parse_integer(file_name(folders.back())) + 1);
}

}  // namespace

UndoRecord::UndoRecord(std::string prefix) : m_prefix(std::move(prefix)), m_folder(parent_of(unfinished())) {}

std::string UndoRecord::unfinished() const {
  return join_path(m_prefix, probe::k_unfinished_repair);
}

Result<void> UndoRecord::lock() {
  Strings folders = numbered_folders(m_folder);
  append(folders, {m_folder, unfinished()});
  for (const std::string& folder : folders) {
    if (const auto owner = os::untrusted_owner(folder)) {
      return fail("{path} belongs to {user}, so only that user can repair this environment or undo a repair",
                  folder, *owner);
    }
  }
  m_lock = TRY(os::lock_folder(m_prefix));
  // A kill may have left it.
  os::remove_folder_if_empty(m_folder);
  return {};
}

std::vector<UndoStep> UndoRecord::steps_in(const std::string& repair) const {
  return mapped(numbered_folders(repair),
                [&](const std::string& folder) { return UndoStep(m_prefix, folder); });
}

bool UndoRecord::has_unfinished() const {
  return os::exists(unfinished());
}

std::size_t UndoRecord::step_count() const {
  return numbered_folders(unfinished()).size();
}

Result<UndoStep> UndoRecord::add_step() const {
  const std::string folder = next_numbered_folder(unfinished());
  TRY(os::make_folders(folder));
  return UndoStep(m_prefix, folder);
}

Result<void> UndoRecord::roll_back(std::size_t count) const {
  for (std::vector<UndoStep> steps = steps_in(unfinished()); steps.size() > count; steps.pop_back()) {
    TRY(steps.back().undo());
  }
  if (count == 0) {
    os::remove_tree(unfinished());
    os::remove_tree(m_folder + "/forgotten");
    os::remove_folder_if_empty(m_folder);
  }
  return {};
}

Result<void> UndoRecord::finish(const Changes& changes) const {
  TRY(try_each(steps_in(unfinished()), [](const UndoStep& step) { return step.remember_result(); }));
  const PastRepair repair{.time = clock_text(time(nullptr), "%Y-%m-%dT%H:%M:%SZ", TimeZone::utc),
                          .changes = mapped(changes, [](const auto& entry) { return entry.second; })};
  TRY(os::write_file(unfinished() + "/repair.json", formats::json_text(formats::encode(repair))));
  TRY(os::rename_path(unfinished(), next_numbered_folder(m_folder)));

  // Half of a repair must never look like a whole one, so it is renamed before it is removed.
  const std::string forgotten = m_folder + "/forgotten";
  os::remove_tree(forgotten);
  for (Strings repairs = numbered_folders(m_folder);
       repairs.size() > k_most_repairs || (repairs.size() > 1 && size() > k_most_record_bytes);
       repairs.erase(repairs.begin())) {
    std::ignore = os::rename_path(repairs.front(), forgotten);
    os::remove_tree(forgotten);
  }
  return {};
}

Result<std::optional<PastRepair>> UndoRecord::last_repair() const {
  const Strings repairs = numbered_folders(m_folder);
  if (repairs.empty()) {
    return std::nullopt;
  }
  const std::string path = repairs.back() + "/repair.json";
  const auto repair = os::read_text(path).and_then(formats::parse_json_as<PastRepair>);
  if (!repair) {
    return fail("{path}: {reason}", path, repair.error().message);
  }
  TRY(require_known_schema(repair->schema, path));
  return *repair;
}

bool UndoRecord::is_after_last_repair(const std::string& path) const {
  return os::is_newer(path, numbered_folders(m_folder).back() + "/repair.json");
}

Result<Strings> UndoRecord::undo_last_repair() const {
  const std::string repair = numbered_folders(m_folder).back();
  Strings copies;
  for (const UndoStep& step : steps_in(repair)) {
    if (const auto copy = TRY(step.keep_later_edits())) {
      add_once(copies, *copy);
    }
  }
  TRY(os::rename_path(repair, unfinished()));
  TRY(roll_back());
  return copies;
}

std::int64_t UndoRecord::size() const {
  return os::tree_size(m_folder);
}

}  // namespace gpuready::repair
