#include "install/uv_errors.h"

#include <cerrno>
#include <cstring>

#include "formats/packaging/requirement.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::install {
namespace {

bool contains_any(std::string_view text, const Strings& phrases) {
  return any(phrases, [&](const std::string& phrase) { return contains(text, phrase); });
}

std::string first_url_in(std::string_view text) {
  const std::size_t mark = text.find("://");
  if (mark == std::string_view::npos) {
    return "";
  }
  const std::size_t start = text.find_last_of(" `'(\n", mark) + 1;
  return without_credentials(text.substr(start, text.find_first_of(" `')\n", mark) - start));
}

std::set<std::string> names_in_text(std::string_view text) {
  std::set<std::string> names;
  for (std::string_view word : words(text)) {
    word.remove_prefix(word.starts_with('`') ? 1 : 0);
    word = word.substr(0, word.find_first_of("=<>![,{`'"));
    names.insert(formats::normalize_name(word.substr(0, word.find_last_not_of(".:") + 1)));
  }
  return names;
}

// untranslated: the messages of uv and of build scripts
void read_build_failure(std::string_view text, UvFailure& failure) {
  const auto subject =
      formats::Requirement::parse(text_between(text, "build `", "`")).value_or(formats::Requirement());
  failure.package = subject.name;
  failure.packages = names_in_text(text_between(text, "was included because", "\n"));
  failure.packages.insert(subject.name);
  failure.version = subject.specifiers.empty() ? "" : subject.specifiers.front().version;
  failure.missing_module = missing_module_in(text);
  if (contains_any(text, {"`torch` was declared as an extra build dependency", "torch is not installed",
                          "install pytorch", "Unable to import torch", "PyTorch is not installed",
                          "torch to be installed"})) {
    failure.missing_module = "torch";
  }
}

}  // namespace

// untranslated: uv's messages
UvFailure classify_failure(const os::ProcessResult& completion) {
  const std::string text = without_escapes(completion.errors);
  // Skip the warnings and progress lines before the error. Old releases of uv start it with "×".
  const std::size_t start = std::min(text.find("error: "), text.find("× "));
  const std::string_view error = std::string_view(text).substr(start == std::string::npos ? 0 : start);
  UvFailure failure{.evidence = error_lines(completion)};
  failure.needs_password = contains(join(failure.evidence, " "), "401 Unauthorized");
  const bool is_git_unreachable =
      contains(error, "Git operation failed") &&
      contains_any(error, {"unable to access", "Could not read from remote", "could not read Username",
                           "Git executable not found"});
  if (contains_any(text, {"No space left on device", "quota exceeded"})) {
    failure.kind = UvFailure::Kind::disk_full;
  } else if (contains_any(error, {"build backend", "Build backend", "Failed to resolve requirements from"}) &&
             contains(error, "build `")) {
    failure.kind = UvFailure::Kind::build;
    read_build_failure(error, failure);
  } else if (completion.timed_out || is_git_unreachable ||
             contains_any(error, {"Failed to fetch", "Request failed", "error sending request"})) {
    failure.kind = UvFailure::Kind::unreachable;
    failure.url = completion.timed_out ? "" : first_url_in(error);
  } else if (contains(error, "401 Unauthorized")) {
    failure.kind = UvFailure::Kind::unreachable;
    failure.url = first_url_in(contains(error, "hint: ") ? split_once(error, "hint: ").second : error);
  } else if (contains(error, "No solution found")) {
    failure.kind = UvFailure::Kind::conflict;
    failure.concerns_python = contains(error, "Python");
    failure.lacks_torch_version = contains(error, "no version of torch");
    failure.packages = names_in_text(error);
    for (const std::string_view line : lines(error)) {
      failure.without_wheels.merge(names_in_text(text_between(line, "Wheels are required for ", " ")));
      failure.without_releases.merge(names_in_text(text_between(line, "there are no versions of ", " ")));
    }
  }
  return failure;
}

UvFailure classify_failure(const Error& error) {
  // An Error has no errno, but it quotes strerror() in the current locale.
  const bool is_disk_full = contains_any(error.message, {std::strerror(ENOSPC), std::strerror(EDQUOT)});
  return {is_disk_full ? UvFailure::Kind::disk_full : UvFailure::Kind::other,
          {without_credentials(error.message)}};
}

std::string missing_module_in(std::string_view errors) {
  // untranslated: Python's message
  return std::string(split_once(text_between(errors, "No module named '", "'"), ".").first);
}

bool would_replace_environment(const os::ProcessResult& dry_run) {
  return contains(dry_run.output, R"("action": "replace")") || contains(dry_run.errors, "Would replace");
}

std::string without_debug_lines(std::string_view verbose_log) {
  std::string kept;
  for (const std::string_view line : lines(verbose_log)) {
    if (!line.starts_with("DEBUG") && !line.starts_with("TRACE")) {
      kept.append(line).append("\n");
    }
  }
  return kept;
}

Strings error_lines(const os::ProcessResult& completion) {
  constexpr std::size_t k_max_lines = 12;
  const std::string text = without_credentials(without_escapes(completion.errors));
  Strings kept;
  for (const std::string_view line : lines(text)) {
    // Drop the progress lines before the first error.
    if (trim(line).starts_with("error: ") &&
        !any(kept, [](const std::string& earlier) { return earlier.starts_with("error: "); })) {
      kept.clear();
    }
    if (!trim(line).empty()) {
      kept.emplace_back(trim(line).substr(0, 600));
    }
  }
  if (kept.size() > k_max_lines) {
    kept.erase(kept.begin() + 2, kept.end() - (k_max_lines - 2));
  }
  if (completion.timed_out) {
    kept.push_back(tr("no answer in time"));
  } else if (kept.empty()) {
    kept.push_back(tr("exit status {status}", completion.status));
  }
  return kept;
}

Result<void> run_checked(const os::Command& command) {
  const os::ProcessResult done = TRY(os::run_command(command));
  return done.succeeded() ? Result<void>() : fail(Error{error_lines(done).back()});
}

}  // namespace gpuready::install
