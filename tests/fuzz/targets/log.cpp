#include "../targets.h"
#include "explain/explain.h"
#include "explain/scanner.h"
#include "reporting.h"

namespace gpuready {
namespace {

// The report, as JSON, on a log that arrives in pieces of the given size.
std::string explain_in_pieces(std::string_view log, std::size_t piece, explain::JobResult end) {
  static const explain::RuleSet rule_set = explain::RuleSet::load(fuzzing_catalog()).value();
  explain::LogEvidence evidence;
  explain::LogScanner scanner(rule_set, evidence, "log");
  Result<void> read;
  for (std::size_t at = 0; read && at < log.size(); at += piece) {
    read = scanner.feed(log.substr(at, piece));
  }
  read = read.and_then([&] { return scanner.finish(); });
  if (!read) {
    return read.error().message;
  }
  for (const explain::RuleMatch& match : evidence.matches) {
    insist(match.line >= 1 && match.line <= evidence.files.front().lines, "a quoted line exists");
  }
  return render_safely(
      {.findings = explain::diagnose(evidence, rule_set, end),
       .success = fmt::format("{} lines, {}", evidence.files.front().lines, scanner.is_damaged())});
}

}  // namespace

void fuzz_log(std::string_view bytes) {
  const std::size_t choice = std::hash<std::string_view>()(bytes);
  const auto end = static_cast<explain::JobResult>(choice % 3);
  std::string log;
  // Inputs are short, so some are put where the scanner first moves its window on.
  if (choice / 3 % 32 == 0) {
    const std::string quiet_line = std::string(1023, '.') + "\n";
    for (int line = 0; line < 280; ++line) {
      log += quiet_line;
    }
    log.insert((256U << 10) - bytes.size() % 1024 / 2, bytes);
    bytes = log;
  }
  const std::size_t piece = (1 + choice / 96 % 7) * (log.empty() ? 1 : 1021);
  insist(explain_in_pieces(bytes, bytes.size(), end) == explain_in_pieces(bytes, piece, end),
         "how a log is cut into pieces changes nothing");
}

}  // namespace gpuready
