#include <array>
#include <set>

#include "report/render.h"
#include "util/message.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::report {
namespace {

// SGR codes.
constexpr std::string_view k_plain;
constexpr std::string_view k_bold = "1";
constexpr std::string_view k_dim = "2";
constexpr std::string_view k_red = "1;31";
constexpr std::string_view k_green = "1;32";
constexpr std::string_view k_yellow = "1;33";
constexpr std::string_view k_blue = "1;34";
constexpr std::string_view k_cyan = "36";
constexpr std::array k_severity_colours{k_red, k_yellow, k_blue};

std::string fixes_key(const Finding& finding) {
  return finding.id.text() +
         join(mapped(finding.fix, [](const Fix& fix) { return fix.text + fix.command.value_or(""); }), "\n");
}

class TerminalWriter {
public:
  explicit TerminalWriter(const TerminalStyle& style) : m_style(style) {}

  std::string take() { return std::move(m_text); }

  void section(const Section& section) {
    if (section.rows.empty() && section.drawing.empty()) {
      return;
    }
    blank_line();
    const std::string indent = section.title.empty() ? "" : "  ";
    if (!section.title.empty()) {
      paragraph("", k_plain, section.title, k_bold);
    }
    std::size_t label_width = 0;
    for (const Row& row : section.rows) {
      label_width = std::max(label_width, display_width(printable(row.label)));
    }
    for (const Row& row : section.rows) {
      const std::string label = printable(row.label);
      if (m_style.width && label_width * 5 > *m_style.width * 2) {
        paragraph(indent, k_plain, label, k_bold);
        paragraph(indent + "  ", k_plain, row.text, k_plain);
      } else {
        paragraph(indent + label + std::string(label_width + 2 - display_width(label), ' '), k_bold, row.text,
                  k_plain);
      }
    }
    for (const std::string& line : section.drawing) {
      verbatim(indent, line, k_plain);
    }
  }

  void finding(const Finding& finding) {
    blank_line();
    const std::string_view colour = k_severity_colours.at(static_cast<std::size_t>(finding.severity));
    paragraph(fmt::format("{} ", severity_label(finding.severity)), colour,
              fmt::format("[{}] {}", finding.id.text(), finding.subject), k_bold);
    if (finding.location) {
      verbatim("  ", finding.location->text(), k_cyan);
    }
    paragraph("  ", k_plain, finding.summary, k_plain);
    for (const std::string& line : finding.evidence) {
      paragraph("    - ", k_dim, line, k_dim);
    }
    if (finding.severity != Severity::note && m_explained.insert(finding.id).second) {
      labelled(tr("Why:"), finding.explanation);
    }
    const std::string fixes = fixes_key(finding);
    if (std::exchange(m_last_fixes, fixes) == fixes && finding.fix.size() > 1) {
      labelled(tr("Fix:"), tr("As above."));
      return;
    }
    for (const Fix& fix : finding.fix) {
      labelled(tr("Fix:"), fix.text);
      if (fix.command) {
        verbatim("         ", *fix.command, k_cyan);
      }
    }
  }

  void skipped(const std::vector<Row>& reasons) {
    if (reasons.empty()) {
      return;
    }
    blank_line();
    paragraph("", k_plain, tr("Not checked"), k_bold);
    for (const Row& reason : reasons) {
      paragraph("  - ", k_plain, fmt::format("{} ({})", reason.text, reason.label), k_plain);
    }
  }

  // Shown only on a terminal, and only under a final report, which is one with a verdict.
  void glossary_hint(const Report& report) {
    if (m_style.width && !report.success.empty() && !report.findings.empty() &&
        report.findings.front().severity != Severity::note) {
      blank_line();
      paragraph("", k_plain, tr("To have the technical words explained:"), k_dim);
      // untranslated: a command
      verbatim("  ", "gpuready causes " + report.findings.front().id.text(), k_dim);
    }
  }

  void verdict(const Report& report) {
    blank_line();
    std::string_view colour = report.count(Severity::warning) > 0 ? k_yellow : k_green;
    if (report.count(Severity::error) > 0) {
      colour = k_red;
    }
    paragraph("", k_plain, report.verdict(), colour);
  }

private:
  std::string coloured(std::string_view text, std::string_view colour) const {
    return m_style.colour && !colour.empty() ? fmt::format("\x1B[{}m{}\x1B[0m", colour, text)
                                             : std::string(text);
  }

  void blank_line() {
    if (!m_text.empty() && !m_text.ends_with("\n\n")) {
      m_text += '\n';
    }
  }

  void labelled(const std::string& label, std::string_view text) {
    paragraph(fmt::format("  {} ", label), k_bold, text, k_plain);
  }

  // Never wraps, so that a command can be pasted.
  void verbatim(std::string_view indent, std::string_view line, std::string_view colour) {
    m_text += fmt::format("{}{}\n", indent, coloured(printable(line), colour));
  }

  // Wraps only at spaces, so that paths stay whole. Later lines are indented by the width of `lead`.
  void paragraph(const std::string& lead, std::string_view lead_colour, std::string_view text,
                 std::string_view colour) {
    const std::size_t indent = display_width(lead);
    const std::string safe = printable(text);
    Strings wrapped;
    for (const std::string_view word : split(safe, ' ')) {
      if (wrapped.empty() ||
          (m_style.width &&
           indent + display_width(wrapped.back()) + 1 + display_width(word) > *m_style.width)) {
        wrapped.emplace_back(word);
      } else {
        wrapped.back().append(" ").append(word);
      }
    }
    for (std::size_t i = 0; i < wrapped.size() && !safe.empty(); ++i) {
      m_text += fmt::format("{}{}\n", i == 0 ? coloured(lead, lead_colour) : std::string(indent, ' '),
                            coloured(wrapped[i], colour));
    }
  }

  const TerminalStyle& m_style;
  std::string m_text;
  std::set<CauseId> m_explained;
  std::string m_last_fixes;
};

}  // namespace

std::string render_terminal(const Report& report, const TerminalStyle& style) {
  TerminalWriter writer(style);
  for (const Section& section : report.sections) {
    writer.section(section);
  }
  for (const Finding& finding : report.findings) {
    writer.finding(finding);
  }
  writer.glossary_hint(report);
  writer.skipped(report.skipped_by_reason());
  if (!report.verdict().empty()) {
    writer.verdict(report);
  }
  return writer.take();
}

}  // namespace gpuready::report
