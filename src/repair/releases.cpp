#include "repair/releases.h"

#include "formats/json.h"
#include "formats/json_values.h"
#include "formats/packaging/url_login.h"
#include "formats/packaging/wheel_name.h"
#include "os/files.h"
#include "plan/problem.h"
#include "util/parallel.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

constexpr os::Seconds k_page_timeout{60};

// Empty for a URL that leads to a server.
std::string local_path_of(const std::string& place) {
  std::string_view path = place;
  return consume_prefix(path, "file://") ? formats::percent_decoded(path)
         : contains(place, "://")        ? ""
                                         : place;
}

// The package and the version that a wheel or a source archive is named after.
std::pair<std::string, std::string> release_in_name(const std::string& file) {
  if (const auto wheel = formats::WheelName::parse(file)) {
    return {wheel->name, std::string(text_between(file, "-", "-"))};
  }
  const std::string stem = file.substr(0, file.ends_with(".zip") ? file.size() - 4 : file.rfind(".tar.gz"));
  const std::size_t dash = stem == file ? std::string::npos : stem.rfind('-');
  if (dash == std::string::npos) {
    return {};
  }
  return {formats::normalize_name(stem.substr(0, dash)), stem.substr(dash + 1)};
}

bool allows_python(const formats::IndexLink& file, const std::string& version) {
  const auto condition = formats::Requirement::parse("python" + file.requires_python);
  return !condition || condition->accepts(version);
}

}  // namespace

ReleaseIndex::ReleaseIndex(const RepairInputs& inputs, const snapshot::Environment& environment,
                           const snapshot::Target& target)
    : m_inputs(inputs), m_glibc(target.glibc), m_other_places(environment.uv_indexes.other_urls) {
  const project::Declarations declared = inputs.project.all();
  for (const project::IndexEntry& index : declared.indexes) {
    if (index.role == project::IndexEntry::Role::extra) {
      add_once(m_other_places, index.url);
    }
  }
  for (const std::string& place : declared.find_links) {
    add_once(m_other_places, place);
  }
}

Result<std::vector<formats::IndexLink>> ReleaseIndex::read_page(const std::string& place) const {
  if (const std::string folder = local_path_of(place); !folder.empty()) {
    if (const auto page = os::read_text(join_path(folder, "index.html"))) {
      return formats::parse_whole_index_page(*page,
                                             "file://" + join_path(os::absolute_path(folder), "index.html"));
    }
    return mapped(os::names_in(folder), [&](const std::string& name) {
      return formats::IndexLink{name, os::absolute_path(join_path(folder, name))};
    });
  }
  os::HttpRequest request = m_inputs.indexes.request_for(place);
  request.timeout = k_page_timeout;
  const os::HttpResponse answer = TRY(os::download(request));
  // PyTorch's index answers 403 for a package that it lacks.
  if (!has(std::vector{200, 403, 404}, answer.status)) {
    return fail("{url} answered with HTTP status {status}", without_credentials(place), answer.status);
  }
  return formats::parse_whole_index_page(answer.content, place);
}

ReleaseIndex::Listing ReleaseIndex::list_files(const std::string& name, const std::string& index) const {
  Strings places = index.empty() ? m_other_places : Strings{index};
  const bool uses_default =
      formats::value_in(m_inputs.project.all().settings, "/no-index") != true && index.empty();
  if (uses_default) {
    add_once(places, m_inputs.indexes.default_url);
  }
  Listing listing;
  for (const std::string& place : places) {
    if (m_unreachable.contains(place)) {
      continue;
    }
    auto files = read_page(join_path(place, name) + "/");
    if (files && files->empty() && index.empty() && place != m_inputs.indexes.default_url) {
      files = read_page(place);
    }
    if (files) {
      append(listing.files, std::move(*files));
    } else {
      listing.unreachable[place] = files.error().message;
    }
  }
  return listing;
}

