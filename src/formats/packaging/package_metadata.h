#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "util/result.h"
#include "util/text.h"

namespace gpuready::formats {

struct PackageMetadata {
  std::string name;
  std::string version;
  Strings requirements;
  Strings extras;
  std::string requires_python;
  Strings classifiers;
};

// METADATA or PKG-INFO. Only the headers are read.
Result<PackageMetadata> parse_package_metadata(std::string_view text);

// An egg-info's requires.txt, with its [extra:marker] sections turned into markers.
Result<Strings> parse_egg_requirements(std::string_view text);

struct RecordedFile {
  std::string path;
  std::optional<std::int64_t> size;
};

// One line of a RECORD file.
RecordedFile parse_record_line(std::string_view line);

// An INI file such as pyvenv.cfg or pip.conf. Keys are lower-case, and prefixed "section." inside a section.
// `line_separator` joins the lines of a multi-line value. The result is empty for a file over 1 MiB.
std::map<std::string, std::string> parse_settings(std::string_view text,
                                                  std::string_view line_separator = " ");

}  // namespace gpuready::formats
