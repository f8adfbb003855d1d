#include <csignal>

#include "catalog/cause_ids.h"
#include "catalog/topics.h"
#include "explain/explain.h"
#include "explain/scanner.h"
#include "support.h"

namespace gpuready {
namespace {

struct RuleExamples {
  Strings examples;
  std::map<std::string, Strings> examples_of;
  Strings healthy;
  GPUREADY_FIELDS(examples, examples_of, healthy)
};

struct AllExamples {
  std::map<std::string, RuleExamples> rule;
  GPUREADY_FIELDS(rule)
};

const explain::RuleSet& built_in_rules() {
  static const Result<explain::RuleSet> rule_set = explain::RuleSet::load(built_in_catalog());
  REQUIRE_MESSAGE(rule_set.has_value(), (rule_set ? "" : rule_set.error().message));
  return *rule_set;
}

explain::LogEvidence scanned(std::string_view log, std::size_t piece = 1U << 20) {
  explain::LogEvidence evidence;
  explain::LogScanner scanner(built_in_rules(), evidence, "log");
  for (std::size_t at = 0; at < log.size(); at += piece) {
    REQUIRE(scanner.feed(log.substr(at, piece)).has_value());
  }
  REQUIRE(scanner.finish().has_value());
  return evidence;
}

report::Report explained(std::string_view log, std::size_t piece = 1U << 20) {
  report::Report report{
      .findings = explain::diagnose(scanned(log, piece), built_in_rules(), explain::JobResult::unknown)};
  built_in_catalog().explain(report);
  return report;
}

void check_example(const std::string& example, const std::string& cause) {
  // As it stands, and as a launcher and a mail program would pass it on.
  for (const std::string prefix : {"", "> 2026-01-05T10:00:07.123Z 3: "}) {
    const std::string log =
        fmt::format("{}{}", prefix, replace_all(example, "\n", fmt::format("\r\n{}", prefix)));
    const report::Report report = explained(log);
    CAPTURE(log);
    CHECK((report.findings.empty() ? "nothing" : report.findings.front().id.text()) == cause);
    CHECK((report.findings.empty() || !report.findings.front().fix.empty()));
  }
}

bool rule_fires(const explain::Rule& rule, const std::string& example) {
  const explain::RuleSet& rule_set = built_in_rules();
  std::vector<std::uint32_t> triggers;
  for (std::uint32_t id = 0; id < rule_set.triggers.size(); ++id) {
    if (&rule_set.rules[rule_set.triggers[id].rule] == &rule) {
      triggers.push_back(id);
    }
  }
  return any(lines(example), [&](std::string_view line) {
    const std::size_t begin = line.data() - example.data();
    return !explain::match_line(explain::LineContext(example, begin, begin + line.size()), triggers, rule_set)
                .empty();
  });
}

std::optional<explain::PatternMatch> matched(const std::string& pattern, const std::string& line) {
  return explain::find_any(explain::Pattern::compile({pattern}).value(), explain::LogLine(line));
}

}  // namespace

TEST_CASE("every log rule recognises its examples, and its cause comes first with a fix") {
  const AllExamples all_examples = catalog::read_topic<AllExamples>(built_in_catalog(), "logs").value();
  for (const explain::Rule& rule : built_in_rules().rules) {
    const RuleExamples& given = all_examples.rule.at(rule.name);
    CAPTURE(rule.name);
    CHECK_FALSE(given.examples.empty());
    for (const std::string& example : given.examples) {
      CHECK_MESSAGE(rule_fires(rule, example), example);
      if (explain::indicates_failure(rule.spec.role) || rule.spec.role == explain::Role::hint) {
        check_example(example,
                      rule.spec.cause.empty() ? cause::unknown_failure.text() : rule.spec.cause.text());
      }
    }
    for (const auto& entry : given.examples_of) {
      for (const std::string& example : entry.second) {
        check_example(example, entry.first);
      }
    }
    for (const std::string& example : given.healthy) {
      CHECK_MESSAGE(explained(example).count(report::Severity::error) == 0, example);
    }
  }
}

TEST_CASE("log patterns capture words and numbers, and match at the start and end of the message") {
  CHECK(matched("<library>: cannot open", "ImportError: libx.so.1: cannot open it")->captures.at("library") ==
        "libx.so.1");
  CHECK(matched("torch==<version:n>", "torch==2.7.1.")->captures.at("version") == "2.7.1");
  CHECK(matched("named '<name>'", "No module NAMED ‘a.b’")->captures.at("name") == "a.b");
  CHECK(matched("{one|two} * end", "two and the end"));
  CHECK(matched("<#> <unit> allowed", join(Strings(90, "word"), " ") + " 2.8 GiB allowed"));
  CHECK_FALSE(matched("end * two", "two and the end"));
  CHECK(matched("^Killed$", "#7 12.5 [rank3]: Killed"));
  CHECK(matched("^Killed$", "677.2s 4438 Killed"));
  CHECK_FALSE(matched("^Killed$", "nobody was Killed"));
  CHECK_FALSE(matched("^Killed$", "Killed 3 birds"));
  CHECK_FALSE(explain::Pattern::compile({"<a><b> x"}).has_value());
  CHECK_FALSE(explain::Pattern::compile({"x *"}).has_value());
}

TEST_CASE("a log reads the same in pieces of any size") {
  const std::string text =
      "\x1B]0;title\a\x1B[1;31mOSError\x1B[0m: [Errno 28] No \x1B(Bspace left on device\n";
  std::string utf16 = "\xFF\xFE";
  for (const char c : text) {
    utf16.append({c, '\0'});
  }
  for (const std::string& log : {text, utf16}) {
    for (const std::size_t piece : {1, 2, 3, 7}) {
      CHECK(explained(log, piece).findings.at(0).evidence.at(0) ==
            "line 1: OSError: [Errno 28] No space left on device");
    }
  }
}

TEST_CASE("a message is found wherever the scanner's windows happen to end") {
  constexpr std::size_t k_first_edge = 256U << 10;
  constexpr std::size_t k_edge_between_threads = 128U << 10;
  std::vector<std::size_t> places{k_edge_between_threads - 18, k_edge_between_threads - 9,
                                  k_edge_between_threads};
  for (std::size_t before = k_first_edge - 1540; before < k_first_edge + 1540; before += 257) {
    places.push_back(before);
  }
  for (const char filler : {'\n', ' '}) {
    for (const std::size_t before : places) {
      const report::Report report =
          explained(std::string(before, filler) + "Disk quota exceeded" + std::string(40000, filler), 4096);
      REQUIRE(report.findings.size() == 1);
      CHECK(report.findings[0].evidence[0] ==
            fmt::format("line {}: Disk quota exceeded", filler == '\n' ? before + 1 : 1));
    }
  }
}

TEST_CASE("after many lines of one shape, one that differs only in a number that matters is still read") {
  std::string log;
  while (log.size() < (500U << 10)) {
    log += "worker 3 failed (exitcode: -6) local_rank: 0\n";
  }
  log += "worker 3 failed (exitcode: -7) local_rank: 0\n" + std::string(60000, '\n');
  CHECK(explained(log).has_finding(cause::shm_too_small));
}

TEST_CASE("the exit of a process is evidence, and is not quoted as a line of its log") {
  const auto findings_after = [](std::string_view log, explain::ProcessExit exit) {
    explain::LogEvidence evidence;
    explain::LogScanner scanner(built_in_rules(), evidence, "log");
    REQUIRE(scanner.feed(log).and_then([&] { return scanner.finish(exit); }).has_value());
    return explain::diagnose(evidence, built_in_rules(), explain::JobResult::failed);
  };
  const auto cause_after = [&](std::string_view log, explain::ProcessExit exit) {
    return findings_after(log, exit).at(0).id.text();
  };
  CHECK(cause_after("", {128 + SIGKILL, SIGKILL}) == "host-out-of-memory");
  CHECK(cause_after("a line that has no end", {128 + SIGKILL, SIGKILL}) == "host-out-of-memory");
  CHECK(cause_after("loading\n", {137}) == "host-out-of-memory");
  CHECK(cause_after("nvcc -O3 -c attention.cu\n", {137}) == "build-out-of-memory");
  CHECK(cause_after("loading\n", {128 + SIGBUS, SIGBUS}) == "shm-too-small");
  for (const int signal : {SIGSEGV, SIGILL, SIGABRT}) {
    CHECK(cause_after("loading\n", {128 + signal, signal}) == "unknown-failure");
  }
  CHECK(findings_after("loading\n", {1}).at(0).evidence.empty());
  CHECK(findings_after("loading\n", {}).empty());
  CHECK(findings_after("OSError: No space left on device\n", {1}).at(0).evidence ==
        Strings{"line 1: OSError: No space left on device"});
}

TEST_CASE("a log's text alone can be explained") {
  const auto findings = explain::explain_log(
      "ninja: build stopped\nnvcc fatal : Unsupported gpu architecture 'compute_120'", built_in_catalog());
  CHECK(findings.value().at(0).id == cause::nvcc_arch_unsupported);
  CHECK(findings.value().at(0).values.at(fix::cuda) == Strings{"12.8"});
}

}  // namespace gpuready
