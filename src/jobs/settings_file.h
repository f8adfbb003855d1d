#pragma once

// A JSON or YAML config, as a flat list of settings with their lines.

#include "jobs/evaluator/shell.h"

namespace gpuready::jobs {

struct Setting {
  std::string key;  // such as "fp16.enabled"
  Value value;      // empty for a section or a list
  Location location;
  bool is_quoted = false;  // a JSON string

  // As in "fp16.enabled: true".
  std::string text() const;
};

struct SettingsFile {
  enum class Format { json, yaml };

  Location location;
  std::vector<Setting> settings;  // without those that are null
  // If only a comment, a trailing comma or a byte-order mark is wrong, the settings are there too.
  std::optional<std::string> syntax_error;
  // Those of the path that led to the file, and an assumption if the file was only guessed.
  Value tags;

  const Setting* find(std::string_view key) const;
};

// Nothing if unknown parts of the text keep it from being parsed, or it is larger than a script may be.
std::optional<SettingsFile> read_settings(const Input& input, SettingsFile::Format format);

}  // namespace gpuready::jobs
