#pragma once

#include <map>
#include <optional>
#include <string>

#include "util/result.h"
#include "util/text.h"

namespace gpuready::emit {

using TemplateValues = std::map<std::string, std::string, std::less<>>;

// A file to print, and remarks for standard error.
struct Emitted {
  std::string text;
  Strings remarks;
};

// Replaces each {{name}}; values are never searched for placeholders. A line that starts with {{?name}} stays
// only when that value is not empty, and one with {{!name}} only when it is. A line that holds only an empty
// value goes. The later lines of a value are indented like its first.
std::string fill_template(std::string_view pattern, const TemplateValues& values);

// For the short patterns of site files, with {name}. Nothing if a value is empty, unless that is in
// [brackets].
Result<std::optional<std::string>> fill_pattern(std::string_view pattern, const TemplateValues& values);

// Refuses text that has more than letters, digits and `marks`, or starts with a dash: formats such as
// scheduler directives have no quoting that every reader agrees on.
Result<void> check_plain(std::string_view what, std::string_view text, std::string_view marks);
// One word for bash, on one line: Grid Engine reads directives from any line of a script.
std::string bash_word(std::string_view word);
// A line for `export`, from NAME and its value.
Result<std::string> export_line(const std::string& name, const std::string& value);

inline std::string flag_value(bool set) {
  return set ? "yes" : "";
}

}  // namespace gpuready::emit
