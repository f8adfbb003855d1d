#include "cli/flag_values.h"
#include "cli/machine_flags.h"
#include "cli/output.h"
#include "workflow/commands.h"

namespace gpuready::cli {
namespace {

class CheckCommand final : public Subcommand {
public:
  std::string name() const override { return "check"; }
  std::string help() const override {
    return tr("Look for faults in this machine and its Python environment; changes nothing (the default)");
  }

  std::vector<Flag> flags() override {
    return join_flags(
        {m_machine.environment_flags(),
         {{"--snapshot", "FILE", tr("Judge a saved snapshot instead of this machine; - reads standard input"),
           &m_options.snapshot_file},
          {"--image", "FILE.sif",
           tr("Judge the Python inside this Apptainer image, and the GPUs as it sees them"),
           &m_options.image},
          {"--import", "", tr("Also import the installed packages, which runs their code"),
           &m_options.imports},
          {"--import-timeout", "SECONDS", tr("How long importing one package may take (default: 120)"),
           &m_import_timeout},
          {"--verbose", "", tr("Show all evidence, and the optional libraries that do not load"),
           &m_options.verbose}},
         m_machine.target_flags(),
         m_machine.probe_flags(),
         m_output.flags()});
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    FlagValues values;
    m_options.import_timeout_seconds = values.whole("--import-timeout", m_import_timeout, 86400);
    TRY(values.result());
    return m_machine.options(*this).and_then([&](const workflow::MachineOptions& machine) {
      m_options.machine = machine;
      return m_output.run_and_print(catalog, [&] { return workflow::run_check(m_options, catalog); });
    });
  }

private:
  workflow::CheckOptions m_options;
  std::optional<std::string> m_import_timeout;
  MachineFlags m_machine;
  Output m_output;
};

}  // namespace

SubcommandPointer make_check_command() {
  return std::make_unique<CheckCommand>();
}

}  // namespace gpuready::cli
