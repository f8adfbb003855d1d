#include "jobs/job_files.h"

#include "jobs/options.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/spelling.h"
#include "util/unicode.h"

namespace gpuready::jobs {
namespace {

constexpr int k_most_folders_upwards = 5;
constexpr int k_most_guesses = 12;

Value full_path(const Value& path, const Value& folder) {
  const Value bare = without_tags(path);
  return normal_path(bare.starts_with(k_mark_start) ? bare : join_path(without_tags(folder), bare));
}

}  // namespace

Value clean_text(std::string bytes) {
  return from_outside(replace_all(replace_all(decode_text(std::move(bytes)), "\r\n", "\n"), "\r", "\n"));
}

JobFiles::JobFiles(const FileSystem& system, const std::optional<std::string>& script)
    : m_system(system), m_bases{system.current_folder} {
  std::string folder = script.value_or("");
  for (int level = 0; script && level <= k_most_folders_upwards; ++level) {
    folder = parent_of(folder);
    add_once(m_bases, folder);
    if (has(system.list(folder), ".git")) {
      break;
    }
  }
}

Strings JobFiles::candidates(const Value& path, const Value& folder) const {
  const auto name = known(full_path(path, folder));
  if (!name) {
    return {};
  }
  // Seen from the submitter's folder, for which the current one has stood so far.
  const std::string& current = m_bases.front();
  const Value start = without_tags(folder);
  std::string relative(relative_to(*name, current));
  if (!path.starts_with('/') && known(path) && (start == current || is_under(start, current))) {
    relative = join_path(start == current ? "." : relative_to(start, current), *known(path));
  }
  Strings paths{*name};
  for (const std::string& base : m_bases) {
    add_once(paths, normal_path(join_path(base, relative)));
  }
  return paths;
}

std::optional<ScriptFile> JobFiles::open_written(const Value& path, const Value& folder) const {
  const Input* written = find_mapped(m_written, full_path(path, folder));
  return written != nullptr ? std::optional(ScriptFile{"", *written}) : std::nullopt;
}

std::optional<ScriptFile> JobFiles::open(const Value& path, const Value& folder) const {
  if (auto written = open_written(path, folder)) {
    return written;
  }
  for (const std::string& candidate : candidates(path, folder)) {
    if (auto bytes = m_system.read(candidate)) {
      return ScriptFile{
          .path = candidate,
          .content = {clean_text(*bytes), {{candidate, 1}}},
          .has_windows_lines = contains(*bytes, "\r\n"),
          .has_byte_order_mark = matches_any({"\xEF\xBB\xBF*", "\xFF\xFE*"}, bytes->substr(0, 3))};
    }
  }
  return std::nullopt;
}

std::optional<ScriptFile> JobFiles::guess(const Value& path, const Value& folder) const {
  const Value whole = full_path(path, folder);
  if (known(whole) && !m_system.list(parent_of(whole)).empty()) {
    return std::nullopt;
  }
  const std::size_t last_symbol = whole.rfind(k_mark_end);
  std::size_t slash = whole.find('/', last_symbol == Value::npos ? 0 : last_symbol);
  // The folders that the script names below the unknown or absent one must match.
  const Value typed = normal_path(without_tags(path));
  const std::size_t shortest =
      known(typed) && !typed.starts_with('/') && !typed.starts_with("..") ? typed.size() : 0;
  for (int tries = 0; slash != Value::npos && whole.size() - slash > shortest && tries < k_most_guesses;
       ++tries) {
    if (auto file = open(whole.substr(slash + 1), m_bases.front())) {
      return file;
    }
    slash = whole.find('/', slash + 1);
  }
  return std::nullopt;
}

std::optional<std::string> JobFiles::find_folder(const Value& path, const Value& folder) const {
  const Strings paths = candidates(path, folder);
  const std::string* found =
      first(paths, [&](const std::string& each) { return !m_system.list(each).empty(); });
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

std::optional<std::string> JobFiles::find_similar(const Value& path, const Value& folder) const {
  // Names such as a.py and b.py are near by chance.
  constexpr std::size_t k_shortest_name = 6;
  if (file_name(path).size() < k_shortest_name) {
    return std::nullopt;
  }
  for (const std::string& candidate : candidates(path, folder)) {
    if (auto name = corrected_name(file_name(candidate), m_system.list(parent_of(candidate)))) {
      return name;
    }
  }
  return std::nullopt;
}

void JobFiles::write(const Value& path, const Value& folder, Input content) {
  m_written[full_path(path, folder)] = std::move(content);
}

}  // namespace gpuready::jobs
