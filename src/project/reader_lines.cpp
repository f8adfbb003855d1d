// Single lines: requirements, paths, URLs and indexes.
#include "formats/packaging/wheel_name.h"
#include "formats/toml_update.h"
#include "os/files.h"
#include "os/host.h"
#include "project/reader.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::project {
namespace {

// The name of a repository or an archive is usually that of its package.
std::string guessed_name(std::string_view url) {
  const std::string_view path =
      split_once(split_once(split_once(split_once(url, "://").second, "/").second, "#").first, "@").first;
  const std::string_view name =
      file_name(split_once(path.substr(0, path.find_last_not_of('/') + 1), "/archive/").first);
  const std::string_view stem =
      split_once(split_once(split_once(name, ".git").first, ".tar").first, ".zip").first;
  const std::size_t dash = stem.rfind('-');
  return std::string(formats::Version::parse(stem.substr(dash + 1)) ? stem.substr(0, dash) : stem);
}

// uv's settings that say how one folder is locked, and mean nothing for another that has its dependencies.
const Strings& settings_of_the_folder() {
  static const Strings keys{"sources",         "workspace",         "environments", "required-environments",
                            "conflicts",       "default-groups",    "package",      "managed",
                            "build-backend",   "dependency-groups", "cache-keys",   "python-preference",
                            "dev-dependencies"};
  return keys;
}

}  // namespace

std::string DeclarationReader::shown_path(const std::string& path) const {
  return without_credentials(relative_to(path, project.folder));
}

Result<std::string> DeclarationReader::clean_url(std::string_view written) {
  std::string url;
  Strings secrets;
  while (contains(split_once(written, "${").second, "}")) {
    const auto [name, rest] = split_once(split_once(written, "${").second, "}");
    const auto value = name == "PROJECT_ROOT" ? project.folder : os::variable(std::string(name));
    if (!value) {
      return fail("the variable {} is not set", name);
    }
    if (formats::names_a_secret(name)) {
      secrets.push_back(*value);
    }
    if (name != "PROJECT_ROOT") {
      add_once(project.secret_variables, name);
    }
    url.append(split_once(written, "${").first).append(*value);
    written = rest;
  }
  url = formats::take_login(url.append(written), project.logins);
  if (formats::has_secret_query(url) ||
      any(secrets, [&](const std::string& secret) { return contains(url, secret); })) {
    return fail(
        "this URL of {} has a secret in its path or query, and uv.lock would keep it. Give it as "
        "https://USER:SECRET@HOST/..., or download the file and name its path",
        formats::origin_of(url));
  }
  return url;
}

// pip also takes a bare path or URL, where a resolver's project needs a name. A folder's name is learnt
// later.
Result<std::string> DeclarationReader::with_name(const std::string& text) {
  const std::string_view head = split_once(split_once(text, "@").first, ";").first;
  const bool is_url = contains(head, "://") || text.starts_with("${");
  if (!is_url && !text.starts_with('.') && !contains(head, "/") && !head.starts_with("file:") &&
      !matches_any({"*.whl", "*.tar.gz", "*.zip"}, trim(head))) {
    return text;
  }
  const auto [located, marker] = split_once(text, is_url ? "; " : ";");
  const std::size_t bracket = trim(located).ends_with(']') ? located.rfind('[') : std::string_view::npos;
  const std::string_view extras = bracket == std::string_view::npos ? "" : trim(located.substr(bracket));
  const auto [place, fragment] = split_once(trim(located.substr(0, bracket)), "#");
  Strings kept;
  std::string name;
  for (const std::string_view part : split(fragment, '&')) {
    if (part.starts_with("egg=")) {
      name = part.substr(4, part.find_first_of("[=", 4) - 4);
    } else if (!part.empty()) {
      kept.emplace_back(part);
    }
  }
  auto location = clean_url(fmt::format("{}{}{}", place, kept.empty() ? "" : "#", join(kept, "&")));
  if (!location) {
    return location;
  }
  const bool is_remote = contains(*location, "://") && !location->starts_with("file:");
  if (const auto wheel = formats::WheelName::parse(*location); wheel && name.empty()) {
    name = wheel->name;
  }
  if (name.empty() && is_remote && tools.name_of_package_at) {
    name = tools.name_of_package_at(*location, project).value_or("");
  }
  if (name.empty()) {
    name = guessed_name(is_remote ? *location : "file:///" + *location);
  }
  return fmt::format("{}{} @ {}{}", formats::Requirement::parse(name) ? name : "unnamed", extras, *location,
                     marker.empty() ? "" : fmt::format(" ; {}", trim(marker)));
}