void ReleaseIndex::store(const std::string& name, const std::string& index, Listing listing) {
  m_unreachable.merge(listing.unreachable);
  const snapshot::Python& python = m_inputs.python;
  std::map<formats::Version, Release> releases;
  for (const formats::IndexLink& file : listing.files) {
    const auto [package, text] = release_in_name(file.file);
    const auto version = formats::Version::parse(text);
    if (package != name || !version) {
      continue;
    }
    Release& release = releases.emplace(*version, Release{text}).first->second;
    if (file.upload_day && (!release.day || file.upload_day < release.day)) {
      release.day = file.upload_day;
    }
    const auto wheel = formats::WheelName::parse(file.file);
    if (!allows_python(file, python.version)) {
      continue;
    }
    if (!wheel) {
      release.source = file;
    } else if (wheel->runs_on_python(formats::major_minor(python.version)) &&
               wheel->runs_on_platform(python.platform, m_glibc)) {
      release.wheel = release.wheel && file.is_yanked ? release.wheel : file;
    } else {
      release.has_other_wheels = true;
    }
  }
  m_releases[{name, index}] = mapped(releases, [](const auto& entry) { return entry.second; });
}

const std::vector<Release>& ReleaseIndex::releases(const std::string& name, const std::string& index) {
  if (!m_releases.contains({name, index})) {
    store(name, index, list_files(name, index));
  }
  return m_releases.at({name, index});
}

void ReleaseIndex::read_ahead(const Strings& names) {
  const Strings unread = filtered(names, [&](const std::string& name) {
    return !name.empty() && !m_releases.contains({name, ""});
  });
  std::vector<Listing> listings(unread.size());
  // The threads only wait for the server.
  constexpr std::size_t k_requests_at_once = 6;
  ThreadPool pool(k_requests_at_once);
  pool.start(unread.size(), [&](std::size_t i) { listings[i] = list_files(unread[i], ""); });
  pool.finish();
  for (std::size_t i = 0; i < unread.size(); ++i) {
    store(unread[i], "", std::move(listings[i]));
  }
}

const Release* ReleaseIndex::find(const std::string& name, const std::string& version,
                                  const std::string& index) {
  const formats::Specifier wanted{"==", version};
  return first(releases(name, index),
               [&](const Release& release) { return wanted.accepts(release.version); });
}

std::optional<int> ReleaseIndex::day_of(const std::string& name, const std::string& version) {
  std::optional<int> day;
  for (const Release& release : releases(name)) {
    if (release.day && !formats::is_older(plan::public_version(version), release.version)) {
      day = release.day;
    }
  }
  return day;
}

std::string ReleaseIndex::metadata_in(const formats::IndexLink& source) const {
  const auto read = [&]() -> Result<std::string> {
    const auto folder = TRY(os::TemporaryFolder::create());
    std::string path = local_path_of(source.url);
    if (path.empty()) {
      const os::HttpResponse answer = TRY(os::download(m_inputs.indexes.request_for(source.url)));
      path = folder.path() + "/source.tar.gz";
      TRY(os::write_file(path, answer.content, os::FileMode::private_cache));
    }
    return TRY(os::run_command(
                   {{"tar", "-xzOf", path, "--wildcards", "--no-wildcards-match-slash", "*/PKG-INFO"}}))
        .output;
  };
  return read().value_or("");
}

std::optional<std::int64_t> ReleaseIndex::size_of(const formats::IndexLink& file) {
  if (file.size) {
    return file.size;
  }
  if (const std::string path = local_path_of(file.url); !path.empty()) {
    return os::file_size(path);
  }
  if (!m_sizes.contains(file.url)) {
    os::HttpRequest request = m_inputs.indexes.request_for(file.url);
    request.timeout = k_page_timeout;
    request.head_only = true;
    m_sizes[file.url] = os::download(request).value_or(os::HttpResponse()).size;
  }
  return m_sizes.at(file.url);
}

}  // namespace gpuready::repair
