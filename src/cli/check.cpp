#include "checks/checks.h"
#include "cli/machine_flags.h"
#include "cli/output.h"
#include "probe/image.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

class CheckCommand final : public Subcommand {
public:
  std::string name() const override { return "check"; }
  std::string help() const override {
    return "Look for faults in this machine and its Python environment; changes nothing (the default)";
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags = m_machine.environment_flags();
    flags.push_back({"--snapshot", "FILE",
                     "Judge a saved snapshot instead of this machine; - reads standard input", &m_snapshot});
    flags.push_back({"--image", "FILE.sif",
                     "Judge the Python inside this Apptainer image, and the GPUs as it sees them", &m_image});
    append(flags, m_machine.target_flags());
    append(flags, m_machine.probe_flags());
    flags.push_back(
        {"--verbose", "", "Show all evidence, and the optional libraries that do not load", &m_verbose});
    append(flags, m_output.flags());
    return flags;
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    const auto snapshot =
        m_output.validate(catalog)
            .and_then([&] {
              return m_snapshot || m_image ? m_machine.machine_request() : m_machine.probe_request(*this);
            })
            .and_then([&](const probe::ProbeRequest& request) -> Result<snapshot::Snapshot> {
              if (m_snapshot && (request.python || !request.projects.empty() || !request.files.is_live())) {
                return fail(
                    "--snapshot holds its own machine and environment, so it cannot be used with --python, "
                    "--root or a path");
              }
              if ((m_snapshot || m_image) && m_machine.names_project()) {
                return fail(
                    "--dir cannot be used with --snapshot or --image, which hold their own environment");
              }
              if (m_image) {
                return snapshot_of_image(request);
              }
              return m_snapshot ? load_snapshot(*m_snapshot) : probe::take_snapshot(request, catalog);
            });
    if (!snapshot) {
      return fail(snapshot.error());
    }
    return judge(*snapshot, catalog).and_then([&](report::Report report) {
      return m_output.print(std::move(report), catalog);
    });
  }

private:
  Result<report::Report> judge(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog) const {
    const CheckedProject& project = m_machine.project();
    const auto saved = m_machine.names_gpus() ? std::nullopt : project.target_for(snapshot, catalog);
    return m_machine.target(snapshot, catalog, saved).map([&](const snapshot::Target& target) {
      report::Report report = checks::run_checks(
          {snapshot, target, catalog, m_verbose ? checks::Detail::verbose : checks::Detail::normal});
      std::vector<report::Row>& rows = report.sections.front().rows;
      append(rows, project.rows());
      if (saved) {
        rows.push_back(
            {"Target", "This machine has no GPU, so the target that `gpuready setup` saved was used."});
        for (const report::Finding& warning : warnings_without_gpu(snapshot, catalog)) {
          std::erase_if(report.skipped,
                        [&](const report::Skipped& skipped) { return skipped.id == warning.id; });
          report.add(warning);
        }
      }
      return report;
    });
  }

  Result<snapshot::Snapshot> snapshot_of_image(const probe::ProbeRequest& request) const {
    if (m_snapshot || !request.files.is_live()) {
      return fail("--image cannot be used with --snapshot or --root");
    }
    // The default would be this shell's environment or ./.venv, which Apptainer lets into the container.
    Strings arguments{"snapshot",         "--no-cache",
                      "--python",         request.python.value_or("python3"),
                      "--driver-timeout", fmt::format("{:.0f}", request.driver_deadline.count())};
    append(arguments, request.projects);
    return probe::run_in_image(*m_image, arguments, request.projects)
        .and_then([](std::string_view output) {
          // The image's start-up scripts may print a greeting first.
          const std::size_t start = output.starts_with('{') ? 0 : output.find("\n{\n");
          return snapshot::read_snapshot(start == std::string_view::npos ? output : output.substr(start));
        })
        .map_error([&](const Error& error) {
          return Error{fmt::format("--image {}: {}", *m_image, error.message)};
        });
  }

  std::optional<std::string> m_image;
  std::optional<std::string> m_snapshot;
  bool m_verbose = false;
  MachineFlags m_machine;
  Output m_output;
};

}  // namespace

SubcommandPointer make_check_command() {
  return std::make_unique<CheckCommand>();
}

}  // namespace gpuready::cli
