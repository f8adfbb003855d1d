#include "reporting.h"

#include "../targets.h"
#include "catalog/redactor.h"
#include "report/render.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

// C0 but for the line break, DEL, and C1 as UTF-8.
bool drives_a_terminal(std::string_view text) {
  unsigned char previous = 0;
  for (const unsigned char byte : text) {
    if ((byte < ' ' && byte != '\n') || byte == 0x7F || (previous == 0xC2 && byte < 0xA0)) {
      return true;
    }
    previous = byte;
  }
  return false;
}

}  // namespace

const catalog::Catalog& fuzzing_catalog() {
  static const catalog::Catalog catalog = catalog::Catalog::load(catalog::embedded_data_files()).value();
  return catalog;
}

std::string render_safely(report::Report report) {
  report.sort_worst_first();
  fuzzing_catalog().explain(report);
  insist(all(report.findings, [](const report::Finding& finding) { return !finding.explanation.empty(); }),
         "every finding is of a known cause");
  insist(!drives_a_terminal(report::render_terminal(report, {.width = 60})), "no control character is shown");
  const std::string markdown =
      report::render_markdown(catalog::Redactor(fuzzing_catalog(), {}).report(report));
  insist(!drives_a_terminal(markdown), "Markdown holds no control character");
  return report::render_json(report);
}

}  // namespace gpuready
