#include "cli/flag_values.h"
#include "cli/output.h"
#include "emit/apptainer.h"
#include "emit/host.h"
#include "emit/job.h"
#include "emit/terraform.h"
#include "formats/packaging/package_metadata.h"
#include "install/managed_project.h"
#include "os/files.h"
#include "os/host.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

GPUREADY_ENUM(EmittedKind, job, apptainer, terraform, host)

// "12.8" for "2.10.0+cu128".
std::optional<std::string> cuda_of_project(const std::optional<emit::ImageProject>& project) {
  const std::string torch = project ? project->settings.torch.value_or("") : "";
  const std::string_view digits = split_once(torch, "+cu").second;
  return digits.size() >= 3 && all(digits, is_digit)
             ? std::optional(fmt::format("{}.{}", digits.substr(0, 2), digits.substr(2)))
             : std::nullopt;
}

// This machine's system, if there is a script for it. Each has a name or alias such as "ubuntu24".
std::optional<std::string> own_system(const emit::HostFacts& facts) {
  auto release = formats::parse_settings(os::read_text("/etc/os-release").value_or(""));
  const std::string name =
      fmt::format("{}{}", unquote(release["id"]), split_once(unquote(release["version_id"]), ".").first);
  const auto* entry = first(
      facts.system, [&](const auto& each) { return each.first == name || has(each.second.aliases, name); });
  return entry != nullptr ? std::optional(entry->first) : std::nullopt;
}

Suggestions suggest_systems(const catalog::Catalog& catalog) {
  const auto knowledge = emit::HostKnowledge::load(catalog);
  return knowledge ? suggest_titled(knowledge->host.system) : Suggestions();
}

class EmitCommand final : public Subcommand {
public:
  std::string name() const override { return "emit"; }
  std::string help() const override {
    return "Print a file that runs the work elsewhere: a job script, a container, a cloud machine or its "
           "set-up";
  }
  Strings* trailing_command() override { return &m_command; }

  // Each flag's help starts with the kinds that take it.
  std::vector<Flag> flags() override {
    return {
        {"kind", "KIND",
         "job (a batch script; its command follows --), apptainer (a container's definition), terraform (a "
         "cloud machine) or host (a script that installs the driver, toolkit and compilers)",
         &m_kind, suggest_words(value_names(EmittedKind()))},
        {"--site", "SITE", "job, terraform: abci3, miyabi, slurm, pbs, gcp, aws, or a TOML file", &m_site,
         [this](const catalog::Catalog& catalog) { return sites_for_kind(catalog); }},
        {"--resource", "NAME", "job, terraform: the queue, partition or machine type", &m_resource,
         [this](const catalog::Catalog& catalog) { return suggest_resources(m_site.value_or(""), catalog); }},
        {"--account", "NAME", "job, terraform: the group, account or GCP project that pays", &m_account},
        {"--name", "NAME", "job, terraform: its name", &m_name},
        {"--time", "H:MM:SS", "job: how long it may run", &m_time},
        {"--nodes", "N", "job: how many nodes (default 1)", &m_nodes},
        {"--gpus", "N", "job: GPUs on each node (default: all of the resource's, else 1)", &m_gpus},
        {"--cpus", "N", "job: CPUs on each node (default: the resource's, else 4 for each GPU)", &m_cpus},
        {"--memory", "GB", "job: main memory on each node, for slurm and pbs", &m_memory},
        {"--module", "NAME", "job: a further module to load; may be repeated", &m_modules},
        {"--env", "NAME=VALUE", "job: a variable to set; may be repeated", &m_variables},
        {"--secret", "NAME=FILE",
         "job: a variable, such as a token, that the job reads from a file when it starts; may be repeated",
         &m_secrets},
        {"--image", "FILE.sif", "job: run inside this Apptainer image", &m_image},
        {"--spot", "", "terraform: a cheaper machine that the cloud may stop; its disk stays", &m_spot},
        {"--zone", "ZONE", "terraform: where the machine stands", &m_zone},
        {"--disk", "GB", "terraform: the disk's size (default: from the GPUs' memory)", &m_disk},
        {"--os", "SYSTEM",
         "host: al2023, ubuntu2204, ubuntu2404, debian12, rhel9 or rocky9 (default: this machine's)",
         &m_system, suggest_systems},
        {"--toolkit", "VERSION",
         "host: the CUDA toolkit (default: that of the project's torch, else the driver's)", &m_toolkit,
         suggest_toolkits},
        {"--reboot", "", "host: let the script reboot the machine when it must", &m_reboots},
        {"--gpu", "NAME", "host, apptainer: the GPU that it is for", &m_gpu, suggest_gpus},
        {"--driver", "VERSION", "host, apptainer: the driver, such as 580", &m_driver},
        {"--base", "IMAGE", "apptainer: the Ubuntu or Debian image to start from", &m_base},
        {"--dir", "DIR", "job, apptainer, host: the project's folder (default: the current one)", &m_folder}};
  }

