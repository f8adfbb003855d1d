#include "cli/planning.h"

#include "util/ranges.h"

namespace gpuready::cli {

std::vector<Flag> PlanningCommand::flags() {
  std::vector<Flag> flags{
      {"packages", "REQUIREMENT",
       "What to install beside the folder's project, such as torch or 'torchvision>=0.22'; '.[NAME]' adds an "
       "extra of the project",
       &m_options.requirements, suggest_packages},
      {"-r,--requirements", "FILE",
       "A requirements.txt, environment.yml or pixi.toml to read; may be repeated",
       &m_options.requirement_files},
      {"--extra", "NAME", "Also install this extra of the project; may be repeated", &m_options.extras},
      {"--group", "NAME", "Also install this dependency group; may be repeated", &m_options.groups},
      {"--without", "NAME", "Leave out the project's lines for this package; '.' is the project itself",
       &m_options.without},
      {"--ignore-source", "NAME", "Do not take this package from the index or URL that the project names",
       &m_options.ignored_sources},
      {"--dir", "DIR", "The project's folder (default: the current one)", &m_folder},
      {"--python", "PYTHON", "A version such as 3.12, or the path of a python", &m_options.python,
       suggest_pythons},
      {"--torch-index", "URL",
       "A mirror of PyTorch's download server: the folder that holds cu126, cu128 and so on",
       &m_options.torch_index},
      {"--volunteer-wheels", "",
       "Also trust ready-made builds from a volunteer, rather than compile for hours",
       &m_options.takes_volunteers},
      {"--upgrade", "", "Choose torch afresh, though the project has one that suits", &m_options.upgrade},
      {"--newest", "", "Take today's releases of unpinned packages, though the project's pins are old",
       &m_options.newest}};
  append(flags, m_machine.target_flags());
  append(flags, m_machine.probe_flags());
  append(flags, m_output.flags());
  return flags;
}

Result<setup::PlanningMachine> PlanningCommand::prepare(const catalog::Catalog& catalog) {
  const setup::ProjectSearch search = project_search(*this, m_folder);
  m_options.command_line = search.command_line;
  m_options.folder = m_folder.value_or(".");
  return m_output.validate(catalog)
      .and_then([&] { return search.require_trusted_start(); })
      .and_then([&] { return m_machine.machine_request(); })
      .and_then([&](probe::ProbeRequest probe) {
        probe.extent = probe::ProbeRequest::Extent::machine;
        probe.asks_driver &= !(m_options.mode == setup::SetupMode::offline && m_machine.names_gpus());
        return probe::take_snapshot(probe, catalog).and_then([&](snapshot::Snapshot snapshot) {
          return m_machine.target(snapshot, catalog).map([&](const snapshot::Target& target) {
            return setup::PlanningMachine{probe, std::move(snapshot), target};
          });
        });
      });
}

}  // namespace gpuready::cli
