#include "report/render.h"
#include "util/message.h"
#include "util/unicode.h"

namespace gpuready::report {
namespace {

std::string markdown_text(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (c == '<' || c == '>' || c == '&') {
      escaped += c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;";
    } else {
      escaped.append(contains("\\`*_[]|~#$", {&c, 1}) ? "\\" : "").push_back(c);
    }
  }
  return escaped;
}

std::string code_block(const Strings& content, std::string_view language, std::string_view indent) {
  std::string fence = "```";
  std::size_t run = 0;
  for (const char c : join(content, "\n")) {
    run = c == '`' ? run + 1 : 0;
    fence += run == fence.size() ? "`" : "";
  }
  std::string block = fmt::format("{}{}{}\n", indent, fence, language);
  for (const std::string& line : content) {
    block += fmt::format("{}{}\n", indent, printable(line));
  }
  return block + fmt::format("{}{}\n\n", indent, fence);
}

std::string markdown_rows(const std::vector<Row>& rows) {
  std::string text;
  for (const Row& row : rows) {
    text += row.label.empty()
                ? fmt::format("  - {}\n", markdown_text(row.text))
                : fmt::format("- **{}**: {}\n", markdown_text(row.label), markdown_text(row.text));
  }
  return text.empty() ? text : text + "\n";
}

std::string markdown_finding(const Finding& finding) {
  std::string text = fmt::format("## {} `{}`: {}\n\n{}\n\n", name_of(finding.severity), finding.id.text(),
                                 markdown_text(finding.subject), markdown_text(finding.summary));
  if (!finding.evidence.empty()) {
    text += code_block(finding.evidence, "text", "");
  }
  text += markdown_text(finding.explanation) + "\n\n";
  for (const Fix& fix : finding.fix) {
    text += fmt::format("- {}\n\n", markdown_text(fix.text));
    text += fix.command ? code_block({*fix.command}, "sh", "  ") : "";
  }
  return text;
}

}  // namespace

std::string render_markdown(const Report& report) {
  std::string text = "# gpuready\n\n";
  if (!report.verdict().empty()) {
    text += fmt::format("**{}**\n\n", markdown_text(report.verdict()));
  }
  for (const Section& section : report.sections) {
    text += section.title.empty() ? "" : fmt::format("## {}\n\n", markdown_text(section.title));
    text += markdown_rows(section.rows);
    text += section.drawing.empty() ? "" : code_block(section.drawing, "text", "");
  }
  for (const Finding& finding : report.findings) {
    text += markdown_finding(finding);
  }
  if (!report.skipped.empty()) {
    text += "## Not checked\n\n" + markdown_rows(report.skipped_by_reason());
  }
  return std::string(trim(text)) + "\n";
}

}  // namespace gpuready::report