  bool takes(const Flag& flag) const override {
    return flag.is_positional() || contains(split_once(flag.help, ":").first, lower(m_kind.value_or("")));
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    FlagValues values;
    values.require(m_kind.has_value(), "emit needs a kind: job, apptainer, terraform or host");
    const EmittedKind kind = values.choice("emit", m_kind, EmittedKind::job);
    for (const Flag& flag : flags()) {
      values.require(!is_given(flag) || takes(flag),
                     fmt::format("{} is not for `emit {}`, but for: {}", flag.name, name_of(kind),
                                 split_once(flag.help, ":").first));
    }
    values.require(kind == EmittedKind::job || m_command.empty(), "only `emit job` takes a command");
    if (const auto usable = m_folder ? os::require_folder(*m_folder) : Result<void>(); !usable) {
      return fail("--dir {}: {}", *m_folder, usable.error().message);
    }
    return values.result()
        .and_then([&] {
          return kind == EmittedKind::terraform ? Result<void>()
                                                : project_search(*this, m_folder).require_trusted_start();
        })
        .and_then([&] { return emit(kind, catalog); })
        .and_then([](const emit::Emitted& emitted) {
          std::for_each(emitted.remarks.begin(), emitted.remarks.end(), os::print_progress);
          return print_output(emitted.text);
        })
        .map([] { return 0; });
  }

private:
  using Text = std::optional<std::string>;

  static bool is_given(const Flag& flag) {
    if (bool* const* toggle = std::get_if<bool*>(&flag.destination)) {
      return **toggle;
    }
    if (Strings* const* list = std::get_if<Strings*>(&flag.destination)) {
      return !(*list)->empty();
    }
    return std::get<Text*>(flag.destination)->has_value();
  }

  Suggestions sites_for_kind(const catalog::Catalog& catalog) const {
    catalog::Sites sites = catalog::Sites::load(catalog).value_or(catalog::Sites());
    std::erase_if(sites.site, [&](const auto& entry) {
      return m_kind && (lower(*m_kind) == "job" ? entry.second.scheduler : entry.second.terraform).empty();
    });
    return suggest_titled(sites.site);
  }

  std::string project_file(std::string_view name) const { return join_path(m_folder.value_or("."), name); }

  Result<std::optional<emit::ImageProject>> read_planned_project() const {
    const bool is_separate = os::exists(project_file(join_path(plan::k_separate_folder, "pyproject.toml")));
    return install::ManagedProject::open(is_separate ? project_file(plan::k_separate_folder)
                                                     : m_folder.value_or("."))
        .map([&](const install::ManagedProject& managed) -> std::optional<emit::ImageProject> {
          if (!managed.text) {
            return std::nullopt;
          }
          emit::ImageProject project{managed.settings, is_separate, managed.is_workspace(),
                                     managed.builds_with_torch()};
          project.settings.env =
              install::ManagedProject::open(m_folder.value_or(".")).value_or(managed).settings.env;
          return project;
        });
  }

  // A job or a host needs no project, so one that setup could not manage stands in nobody's way.
  std::optional<std::string> project_cuda() const {
    return cuda_of_project(read_planned_project().value_or(std::nullopt));
  }

  Result<catalog::Site> read_site(catalog::Sites& sites, const catalog::Catalog& catalog) const {
    if (!m_site) {
      return fail(
          "--site is needed: a TOML file, or one of {}",
          join(mapped(sites_for_kind(catalog), [](const Suggestion& site) { return site.word; }), ", "));
    }
    return sites_named(*m_site, sites).and_then([&](const Strings& names) -> Result<catalog::Site> {
      if (names.size() > 1) {
        return fail("--site {}: it holds several sites; put it under GPUREADY_DATA and name one", *m_site);
      }
      return sites.site.at(names.front());
    });
  }

