#include "explain/explain.h"

#include <unistd.h>

#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "cli/machine_flags.h"
#include "cli/output.h"
#include "explain/scanner.h"
#include "os/streams.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

// Checkpoints and libraries lie beside logs. Text has few control characters other than NUL and escape.
bool is_binary(std::string_view start) {
  start = start.substr(0, 4096);
  const auto controls = std::count_if(start.begin(), start.end(), [](char c) { return c > 0 && c < '\a'; });
  return !start.starts_with("\x1F\x8B") && marked_encoding(start).empty() &&
         controls * 100 > std::ssize(start);
}

bool is_log_in_folder(const std::string& path) {
  const Strings others{"*.py",   "*.sh",   "*.cpp",  "*.cu",   "*.h",           "*.md",
                       "*.toml", "*.yaml", "*.yml",  "*.tsv",  "*.pt",          "*.pth",
                       "*.bin",  "*.npy",  "*.ckpt", "*.html", "*.safetensors", "*.sbatch"};
  const auto start =
      os::OpenFile::open(path).and_then([](const os::OpenFile& file) { return file.read_start(4096); });
  return !matches_any(others, path) && !(start && is_binary(*start));
}

class ExplainCommand final : public Subcommand {
public:
  std::string name() const override { return "explain"; }
  std::string help() const override {
    return "Name the root cause in the logs of a failed installation or job";
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        {"logs", "LOG", "The log files or folders of one job (default, or for -: standard input)", &m_logs},
        {"--check", "", "Also check this machine and its Python environment for that cause", &m_check},
        {"--encoding", "NAME", "The logs' encoding if it is not UTF-8, such as CP932, EUC-JP or GBK",
         &m_encoding}};
    append(flags, filtered(m_machine.environment_flags(),
                           [](const Flag& flag) { return flag.name == "--python" || flag.name == "--dir"; }));
    append(flags, m_machine.probe_flags());
    append(flags, m_output.flags());
    return flags;
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    if (m_logs.empty() && os::is_terminal(STDIN_FILENO)) {
      return fail(
          "name a log, or pipe one in: COMMAND 2>&1 | gpuready explain (to paste one, use `explain -`)");
    }
    const auto book = m_output.validate(catalog).and_then([&] { return explain::Rulebook::load(catalog); });
    if (!book) {
      return fail(book.error());
    }
    if (const auto usable = converter(); !usable) {
      return fail("--encoding: {}", usable.error().message);
    }
    for (const std::string& path : m_logs.empty() ? Strings{"-"} : m_logs) {
      const auto read = path != "-" && os::is_folder(path) ? read_folder(path, *book) : read_log(path, *book);
      if (!read) {
        const bool is_message = !os::exists(path) && words(path).size() > 2;
        return fail(
            "{}: {}{}", path == "-" ? "standard input" : path, read.error().message,
            is_message ? ". To explain a message, run `gpuready explain -`, paste it, and press Ctrl-D" : "");
      }
    }
    m_report.findings = explain::diagnose(m_evidence, *book, explain::JobEnd::unknown);
    describe_outcome(catalog);
    return (m_check ? check_machine(*book) : Result<void>()).and_then([&] {
      return m_output.print(m_report, catalog);
    });
  }

private:
  // Each log needs its own converter, because a converter buffers an incomplete character.
  Result<std::optional<TextConverter>> converter() const {
    if (!m_encoding) {
      return std::nullopt;
    }
    return TextConverter::open(*m_encoding).map([](const TextConverter& opened) {
      return std::optional(opened);
    });
  }

  Result<void> read_log(const std::string& path, const explain::Rulebook& book) {
    const std::string name = path == "-" ? "standard input" : path;
    explain::LogScanner scanner(book, m_evidence, name, converter().value());
    return os::read_in_pieces(path, [&](std::string_view piece) { return scanner.feed(piece); })
        .and_then([&] { return scanner.finish(); })
        .and_then([&]() -> Result<void> {
          if (scanner.is_damaged() && m_evidence.files.back().lines == 0) {
            return fail("its gzip data is cut off or corrupt");
          }
          if (scanner.is_damaged()) {
            m_report.skip({cause::unknown_failure},
                          fmt::format("{} is cut off or corrupt; only its start was read", path));
          }
          if (!scanner.is_all_utf8()) {
            m_report.skip(
                {cause::unknown_failure},
                fmt::format("parts of {} are not UTF-8, so messages that are not in English may have "
                            "been missed; name its encoding with --encoding",
                            name));
          }
          return {};
        });
  }

  Result<void> read_folder(const std::string& folder, const explain::Rulebook& book) {
    return os::files_under(folder).and_then([&](const Strings& files) -> Result<void> {
      const Strings logs = filtered(files, is_log_in_folder);
      for (const std::string& path : logs) {
        if (const auto read = read_log(path, book); !read) {
          m_report.skip({cause::unknown_failure},
                        fmt::format("{} was not read: {}", path, read.error().message));
        }
      }
      return logs.empty() ? fail("there is no log in this folder") : Result<void>();
    });
  }

  void describe_outcome(const catalog::Catalog& catalog) {
    std::uint64_t lines = 0;
    for (const explain::LogEvidence::File& file : m_evidence.files) {
      lines += file.lines;
    }
    const std::string read =
        counted(lines, "line") +
        (m_evidence.files.size() > 1 ? " of " + counted(m_evidence.files.size(), "file") : "");
    m_report.success =
        m_report.has_finding(cause::unknown_failure)    ? fmt::format("No known cause in {}.", read)
        : lines == 0                                    ? "The log is empty, so it shows nothing."
        : m_report.count(report::Severity::warning) > 0 ? fmt::format("No certain cause in {}.", read)
                                                        : fmt::format("No failure found in {}.", read);
    if (m_report.count(report::Severity::error) > 0) {
      m_report.failure = fmt::format("Root cause: {}.", catalog.cause.at(m_report.findings.front().id).title);
    }
  }

  Result<void> check_machine(const explain::Rulebook& book) {
    const catalog::Catalog& catalog = *book.catalog;
    return m_machine.probe_request(*this)
        .and_then([&](const probe::ProbeRequest& request) { return probe::take_snapshot(request, catalog); })
        .map([&](const snapshot::Snapshot& snapshot) {
          const report::Report checked =
              checks::run_checks({snapshot, snapshot::target_of(snapshot, catalog), catalog});
          explain::confirm_findings(m_report, checked, book);
          // What is wrong here may account for an error that no rule knows.
          for (report::Finding finding : m_report.has_finding(cause::unknown_failure)
                                             ? checked.findings
                                             : std::vector<report::Finding>()) {
            if (finding.severity == report::Severity::error) {
              finding.severity = report::Severity::warning;
              finding.summary += " This was found on this machine, not in the log.";
              m_report.add(std::move(finding));
            }
          }
        });
  }

  Strings m_logs;
  std::optional<std::string> m_encoding;
  bool m_check = false;
  MachineFlags m_machine;
  Output m_output;
  explain::LogEvidence m_evidence;
  report::Report m_report;
};

}  // namespace

SubcommandPointer make_explain_command() {
  return std::make_unique<ExplainCommand>();
}

}  // namespace gpuready::cli
