#include "cli/output.h"
#include "workflow/commands.h"

namespace gpuready::cli {
namespace {

class DiffCommand final : public Subcommand {
public:
  std::string name() const override { return "diff"; }
  std::string help() const override {
    return tr("Show what differs between snapshots; with many, which is the odd one out");
  }

  std::vector<Flag> flags() override {
    const Flag paths{"snapshots", "FILE", tr("Two or more snapshots, or a folder of .json files"), &m_paths};
    return join_flags({{paths}, m_output.flags()});
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    return m_output.run_and_print(catalog, [&] { return workflow::run_diff(m_paths, catalog); });
  }

private:
  Strings m_paths;
  Output m_output;
};

}  // namespace

SubcommandPointer make_diff_command() {
  return std::make_unique<DiffCommand>();
}

}  // namespace gpuready::cli