Result<Dependency> DeclarationReader::parse_line(const Line& line) {
  return with_name(line.text)
      .and_then([&](const std::string& text) { return parse_dependency(text, line.origin); })
      .and_then([&](Dependency dependency) -> Result<Dependency> {
        dependency.hashes = line.hashes;
        if (dependency.url.empty()) {
          return dependency;
        }
        return clean_url(replace_all(dependency.url, "{root:uri}", "file://" + project.folder))
            .map([&](const std::string& url) {
              if (url != dependency.url) {
                dependency.url = url;
                dependency.text = requirement_text(dependency);
              }
              return std::move(dependency);
            });
      })
      .map_error([](const Error& error) { return Error{without_credentials(error.message)}; });
}

Result<void> DeclarationReader::add_dependency(const Line& line, Declarations& into) {
  auto dependency = parse_line(line);
  if (!dependency) {
    return fail(dependency.error());
  }
  std::string_view place = dependency->url;
  if (line.is_editable && place.empty()) {
    return add_dependency({"./" + line.text, line.origin, true, line.hashes}, into);
  }
  if (place.empty() || (contains(place, "://") && !place.starts_with("file:"))) {
    if (line.is_editable) {
      leave_out(fmt::format(
          "-e for {} ({}): only a folder can be editable, so this is installed as a copy; to edit it, "
          "clone it and name its folder",
          dependency->name, line.origin));
    }
    into.dependencies.push_back(std::move(*dependency));
    return {};
  }
  std::string path(place);
  if (place.starts_with("file:")) {
    path = formats::percent_decoded(place.substr(place.starts_with("file://") ? 7 : 5));
  }
  SourceEntry source{.path = normal_path(join_path(project.folder, os::expand_home(path)))};
  if (line.is_editable) {
    source.editable = true;
  }
  dependency->url.clear();
  dependency->text = requirement_text(*dependency);
  // For a package that conda installed, `pip freeze` writes the folder in which conda's builders made it.
  if (!os::exists(*source.path) && !is_under(*source.path, project.folder) &&
      matches_any({"*/work", "*/work/*"}, *source.path) &&
      matches_any({"*conda*", "*/croot/*", "*feedstock*", "/tmp/build/*", "*/ci*/*", "*/tmp/abs_*"},
                  *source.path)) {
    dependency->is_translated = true;
    into.dependencies.push_back(std::move(*dependency));
    add_once(project.left_out, "the paths on conda's build machines: those packages come from the index");
    return {};
  }
  return add_local(*dependency, std::move(source), into);
}

bool DeclarationReader::is_left_to_plan(const std::string& url, const std::string& origin) {
  if (!contains(url, "pytorch.org/") && !url.starts_with(without_credentials(request.torch_index) + "/")) {
    return false;
  }
  const std::string tag = torch_index_tag(url);
  if (cuda_of_tag(tag)) {
    project.preferred_cuda = cuda_of_tag(tag);
  }
  if (contains(url, "/nightly") || contains(url, "/test/")) {
    leave_out(fmt::format("the index {} ({}): only released builds of torch are planned", url, origin));
  } else if (!tag.empty() && !cuda_of_tag(tag)) {
    leave_out(fmt::format("the index {} ({}): its torch cannot use an NVIDIA GPU", url, origin));
  }
  return true;
}

