#pragma once

#include <optional>

#include "util/result.h"

namespace gpuready::project {

struct LockedFile {
  std::string url;
  std::string sha256;  // empty if the index gives none
  std::optional<int> upload_day;
};

// One package of a uv.lock, poetry.lock or pylock.toml.
struct LockedPackage {
  std::string name;
  std::string version;
  bool is_from_index = false;
  std::string git;  // in uv.lock's form: the URL, ?rev=NAME and #COMMIT
  std::vector<LockedFile> wheels;
  std::optional<LockedFile> source_archive;

  // The upload day of its oldest file. Nothing if the index gives no dates.
  std::optional<int> release_day() const;
};

Result<std::vector<LockedPackage>> parse_lock_file(std::string_view text);

}  // namespace gpuready::project
