#include "report/render.h"
#include "util/message.h"
#include "util/unicode.h"

namespace gpuready::report {
namespace {

std::string escape_markdown(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (contains("<>&", {&c, 1})) {
      escaped += escape_html({&c, 1});
    } else {
      escaped.append(contains("\\`*_[]|~#$", {&c, 1}) ? "\\" : "").push_back(c);
    }
  }
  return escaped;
}

std::string code_block(const Strings& content, std::string_view language, std::string_view indent) {
  std::string fence = "```";
  std::size_t run = 0;
  // The fence must be longer than any run of backticks in the content.
  for (const char c : join(content, "\n")) {
    run = c == '`' ? run + 1 : 0;
    if (run == fence.size()) {
      fence += '`';
    }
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
                ? fmt::format("  - {}\n", escape_markdown(row.text))
                : fmt::format("- **{}**: {}\n", escape_markdown(row.label), escape_markdown(row.text));
  }
  return text.empty() ? text : text + "\n";
}

std::string markdown_finding(const Finding& finding) {
  std::string text = fmt::format("## {} `{}`: {}\n\n", severity_label(finding.severity), finding.id.text(),
                                 escape_markdown(finding.subject));
  if (finding.location) {
    text += escape_markdown(finding.location->text()) + "\n\n";
  }
  text += escape_markdown(finding.summary) + "\n\n";
  if (!finding.evidence.empty()) {
    text += code_block(finding.evidence, "text", "");
  }
  text += escape_markdown(finding.explanation) + "\n\n";
  for (const Fix& fix : finding.fix) {
    text += fmt::format("- {}\n\n", escape_markdown(fix.text));
    if (fix.command) {
      text += code_block({*fix.command}, "sh", "  ");
    }
  }
  return text;
}

}  // namespace

std::string render_markdown(const Report& report) {
  std::string text = "# gpuready\n\n";
  if (!report.verdict().empty()) {
    text += fmt::format("**{}**\n\n", escape_markdown(report.verdict()));
  }
  for (const Section& section : report.sections) {
    if (!section.title.empty()) {
      text += fmt::format("## {}\n\n", escape_markdown(section.title));
    }
    text += markdown_rows(section.rows);
    if (!section.drawing.empty()) {
      text += code_block(section.drawing, "text", "");
    }
  }
  for (const Finding& finding : report.findings) {
    text += markdown_finding(finding);
  }
  if (!report.skipped.empty()) {
    text += fmt::format("## {}\n\n{}", tr("Not checked"), markdown_rows(report.skipped_by_reason()));
  }
  return std::string(trim(text)) + "\n";
}

}  // namespace gpuready::report
