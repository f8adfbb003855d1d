#include "repair/undo_step.h"

#include "formats/json.h"
#include "formats/packaging/url_login.h"
#include "os/file_transaction.h"
#include "os/file_tree.h"
#include "os/file_writing.h"
#include "os/files.h"
#include "repair/package_files.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::repair {

struct UndoStep::Journal {
  int schema = k_undo_schema;
  // Percent-encoded, because a file's name need not be UTF-8.
  Strings added_files;
  Strings added_folders;  // parents first
  std::optional<std::string> saved_file;
  GPUREADY_FIELDS(schema, added_files, added_folders, saved_file)
};

namespace {

// Our records, and what a conda installation keeps beside its base environment.
bool is_outside_environment(const std::string& path) {
  return has(Strings{".gpuready-undo", "pkgs", "envs", "conda-bld"}, path);
}

std::string below(const std::string& folder, const std::string& name) {
  return folder.empty() ? name : join_path(folder, name);
}

std::string stored_path(const std::string& path) {
  return is_utf8(path) && !contains(path, "%") ? path : formats::percent_encoded(path);
}

}  // namespace

Result<void> require_known_schema(int schema, const std::string& file) {
  if (schema > k_undo_schema) {
    return fail("{path} has format {format}, which a later release of gpuready wrote; use that release", file,
                schema);
  }
  return {};
}

std::string UndoStep::in_environment(const std::string& path) const {
  return normal_path(join_path(m_prefix, path));
}

std::string UndoStep::in_step(std::string_view part, const std::string& path) const {
  return normal_path(fmt::format("{}/{}/{}", m_folder, part, path));
}

Result<std::optional<UndoStep::Journal>> UndoStep::read_journal() const {
  const std::string path = in_step("step.json");
  const auto text = TRY(os::read_if_present(path));
  if (!text) {
    return std::nullopt;
  }
  const auto journal = formats::parse_json_as<Journal>(*text);
  if (!journal) {
    return fail("{path}: {reason}", path, journal.error().message);
  }
  TRY(require_known_schema(journal->schema, path));
  const auto leads_outside = [&](const std::string& stored) {
    return !is_under(in_environment(formats::percent_decoded(stored)), m_prefix);
  };
  if (any(journal->added_files, leads_outside) || any(journal->added_folders, leads_outside)) {
    return fail("{path} names a file outside the environment", path);
  }
  return *journal;
}

Result<void> UndoStep::write_journal(const Journal& journal) const {
  return os::write_file(in_step("step.json"), formats::json_text(formats::encode(journal)));
}

// Moves aside whatever is in the way of the new `path`, and lists what will be added.
Result<void> UndoStep::make_room(const std::string& path, Journal& journal) const {
  const std::string place = in_environment(path);
  const bool is_folder = os::is_real_folder(in_step("new", path));
  const bool merges = is_folder && os::is_folder(place);
  if (!merges && !os::is_absent(place)) {
    Strings in_the_way = bytecode_of(place);
    in_the_way.push_back(place);
    for (const std::string& old : in_the_way) {
      TRY(os::move_tree(old, in_step("old", std::string(relative_to(old, m_prefix)))));
    }
  }
  if (!merges) {
    (is_folder ? journal.added_folders : journal.added_files).push_back(stored_path(path));
  }
  for (const std::string& name : is_folder ? os::names_in(in_step("new", path)) : Strings()) {
    TRY(make_room(below(path, name), journal));
  }
  return {};
}

Result<void> UndoStep::swap(const std::set<std::string>& old_paths) const {
  TRY(os::make_folders(new_files()));
  TRY(os::remove_file(new_files() + "/.lock"));  // uv's
  for (const std::string& path : old_paths) {
    if (is_under(path, m_prefix) && !os::is_absent(path)) {
      TRY(os::move_tree(path, in_step("old", std::string(relative_to(path, m_prefix)))));
    }
  }
  Journal journal;
  TRY(make_room("", journal));
  TRY(write_journal(journal));
  return os::move_tree(new_files(), m_prefix);
}