Result<void> DeclarationReader::add_index(std::string_view url, IndexEntry::Role role,
                                          const std::string& origin, Declarations& into) {
  return clean_url(url).map([&](const std::string& clean) {
    if (is_left_to_plan(clean, origin)) {
      return;
    }
    // As for pip, a later default index replaces an earlier one.
    std::erase_if(into.indexes, [&](const IndexEntry& old) {
      return role == IndexEntry::Role::default_index && (old.role == role || old.url == clean);
    });
    if (!any(into.indexes, [&](const IndexEntry& old) { return old.url == clean; })) {
      into.indexes.push_back(
          {"", contains(clean, "://") ? clean : normal_path(join_path(project.folder, clean)), role});
    }
  });
}

Result<void> DeclarationReader::add_find_links(std::string_view place, const std::string& base,
                                               const std::string& origin, Declarations& into) {
  return clean_url(place).map([&](const std::string& clean) {
    if (contains(clean, "://")) {
      if (!is_left_to_plan(clean, origin)) {
        add_once(into.find_links, clean);
      }
      return;
    }
    const std::string beside = normal_path(join_path(base, os::expand_home(clean)));
    add_once(into.find_links, os::exists(beside) ? beside : normal_path(join_path(project.folder, clean)));
  });
}

Result<void> DeclarationReader::add_uv_settings(const formats::Json& table, const std::string& base,
                                                const std::string& origin, Declarations& into) {
  Result<void> done;
  const auto for_each_text = [&](const std::string& key, const auto& add) {
    for (const std::string& text : formats::texts_in(table, "/" + key)) {
      done = done.and_then([&] { return add(text); });
    }
  };
  const auto add_to = [&](std::vector<Dependency>& list, const std::string& ending) {
    return [&, ending](const std::string& text) {
      return parse_line({text + ending, origin}).map([&](Dependency line) {
        list.push_back(std::move(line));
      });
    };
  };
  const auto add_entry = [&](IndexEntry index) {
    return clean_url(index.url).map([&](const std::string& url) {
      index.url = contains(url, "://") ? url : normal_path(join_path(base, url));
      into.indexes.push_back(std::move(index));
    });
  };
  for (const auto& item : table.items()) {
    const std::string& key = item.key();
    if (key == "constraint-dependencies") {
      for_each_text(key, add_to(into.constraints, ""));
    } else if (key == "override-dependencies") {
      for_each_text(key, add_to(into.overrides, ""));
    } else if (key == "exclude-dependencies") {
      for_each_text(key, add_to(into.overrides, " ; sys_platform == 'never'"));
    } else if (key == "find-links") {
      for_each_text(key, [&](const std::string& place) { return add_find_links(place, base, origin, into); });
    } else if (key == "index-url" || key == "extra-index-url") {
      const auto role = key == "index-url" ? IndexEntry::Role::default_index : IndexEntry::Role::extra;
      for_each_text(key, [&](const std::string& url) { return add_entry({"", url, role}); });
    } else if (key == "cache-dir") {
      into.settings[key] = normal_path(join_path(base, formats::text_in(item.value(), "")));
    } else if (key == "pip") {
      leave_out(fmt::format("the table for `uv pip` in {}: setup installs with `uv sync`", origin));
    } else if (key != "index" && !has(settings_of_the_folder(), key)) {
      into.settings[key] = item.value();
    }
  }
  for (formats::Json options : formats::value_in(table, "/index")) {
    if (!options.is_object()) {
      return fail("an index is not a table");
    }
    IndexEntry index{formats::text_in(options, "/name"), formats::text_in(options, "/url")};
    if (formats::value_in(options, "/explicit") == true) {
      index.role = IndexEntry::Role::only_named_packages;
    } else if (formats::value_in(options, "/default") == true) {
      index.role = IndexEntry::Role::default_index;
    }
    if (options.erase("after-default") > 0) {
      index.role = IndexEntry::Role::after_default;
    }
    options.erase("name");
    options.erase("url");
    index.options = std::move(options);
    done = done.and_then([&] { return add_entry(std::move(index)); });
  }
  return done;
}

}  // namespace gpuready::project
