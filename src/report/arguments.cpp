#include "report/arguments.h"

#include "formats/packaging/requirement.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::report {
namespace {

bool has_only(std::string_view text, std::string_view punctuation) {
  return all(text, [&](char c) { return is_alphanumeric(c) || contains(punctuation, {&c, 1}); });
}

bool is_nccl_variable(std::string_view text) {
  return is_variable_name(text) && matches_any({"NCCL_?*", "TORCH_NCCL_?*", "GLOO_?*", "FI_?*"}, text);
}

bool is_package_word(std::string_view text) {
  // pip takes a name with such an ending for a file in the current folder.
  const Strings archives{"*.whl", "*.zip", "*.tar", "*.tar.*", "*.tgz", "*.tbz", "*.txz", "*.tlz"};
  return !text.empty() && is_alphanumeric(text.front()) && has_only(text, "-_.") &&
         !matches_any(archives, lower(text));
}

bool is_package_location(std::string_view text) {
  return text.starts_with('/') ||
         (matches_any({"https://*", "http://*", "file:///*", "git+*://*", "hg+*://*", "svn+*://*"}, text) &&
          words(text).size() == 1);
}

bool is_requirement_word(std::string_view text) {
  const auto requirement = formats::Requirement::parse(text);
  return requirement && requirement->marker.empty() &&
         is_package_word(text.substr(0, text.find_first_of(" [(<>=!~@"))) &&
         (requirement->url.empty() ? !contains(text, "/") : is_package_location(requirement->url));
}

bool is_python_name(std::string_view name) {
  return has(Strings{"python", "pypy"}, name.substr(0, name.find_last_not_of("0123456789.dmt") + 1));
}

// Whether the text has no special meaning in any part of a shell command, inside quotes or not.
bool needs_no_quoting(std::string_view text) {
  return !text.starts_with('=') && printable(text) == text && all(text, [](char c) {
    return (c & 0x80) != 0 || has_only({&c, 1}, "_-+=./:,@%");
  });
}

bool has_kind(ArgumentKind kind, std::string_view text) {
  switch (kind) {
    case ArgumentKind::word:
      return true;
    case ArgumentKind::name:
      return needs_no_quoting(text);
    case ArgumentKind::number:
      return all(text, is_digit);
    case ArgumentKind::version:
      return is_digit(text.front()) && has_only(text, ".+");
    case ArgumentKind::path:
      return text.starts_with('/');
    case ArgumentKind::search_folder:
      return text.starts_with('/') && text.find_first_of(":;$") == std::string_view::npos;
    case ArgumentKind::lock_file:
      return text.starts_with('/') && text.ends_with("/lock");
    case ArgumentKind::python:
      return text.starts_with('/') && is_python_name(file_name(text));
    case ArgumentKind::package:
      return is_package_word(text);
    case ArgumentKind::requirement:
      return is_requirement_word(text);
    case ArgumentKind::package_location:
      return is_package_location(text);
    case ArgumentKind::variable:
      return is_variable_name(text);
    case ArgumentKind::assignment:
      return contains(text, "=") && is_variable_name(split_once(text, "=").first);
    case ArgumentKind::nccl_variable:
      return is_nccl_variable(text);
    case ArgumentKind::nccl_assignment:
      return contains(text, "=") && is_nccl_variable(split_once(text, "=").first);
    case ArgumentKind::pci_address:
      return matches_pattern("????*:??:??.?", text) &&
             text.find_first_not_of("0123456789abcdefABCDEF:.") == std::string_view::npos;
    case ArgumentKind::kernel_options:
      return has_only(text, " =_.,:;");
    case ArgumentKind::import_statement:
      return matches_any({"import ?*", "from ?* import ?*"}, text) && has_only(text, " _.,*");
  }
  return false;
}

}  // namespace

bool is_valid_argument(ArgumentKind kind, std::string_view text) {
  // `less +COMMAND` runs the command. A shell's words cannot hold NUL, and $(...) drops a last newline.
  return !text.empty() && !contains("-+", text.substr(0, 1)) && text.find('\0') == std::string_view::npos &&
         !text.ends_with('\n') && !contains(text, k_withheld) && has_kind(kind, text);
}

std::string pasteable_word(std::string_view text) {
  // In fish, a backslash is special inside single quotes too.
  return printable(text) == text && !contains(text, "\\") ? shell_quote(text) : shell_quote_in_octal(text);
}

}  // namespace gpuready::report
