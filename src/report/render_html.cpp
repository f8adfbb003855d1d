#include "report/render.h"
#include "util/message.h"

namespace gpuready::report {
namespace {

// The policy lets the page load and run nothing, whatever it holds.
constexpr std::string_view k_page_head = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>gpuready: report on a job</title>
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
</head>
<body>
)";

std::string html_table(const std::vector<Row>& rows) {
  std::string html;
  for (const Row& row : rows) {
    html += fmt::format("<tr><th>{}</th><td>{}</td></tr>\n", html_text(row.label), html_text(row.text));
  }
  return html.empty() ? html : "<table>\n" + html + "</table>\n";
}

std::string html_block(const Strings& content) {
  std::string html;
  for (const std::string& line : content) {
    html += html_text(line) + "\n";
  }
  return html.empty() ? html : "<pre>\n" + html + "</pre>\n";
}

std::string html_finding(const Finding& finding) {
  std::string html =
      fmt::format("<article class=\"{0}\">\n<h3>{0} [{1}] {2}</h3>\n<p>{3}</p>\n{4}<p><b>Why:</b> {5}</p>\n",
                  name_of(finding.severity), html_text(finding.id.text()), html_text(finding.subject),
                  html_text(finding.summary), html_block(finding.evidence), html_text(finding.explanation));
  for (const Fix& fix : finding.fix) {
    html += fmt::format("<p><b>Fix:</b> {}</p>\n{}", html_text(fix.text),
                        fix.command ? html_block({*fix.command}) : "");
  }
  return html + "</article>\n";
}

std::string html_sections(const std::vector<Section>& sections, bool titled) {
  std::string html;
  for (const Section& section : sections) {
    if (section.title.empty() != titled) {
      html += titled ? fmt::format("<h2>{}</h2>\n", html_text(section.title)) : "";
      html += html_table(section.rows) + html_block(section.drawing);
    }
  }
  return html;
}

}  // namespace

std::string render_html(const Report& report, const std::vector<Chart>& charts) {
  std::string html = fmt::format("{}<h1>{}</h1>\n{}", k_page_head, html_text(report.verdict()),
                                 html_sections(report.sections, false));
  for (const Finding& finding : report.findings) {
    html += html_finding(finding);
  }
  for (const Chart& chart : charts) {
    html += render_svg(chart) + "\n";
  }
  html += html_sections(report.sections, true);
  if (!report.skipped.empty()) {
    html += "<h2>Not checked</h2>\n";
  }
  for (const Row& reason : report.skipped_by_reason()) {
    html += fmt::format("<p>{} ({})</p>\n", html_text(reason.text), html_text(reason.label));
  }
  return html + "</body>\n</html>\n";
}

}  // namespace gpuready::report
