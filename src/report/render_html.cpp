#include "report/render.h"
#include "util/message.h"

namespace gpuready::report {
namespace {

// The Content-Security-Policy stops the page from loading or running anything, whatever the report contains.
// untranslated: HTML
constexpr std::string_view k_page_head = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; } h2 { font-size: 1.1rem; margin-top: 2rem; } h3 { font-size: 1rem; margin: .5rem 0; }
th { text-align: left; vertical-align: top; padding-right: 1.2rem; white-space: nowrap; }
td, p, h3, pre { overflow-wrap: anywhere; }
pre { background: #8882; padding: .5rem .7rem; white-space: pre-wrap; font-size: 13px; }
article { border-left: 4px solid #0072b2; padding: 0 1rem; margin: 1.2rem 0; }
article.error { border-color: #d32f2f; } article.warning { border-color: #e69f00; }
figure { margin: 1.2rem 0; } .key { margin-left: .8rem; white-space: nowrap; }
svg { width: 100%; font-size: 12px; fill: currentColor; }
polyline { fill: none; stroke-width: 1.8; stroke-linejoin: round; }
.grid { stroke: #8884; } .limit { stroke: #888; stroke-dasharray: 5 4; }
</style>
)";

std::string html_table(const std::vector<Row>& rows) {
  std::string html;
  for (const Row& row : rows) {
    html += fmt::format("<tr><th>{}</th><td>{}</td></tr>\n", escape_html(row.label), escape_html(row.text));
  }
  return html.empty() ? html : "<table>\n" + html + "</table>\n";
}

std::string html_block(const Strings& content) {
  std::string html;
  for (const std::string& line : content) {
    html += escape_html(line) + "\n";
  }
  return html.empty() ? html : "<pre>\n" + html + "</pre>\n";
}

std::string html_paragraph(const std::string& label, const std::string& text) {
  return fmt::format("<p><b>{}</b> {}</p>\n", escape_html(label), escape_html(text));
}

std::string html_heading(const std::string& title) {
  return fmt::format("<h2>{}</h2>\n", escape_html(title));
}

std::string html_finding(const Finding& finding) {
  // untranslated: HTML
  std::string html = fmt::format("<article class=\"{}\">\n<h3>{} [{}] {}</h3>\n", name_of(finding.severity),
                                 escape_html(severity_label(finding.severity)),
                                 escape_html(finding.id.text()), escape_html(finding.subject));
  if (finding.location) {
    html += fmt::format("<p><code>{}</code></p>\n", escape_html(finding.location->text()));
  }
  html += fmt::format("<p>{}</p>\n", escape_html(finding.summary));
  html += html_block(finding.evidence) + html_paragraph(tr("Why:"), finding.explanation);
  for (const Fix& fix : finding.fix) {
    html += html_paragraph(tr("Fix:"), fix.text);
    if (fix.command) {
      html += html_block({*fix.command});
    }
  }
  return html + "</article>\n";
}

}  // namespace

std::string render_html(const Report& report, const std::vector<Chart>& charts) {
  std::string html = fmt::format("{}<title>{}</title>\n</head>\n<body>\n<h1>{}</h1>\n", k_page_head,
                                 escape_html(tr("gpuready: report on a job")), escape_html(report.verdict()));
  for (const Section& section : report.sections) {
    if (section.title.empty()) {
      html += html_table(section.rows) + html_block(section.drawing);
    }
  }
  for (const Finding& finding : report.findings) {
    html += html_finding(finding);
  }
  for (const Chart& chart : charts) {
    html += render_svg(chart) + "\n";
  }
  for (const Section& section : report.sections) {
    if (!section.title.empty()) {
      html += html_heading(section.title) + html_table(section.rows) + html_block(section.drawing);
    }
  }
  if (!report.skipped.empty()) {
    html += html_heading(tr("Not checked"));
  }
  for (const Row& reason : report.skipped_by_reason()) {
    html += fmt::format("<p>{} ({})</p>\n", escape_html(reason.text), escape_html(reason.label));
  }
  return html + "</body>\n</html>\n";
}

}  // namespace gpuready::report
