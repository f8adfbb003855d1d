#include "install/credentials.h"

#include "formats/packaging/requirement.h"
#include "os/variables.h"
#include "probe/python/index_config.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

std::string_view without_trailing_slash(std::string_view url) {
  return url.substr(0, url.size() - (url.ends_with('/') ? 1 : 0));
}

bool is_git_login(const formats::Login& login) {
  return login.url.starts_with("git+");
}

// For a login in the URL of a file, the index is that file's folder.
std::string index_url_of(const formats::Login& login) {
  const std::string_view path = split_once(split_once(login.url, "#").first, "?").first;
  const bool is_file = matches_any({"*.whl", "*.gz", "*.zip", "*.html"}, path);
  return std::string(is_file ? path.substr(0, path.rfind('/')) : path);
}

}  // namespace

std::string index_name_for(const std::string& url, const std::vector<project::IndexEntry>& known) {
  const auto is_taken = [&](const std::string& name) {
    return any(known, [&](const project::IndexEntry& index) {
      return probe::variable_spelling(index.name) == probe::variable_spelling(name) &&
             without_trailing_slash(index.url) != without_trailing_slash(url);
    });
  };
  const project::IndexEntry* same = first(known, [&](const project::IndexEntry& index) {
    return !index.name.empty() && without_trailing_slash(index.url) == without_trailing_slash(url);
  });
  if (same != nullptr && !is_taken(same->name)) {
    return same->name;
  }
  const std::string host = formats::normalize_name(
      probe::variable_spelling(std::string(split_once(formats::origin_of(url), "://").second)));
  const std::string stem = host.empty() ? "local" : host.substr(host.starts_with('-') ? 1 : 0);
  std::string name = stem;
  for (int number = 2; is_taken(name); ++number) {
    name = fmt::format("{}-{}", stem, number);
  }
  return name;
}

std::vector<project::IndexEntry> indexes_for_logins(const std::vector<formats::Login>& logins,
                                                    std::vector<project::IndexEntry> declared,
                                                    std::vector<project::IndexEntry> known) {
  std::vector<project::IndexEntry> added;
  for (const formats::Login& login : logins) {
    const std::string url = index_url_of(login);
    const std::string name = index_name_for(url, known);
    if (!is_git_login(login) && !has_name(declared, name)) {
      added.push_back({name, url, project::IndexEntry::Role::only_named_packages});
      declared.push_back(added.back());
      known.push_back(added.back());
    }
  }
  return added;
}

os::VariableChanges login_variables(const std::vector<formats::Login>& logins,
                                    const std::vector<project::IndexEntry>& indexes) {
  os::VariableChanges variables;
  std::int64_t git_settings = parse_integer(os::variable("GIT_CONFIG_COUNT").value_or("")).value_or(0);
  for (const formats::Login& login : logins) {
    if (is_git_login(login)) {
      // git takes the longest prefix that matches, so each repository gets its own login.
      const std::string repository(
          split_once(split_once(split_once(login.url, "git+").second, "@").first, "#").first);
      variables[fmt::format("GIT_CONFIG_KEY_{}", git_settings)] =
          fmt::format("url.{}.insteadOf", formats::with_login(repository, login));
      variables[fmt::format("GIT_CONFIG_VALUE_{}", git_settings)] = repository;
      variables["GIT_CONFIG_COUNT"] = std::to_string(++git_settings);
    } else {
      const std::string name = probe::variable_spelling(index_name_for(index_url_of(login), indexes));
      variables[fmt::format("UV_INDEX_{}_USERNAME", name)] = login.user;
      variables[fmt::format("UV_INDEX_{}_PASSWORD", name)] = login.password;
    }
  }
  return variables;
}

}  // namespace gpuready::install
