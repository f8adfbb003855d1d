#include "explain/explain.h"

#include <unistd.h>

#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "explain/scanner.h"
#include "os/terminal.h"
#include "util/ranges.h"
#include "workflow/commands.h"

namespace gpuready::workflow {
namespace {

// A job's folder also holds code and checkpoints. A file counts as binary if more than 1% of its first bytes
// are control characters from 1 to 6, which text does not use.
bool looks_like_log(const std::string& path) {
  constexpr std::size_t k_sample_bytes = 4096;
  const Strings others{"*.py",   "*.sh",   "*.cpp",  "*.cu",   "*.h",           "*.md",
                       "*.toml", "*.yaml", "*.yml",  "*.tsv",  "*.pt",          "*.pth",
                       "*.bin",  "*.npy",  "*.ckpt", "*.html", "*.safetensors", "*.sbatch"};
  if (matches_any(others, path)) {
    return false;
  }
  const std::string start =
      os::OpenFile::open(path)
          .and_then([&](const os::OpenFile& file) { return file.read_start(k_sample_bytes); })
          .value_or("");
  const bool is_gzip = start.starts_with("\x1F\x8B");
  const auto controls = std::count_if(start.begin(), start.end(), [](char c) { return c > 0 && c < '\a'; });
  return is_gzip || !marked_encoding(start).empty() || controls * 100 <= std::ssize(start);
}

// Collects the evidence from logs. The report lists what could not be read.
struct LogReader {
  const explain::RuleSet& rules;
  const std::optional<std::string>& encoding;
  explain::LogEvidence evidence;
  report::Report report;

  Result<void> read_file(const std::string& path) {
    // Each log needs its own converter, because a converter buffers an incomplete character.
    const auto converter = encoding ? std::optional(TextConverter::open(*encoding).value()) : std::nullopt;
    explain::LogScanner scanner(rules, evidence, input_name(path), converter);
    TRY(os::read_in_pieces(path, [&](std::string_view piece) { return scanner.feed(piece); }));
    TRY(scanner.finish());
    if (scanner.is_damaged() && evidence.files.back().lines == 0) {
      return fail("its gzip data is cut off or corrupt");
    }
    if (scanner.is_damaged()) {
      report.skip({cause::unknown_failure},
                  tr("{path} is cut off or corrupt; only its start was read", path));
    }
    if (!scanner.is_all_utf8()) {
      report.skip({cause::unknown_failure},
                  tr("parts of {path} are not UTF-8, so messages that are not in English may have been "
                     "missed; name its encoding with --encoding",
                     input_name(path)));
    }
    return {};
  }

  Result<void> read_folder(const std::string& folder) {
    const Strings files = TRY(os::files_under(folder));
    const Strings logs = filtered(files, looks_like_log);
    if (logs.empty()) {
      return fail("there is no log in this folder");
    }
    for (const std::string& path : logs) {
      if (const auto read = read_file(path); !read) {
        report.skip({cause::unknown_failure},
                    tr("{path} was not read: {reason}", path, read.error().message));
      }
    }
    return {};
  }

  Result<void> read(const std::string& path) {
    const auto result = path != "-" && os::is_folder(path) ? read_folder(path) : read_file(path);
    if (result) {
      return {};
    }
    const bool is_pasted_message = !os::exists(path) && words(path).size() > 2;
    if (is_pasted_message) {
      return fail(
          "{path}: {reason}. To explain a message, run `gpuready explain -`, paste it, and press Ctrl-D",
          path, result.error().message);
    }
    return fail("{path}: {reason}", input_name(path), result.error().message);
  }
};

std::string verdict_without_error(const report::Report& report, const explain::LogEvidence& evidence) {
  const std::size_t files = evidence.files.size();
  std::size_t count = 0;
  for (const explain::LogEvidence::File& file : evidence.files) {
    count += file.lines;
  }
  if (report.has_finding(cause::unknown_failure)) {
    return files > 1
               ? tr_plural("No known cause in {count} line of {files} files.",
                           "No known cause in {count} lines of {files} files.", count, files)
               : tr_plural("No known cause in {count} line.", "No known cause in {count} lines.", count);
  }
  if (count == 0) {
    return tr("The log is empty, so it shows nothing.");
  }
  if (report.count(report::Severity::warning) > 0) {
    return files > 1
               ? tr_plural("No certain cause in {count} line of {files} files.",
                           "No certain cause in {count} lines of {files} files.", count, files)
               : tr_plural("No certain cause in {count} line.", "No certain cause in {count} lines.", count);
  }
  return files > 1
             ? tr_plural("No failure found in {count} line of {files} files.",
                         "No failure found in {count} lines of {files} files.", count, files)
             : tr_plural("No failure found in {count} line.", "No failure found in {count} lines.", count);
}

void confirm_with_checks(report::Report& report, const report::Report& checked,
                         const explain::RuleSet& rules) {
  explain::confirm_findings(report, checked, rules);
  if (!report.has_finding(cause::unknown_failure)) {
    return;
  }
  // A fault of this machine may be the cause of an error that no rule matches.
  for (report::Finding finding : checked.findings) {
    if (finding.severity == report::Severity::error) {
      finding.severity = report::Severity::warning;
      finding.summary =
          join_sentences({finding.summary, tr("This was found on this machine, not in the log.")});
      report.add(std::move(finding));
    }
  }
}

}  // namespace

Result<report::Report> run_explain(const ExplainOptions& options, const catalog::Catalog& catalog) {
  if (options.logs.empty() && os::is_terminal(STDIN_FILENO)) {
    return fail(
        "name a log, or pipe one in: COMMAND 2>&1 | gpuready explain (to paste one, use `explain -`)");
  }
  const auto rules = TRY(explain::RuleSet::load(catalog));
  if (options.encoding) {
    if (const auto converter = TextConverter::open(*options.encoding); !converter) {
      return fail("--encoding: {reason}", converter.error().message);
    }
  }
  LogReader reader{rules, options.encoding};
  for (const std::string& path : options.logs.empty() ? Strings{"-"} : options.logs) {
    TRY(reader.read(path));
  }
  report::Report report = std::move(reader.report);
  report.findings = explain::diagnose(reader.evidence, rules, explain::JobResult::unknown);
  report.success = verdict_without_error(report, reader.evidence);
  if (report.count(report::Severity::error) > 0) {
    report.failure = tr("Root cause: {title}.", catalog.cause.at(report.findings.front().id).title);
  }
  if (options.checks_machine) {
    const auto facts = TRY(take_project_snapshot(options.machine, catalog));
    confirm_with_checks(report, checks::run_checks({facts, snapshot::target_of(facts, catalog), catalog}),
                        rules);
  }
  return report;
}

}  // namespace gpuready::workflow
