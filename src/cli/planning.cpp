#include "cli/planning.h"

#include "util/ranges.h"

namespace gpuready::cli {

std::vector<Flag> PlanningCommand::flags() {
  std::vector<Flag> flags{
      {"packages", "REQUIREMENT",
       tr("What to install beside the folder's project, such as torch or 'torchvision>=0.22'; '.[NAME]' adds "
          "an extra of the project"),
       &m_options.requirements, suggest_packages},
      {"-r,--requirements", "FILE",
       tr("A requirements.txt, environment.yml or pixi.toml to read; may be repeated"),
       &m_options.requirement_files},
      {"--extra", "NAME", tr("Also install this extra of the project; may be repeated"), &m_options.extras},
      {"--group", "NAME", tr("Also install this dependency group; may be repeated"), &m_options.groups},
      {"--without", "NAME", tr("Leave out the project's lines for this package; '.' is the project itself"),
       &m_options.without},
      {"--ignore-source", "NAME", tr("Do not take this package from the index or URL that the project names"),
       &m_options.ignored_sources},
      {"--dir", "DIR", tr("The project's folder (default: the current one)"), &m_options.named_folder},
      {"--python", "PYTHON", tr("A version such as 3.12, or the path of a python"), &m_options.python,
       suggest_pythons},
      {"--torch-index", "URL",
       tr("A mirror of PyTorch's download server: the folder that holds cu126, cu128 and so on"),
       &m_options.torch_index},
      {"--volunteer-wheels", "",
       tr("Also trust ready-made builds from a volunteer, rather than compile for hours"),
       &m_options.allows_volunteer_wheels},
      {"--upgrade", "", tr("Choose torch afresh, though the project has one that suits"), &m_options.upgrade},
      {"--newest", "", tr("Take today's releases of unpinned packages, though the project's pins are old"),
       &m_options.newest}};
  append(flags, m_machine.target_flags());
  append(flags, m_machine.probe_flags());
  append(flags, m_output.flags());
  return flags;
}

Result<setup::MachineOptions> PlanningCommand::prepare(const catalog::Catalog& catalog) {
  m_options.command_line = project_search(*this, m_options.named_folder).command_line;
  const auto choose_target = [&](const snapshot::Snapshot& snapshot) {
    return m_machine.target(snapshot, catalog);
  };
  TRY(m_output.validate(catalog));
  const probe::ProbeRequest probe = TRY(m_machine.machine_request());
  return setup::MachineOptions{probe, m_machine.names_gpus(), choose_target};
}

}  // namespace gpuready::cli
