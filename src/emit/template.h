#pragma once

#include "util/placeholders.h"
#include "util/result.h"

namespace gpuready::emit {

struct GeneratedFile {
  std::string text;  // never translated
  Strings remarks;   // for standard error
};

// Fills a file of data/templates/. A shell's ${name} is not a placeholder.
// - A line that starts with {?name} is kept only if that value is not empty, and with {!name} only if it is.
// - A line that has nothing but empty values is dropped.
// - The later lines of a value are indented like the template's line.
std::string fill_template(std::string_view pattern, const PlaceholderValues& values);

// A value for {?name} and {!name}.
inline std::string condition_value(bool holds) {
  return holds ? "yes" : "";
}

// Fills a directive or a command of a site file. If a value is empty, the [bracketed] part around it is
// dropped; outside brackets, the whole result is empty. Fails for an unknown placeholder.
Result<std::string> fill_site_pattern(std::string_view pattern, const PlaceholderValues& values);

// Accepts only letters, digits and `marks`, and no leading dash. This is for formats without reliable
// quoting, such as scheduler directives.
Result<void> require_plain_text(std::string_view flag, std::string_view text, std::string_view marks);
// Quotes a word for bash, on one line, because Grid Engine reads directives from any line of a script.
std::string bash_word(std::string_view word);
Result<std::string> export_line(std::string_view name, std::string_view value);

}  // namespace gpuready::emit
