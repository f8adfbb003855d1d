#include "report/command_template.h"

#include "report/arguments.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::report {
namespace {

// Programs that evaluate an argument as shell code, arithmetic, a variable's name or another language.
bool evaluates_arguments(std::string_view word) {
  static const Strings k_programs{
      "sh",     "bash", "dash",   "zsh",   "ksh",     "csh",      "tcsh",      "fish",    "eval",
      "source", "trap", "alias",  "unset", "export",  "declare",  "typeset",   "local",   "readonly",
      "let",    "read", "printf", "test",  "wait",    "mapfile",  "readarray", "compgen", "module",
      "ml",     "ssh",  "scp",    "su",    "runuser", "sg",       "watch",     "flock",   "script",
      "screen", "tmux", "pdsh",   "clush", "pssh",    "parallel", "xargs",     "at",      "make",
      "perl",   "ruby", "*awk",   "sed",   "--wrap*", "-exec*"};
  return matches_any(k_programs, file_name(word));
}

// Whether quoting protects a value that follows `before` in `pattern`: it must be outside other quotes and
// substitutions, and no program may evaluate it again.
bool quoting_protects(std::string_view pattern, std::string_view before) {
  char open_quote = 0;
  for (const char c : before) {
    if (c == open_quote) {
      open_quote = 0;
    } else if (open_quote == 0 && (c == '\'' || c == '"')) {
      open_quote = c;
    }
  }
  std::string spaced(pattern);
  for (const char separator : {';', '&', '|', '\'', '"'}) {
    std::replace(spaced.begin(), spaced.end(), separator, ' ');
  }
  const auto parts = words(spaced);
  const bool is_python_code = has(parts, "-c") && any(parts, [](std::string_view word) {
                                return file_name(word).starts_with("python");
                              });
  return open_quote == 0 && before.find_first_of("`$([<\\#") == std::string_view::npos && !is_python_code &&
         !any(parts, evaluates_arguments);
}

}  // namespace

std::optional<std::string> quote_for_template(const Strings& values, std::string_view pattern,
                                              std::string_view before) {
  const bool is_quoted = quoting_protects(pattern, before);
  const auto is_accepted = [&](const std::string& value) {
    // In /scratch/{user}, the value must stay inside /scratch.
    const bool leaves_folder = before.ends_with('/') && any(split(value, '/'), [](std::string_view part) {
                                 return part == ".." || part == "." || part.empty();
                               });
    return is_valid_argument(is_quoted ? ArgumentKind::word : ArgumentKind::name, value) && !leaves_folder;
  };
  if (!all(values, is_accepted)) {
    return std::nullopt;
  }
  return join(is_quoted ? mapped(values, pasteable_word) : values, " ");
}

}  // namespace gpuready::report