  Result<emit::Emitted> emit(EmittedKind kind, const catalog::Catalog& catalog) const {
    const auto knowledge = emit::HostKnowledge::load(catalog);
    if (!knowledge) {
      return fail(knowledge.error());
    }
    if (kind == EmittedKind::apptainer) {
      return image_request().and_then([&](const emit::ImageRequest& request) {
        return emit::emit_apptainer(request, knowledge->image, catalog);
      });
    }
    if (kind == EmittedKind::host) {
      const Text system = m_system ? m_system : own_system(knowledge->host);
      return system ? emit::emit_host({*system, m_gpu, m_driver, m_toolkit, project_cuda(), m_reboots},
                                      knowledge->host, catalog)
                    : fail("--os is needed: one of {}",
                           join(mapped(knowledge->host.system, [](const auto& entry) { return entry.first; }),
                                ", "));
    }
    auto sites = catalog::Sites::load(catalog);
    const auto site = sites.and_then([&](catalog::Sites& known) { return read_site(known, catalog); });
    if (!site) {
      return fail(site.error());
    }
    if (kind == EmittedKind::job) {
      return job_request().and_then(
          [&](const emit::JobRequest& request) { return emit::emit_job(request, *site, *sites, catalog); });
    }
    FlagValues values;
    const emit::MachineRequest request{m_resource, m_spot ? catalog::Tariff::spot : catalog::Tariff::regular,
                                       m_name,     m_account,
                                       m_zone,     values.whole("--disk", m_disk, 16384)};
    return values.result().and_then(
        [&] { return emit::emit_terraform(request, *site, knowledge->host, catalog); });
  }

  Result<emit::JobRequest> job_request() const {
    FlagValues values;
    const auto seconds = emit::parse_walltime(m_time.value_or(""));
    values.require(seconds.has_value(),
                   m_time ? fmt::format("--time {}: expected H:MM:SS, such as 2:30:00", *m_time)
                          : "--time is needed, as in --time 2:30:00");
    values.require(!m_command.empty() && !m_command.front().empty(),
                   "the job needs a command after --, as in: -- train.py --epochs 3");
    emit::JobRequest request{.resource = m_resource,
                             .account = m_account,
                             .name = m_name,
                             .image = m_image,
                             .nodes = static_cast<int>(values.whole("--nodes", m_nodes, 100'000).value_or(1)),
                             .gpus = values.whole("--gpus", m_gpus, 1024),
                             .cpus = values.whole("--cpus", m_cpus, 100'000),
                             .memory_gb = values.whole("--memory", m_memory, 1'000'000),
                             .seconds = seconds.value_or(0),
                             .modules = m_modules,
                             .variables = m_variables,
                             .secrets = m_secrets,
                             .command = m_command,
                             .cuda = project_cuda(),
                             .own_folder = parent_of(os::own_path()),
                             .names_project = m_folder.has_value()};
    return values.result().map([&] { return request; });
  }

  Result<emit::ImageRequest> image_request() const {
    return read_planned_project().and_then(
        [&](const std::optional<emit::ImageProject>& project) -> Result<emit::ImageRequest> {
          emit::ImageRequest request{project,
                                     std::nullopt,
                                     os::exists(project_file(".python-version")),
                                     cuda_of_project(project),
                                     m_base,
                                     m_gpu,
                                     m_driver,
                                     os::own_path()};
          if (const std::string path = project_file(
                  join_path(project && project->is_separate ? plan::k_separate_folder : "", "uv.lock"));
              !os::is_absent(path)) {
            const auto lock = os::read_text(path);
            if (!lock) {
              return fail("{}: {}", path, lock.error().message);
            }
            request.lock = *lock;
          }
          return request;
        });
  }

  Text m_kind, m_site, m_resource, m_account, m_name, m_time, m_nodes, m_gpus, m_cpus, m_memory, m_image;
  Text m_zone, m_disk, m_system, m_toolkit, m_gpu, m_driver, m_base, m_folder;
  Strings m_modules;
  Strings m_variables;
  Strings m_secrets;
  Strings m_command;
  bool m_spot = false;
  bool m_reboots = false;
};

}  // namespace

SubcommandPointer make_emit_command() {
  return std::make_unique<EmitCommand>();
}

}  // namespace gpuready::cli