Result<void> UndoStep::mirror(const std::string& path) const {
  const std::string source = in_environment(path);
  const std::string copy = in_step("partial", path);
  if (!path.empty() && !os::is_real_folder(source)) {
    // conda appends to its history.
    return path == "conda-meta/history" ? os::copy_exactly(source, copy) : os::link_or_copy(source, copy);
  }
  TRY(os::make_folder_like(copy, source));
  const auto entries = os::list_folder(source);
  if (!entries) {
    return fail("cannot read {path}: {reason}", source, entries.error().message);
  }
  for (const os::FolderEntry& entry : *entries) {
    if (!is_outside_environment(below(path, entry.name))) {
      TRY(mirror(below(path, entry.name)));
    }
  }
  return {};
}

void UndoStep::find_additions(const std::string& path, Journal& journal) const {
  for (const std::string& name : os::names_in(in_environment(path))) {
    const std::string entry = below(path, name);
    if (is_outside_environment(entry)) {
      continue;
    }
    if (os::is_real_folder(in_environment(entry))) {
      if (!os::is_real_folder(in_step("mirror", entry))) {
        journal.added_folders.push_back(stored_path(entry));
      }
      find_additions(entry, journal);
    } else if (!os::are_identical(in_environment(entry), in_step("mirror", entry))) {
      journal.added_files.push_back(stored_path(entry));
    }
  }
}

void UndoStep::drop_unchanged(const std::string& path) const {
  const std::string folder = in_step("old", path);
  if (!os::is_real_folder(in_environment(path)) && !path.empty()) {
    return;
  }
  bool has_old_source = false;
  for (const std::string& name : os::names_in(folder)) {
    const std::string entry = below(path, name);
    if (os::is_real_folder(in_step("old", entry))) {
      if (name != "__pycache__") {
        drop_unchanged(entry);
      }
    } else if (os::are_identical(in_environment(entry), in_step("old", entry))) {
      std::ignore = os::remove_file(in_step("old", entry));
    } else {
      has_old_source |= name.ends_with(".py");
    }
  }
  // undo() removes the bytecode of a replaced source, so the old bytecode must stay here.
  if (!has_old_source && os::is_real_folder(folder + "/__pycache__")) {
    drop_unchanged(below(path, "__pycache__"));
  }
  os::remove_folder_if_empty(folder);
}

install::StepResult UndoStep::record(const std::function<install::StepResult()>& change) const {
  TRY(mirror(""));
  TRY(os::rename_path(in_step("partial"), in_step("mirror")));
  TRY(change());
  Journal journal;
  find_additions("", journal);
  TRY(write_journal(journal));
  TRY(os::rename_path(in_step("mirror"), in_step("old")));
  drop_unchanged("");
  return {};
}

Result<void> UndoStep::save_file(const std::string& path) const {
  if (os::exists(path)) {
    TRY(os::copy_exactly(os::real_path(path).value_or(path), in_step("saved")));
  }
  // A project that is moved or copied takes its environment with it.
  const std::string project = parent_of(m_prefix);
  const std::string place = is_under(path, project) ? join_path("..", relative_to(path, project)) : path;
  return write_journal({.saved_file = stored_path(place)});
}

Result<void> UndoStep::remember_result() const {
  const auto journal = TRY(read_journal());
  if (!journal || !journal->saved_file) {
    // Its time tells later edits from the work of the later steps.
    return journal ? write_journal(*journal) : Result<void>();
  }
  const auto content =
      TRY(os::read_if_present(in_environment(formats::percent_decoded(*journal->saved_file))));
  return content ? os::write_file(in_step("result"), *content, os::FileMode::private_data) : Result<void>();
}

// Some packages write into their own folders when they are imported. Those files must not join the old ones.
void UndoStep::add_generated_files(Journal& journal) const {
  std::set<std::string> known(journal.added_files.begin(), journal.added_files.end());
  known.insert(journal.added_folders.begin(), journal.added_folders.end());
  std::optional<PackageFiles> packages;
  for (std::size_t i = 0; i < journal.added_folders.size(); ++i) {
    const std::string folder = formats::percent_decoded(journal.added_folders[i]);
    for (const std::string& name : os::names_in(in_environment(folder))) {
      const std::string path = below(folder, name);
      if (known.contains(stored_path(path))) {
        continue;
      }
      if (!packages) {
        packages.emplace(os::glob_paths(m_prefix + "/lib/python3*/site-packages"));
      }
      if (os::is_real_folder(in_environment(path))) {
        journal.added_folders.push_back(stored_path(path));
      } else if (folder.ends_with("__pycache__") || !packages->is_listed(in_environment(path))) {
        journal.added_files.push_back(stored_path(path));
      }
    }
  }
}

