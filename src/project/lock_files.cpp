#include "project/lock_files.h"

#include "formats/json.h"
#include "formats/packaging/requirement.h"
#include "formats/toml_document.h"
#include "formats/toml_update.h"
#include "util/dates.h"
#include "util/ranges.h"

namespace gpuready::project {
namespace {

LockedFile locked_file(const formats::Json& file) {
  return {formats::text_in(file, "/url") + formats::text_in(file, "/path"),
          formats::text_in(file, "/hashes/sha256") +
              std::string(split_once(formats::text_in(file, "/hash"), "sha256:").second),
          parse_day(formats::text_in(file, "/upload-time"))};
}

LockedPackage locked_package(const formats::Json& entry) {
  LockedPackage package{formats::normalize_name(formats::text_in(entry, "/name")),
                        formats::text_in(entry, "/version")};
  const formats::Json& source = formats::value_in(entry, "/source");
  // pylock.toml has no `source`, and marks a package from outside an index with one of these keys.
  const bool is_direct = entry.contains("archive") || entry.contains("directory") || entry.contains("vcs");
  package.is_from_index = source.is_null()
                              ? !is_direct
                              : source.contains("registry") || formats::text_in(source, "/type") == "legacy";
  package.git = formats::text_in(source, "/git");
  package.wheels = mapped(formats::value_in(entry, "/wheels"), locked_file);
  for (const std::string key : {"/sdist", "/archive"}) {
    if (const formats::Json& file = formats::value_in(entry, key);
        !file.is_null() && contains(locked_file(file).url, ".whl")) {
      package.wheels.push_back(locked_file(file));
    } else if (!file.is_null()) {
      package.source_archive = locked_file(file);
    }
  }
  return package;
}

}  // namespace

std::optional<int> LockedPackage::release_day() const {
  std::optional<int> day = source_archive ? source_archive->upload_day : std::nullopt;
  for (const LockedFile& wheel : wheels) {
    if (wheel.upload_day && (!day || wheel.upload_day < day)) {
      day = wheel.upload_day;
    }
  }
  return day;
}

Result<std::vector<LockedPackage>> parse_lock_file(std::string_view text) {
  const formats::Json lock = TRY(formats::parse_toml(text));
  return mapped(formats::value_in(lock, lock.contains("packages") ? "/packages" : "/package"),
                locked_package);
}

}  // namespace gpuready::project
