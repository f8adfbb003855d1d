#include "cli/dialog.h"

#include <unistd.h>

#include <array>

#include "cli/output.h"
#include "os/descriptor.h"
#include "os/terminal.h"
#include "util/ranges.h"

namespace gpuready::cli {

bool can_ask() {
  return os::is_terminal(STDIN_FILENO) && os::is_terminal(STDERR_FILENO);
}

void show_preview(report::Report preview, const catalog::Catalog& catalog) {
  preview.sort_worst_first();
  catalog.explain(preview);
  os::write_all(STDERR_FILENO, "\n" + report::render_terminal(preview, style_of(STDERR_FILENO)) + "\n");
}

bool user_agrees(const std::string& question) {
  os::write_all(STDERR_FILENO, question + " ");
  std::array<char, 256> line{};
  if (read(STDIN_FILENO, line.data(), line.size() - 1) <= 0) {
    return false;
  }
  return has(Strings{"", "y", "yes"}, lower(trim(line.data())));
}

}  // namespace gpuready::cli