Result<std::optional<std::string>> UndoStep::keep_edited_additions(Journal journal) const {
  add_generated_files(journal);
  std::string copies = in_environment("before-undo");
  while (os::exists(copies)) {
    copies += "-2";
  }
  for (const std::string& path : mapped(journal.added_files, formats::percent_decoded)) {
    if (!contains(path, "__pycache__/") && os::is_newer(in_environment(path), in_step("step.json"))) {
      TRY(os::make_folders(parent_of(join_path(copies, path))));
      TRY(os::link_or_copy(in_environment(path), join_path(copies, path)));
    }
  }
  return os::exists(copies) ? std::optional(copies) : std::nullopt;
}

Result<std::optional<std::string>> UndoStep::keep_later_edits() const {
  const auto journal = TRY(read_journal());
  if (!journal || !journal->saved_file) {
    return journal ? keep_edited_additions(*journal) : std::nullopt;
  }
  const std::string path = in_environment(formats::percent_decoded(*journal->saved_file));
  const auto content = TRY(os::read_if_present(path));
  if (!content || content == TRY(os::read_if_present(in_step("result")))) {
    return std::nullopt;
  }
  std::string copy = path + ".before-undo";
  while (os::exists(copy) && os::read_bytes(copy).value_or("") != *content) {
    copy += "-2";
  }
  TRY(os::write_file_like(copy, *content, path));
  return copy;
}

Result<void> UndoStep::remove_additions(const Journal& journal) const {
  for (const std::string& stored : journal.added_files) {
    const std::string path = in_environment(formats::percent_decoded(stored));
    TRY(os::remove_file(path));
    for (const std::string& bytecode : bytecode_of(path)) {
      TRY(os::remove_file(bytecode));
      os::remove_folder_if_empty(parent_of(bytecode));
    }
  }
  // A folder stays if another package has put files into it since.
  for (std::size_t i = journal.added_folders.size(); i-- > 0;) {
    const std::string path = in_environment(formats::percent_decoded(journal.added_folders[i]));
    os::remove_folder_if_empty(path + "/__pycache__");
    os::remove_folder_if_empty(path);
  }
  return {};
}

Result<void> UndoStep::restore_file(const std::string& path) const {
  os::remove_unfinished_writes(path);
  // uv's own, if it was killed while it wrote the lock file.
  const bool was_interrupted = file_name(path) == "uv.lock" && !os::exists(in_step("result"));
  for (const std::string& name : was_interrupted ? os::names_in(parent_of(path)) : Strings()) {
    if (const std::string left = join_path(parent_of(path), name);
        matches_pattern(".tmp??????", name) && !os::is_newer(in_step("step.json"), left)) {
      TRY(os::remove_file(left));
    }
  }
  const auto content = TRY(os::read_if_present(in_step("saved")));
  if (!content) {
    return os::remove_file(path);
  }
  if (content != TRY(os::read_if_present(path))) {
    TRY(os::make_folders(parent_of(path)));
    TRY(os::write_file(path, *content));
  }
  os::copy_change_time(in_step("saved"), os::real_path(path).value_or(path));
  return {};
}

Result<void> UndoStep::undo() const {
  std::optional<Journal> journal = TRY(read_journal());
  const bool has_mirror = os::is_folder(in_step("mirror"));
  if (has_mirror) {
    find_additions("", journal.emplace());
  }
  if (journal && journal->saved_file) {
    TRY(restore_file(in_environment(formats::percent_decoded(*journal->saved_file))));
  } else if (journal) {
    add_generated_files(*journal);
    TRY(remove_additions(*journal));
  }
  // From here on, the paths in the journal name old files again.
  TRY(os::remove_file(in_step("step.json")));
  if (has_mirror) {
    TRY(os::rename_path(in_step("mirror"), in_step("old")));
  }
  if (os::is_folder(in_step("old"))) {
    TRY(os::move_tree(in_step("old"), m_prefix));
  }
  os::remove_tree(m_folder);
  return {};
}

}  // namespace gpuready::repair
