#include "cli/flag_values.h"
#include "cli/output.h"
#include "os/terminal.h"
#include "workflow/commands.h"

namespace gpuready::cli {
namespace {

GPUREADY_ENUM(FileKind, job, apptainer, terraform, host)

// A flag, and the kinds of file that accept it.
struct KindFlag {
  std::string_view kinds;
  Flag flag;
};

Suggestions suggest_systems(const catalog::Catalog& catalog) {
  const auto knowledge = emit::HostKnowledge::load(catalog);
  return knowledge ? suggest_titled(knowledge->host.system) : Suggestions();
}

class EmitCommand final : public Subcommand {
public:
  std::string name() const override { return "emit"; }
  std::string help() const override {
    return tr(
        "Print a file that runs the work elsewhere: a job script, a container, a cloud machine or its "
        "set-up");
  }
  Strings* trailing_command() override { return &m_script.command; }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        {"kind", "KIND",
         tr("job (a batch script; its command follows --), apptainer (a container's definition), terraform "
            "(a cloud machine) or host (a script that installs the driver, toolkit and compilers)"),
         &m_kind, suggest_words(value_names(FileKind()))}};
    for (KindFlag& each : kind_flags()) {
      each.flag.help = fmt::format("{}: {}", join(names_in_list(each.kinds), ", "), each.flag.help);
      flags.push_back(each.flag);
    }
    return flags;
  }

  std::vector<Flag> applicable_flags() override {
    std::vector<Flag> applicable = flags();
    for (const KindFlag& each : kind_flags()) {
      std::erase_if(applicable,
                    [&](const Flag& flag) { return flag.name == each.flag.name && !accepts(each); });
    }
    return applicable;
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    FlagValues values;
    values.require(m_kind.has_value(), tr("emit needs a kind: job, apptainer, terraform or host"));
    const FileKind kind = values.choice<FileKind>("emit", m_kind).value_or(FileKind::job);
    for (const KindFlag& each : kind_flags()) {
      values.require(!each.flag.is_given() || accepts(each),
                     tr("{flag} is not for `emit {kind}`, but for: {kinds}", each.flag.name, name_of(kind),
                        join(names_in_list(each.kinds), ", ")));
    }
    values.require(kind == FileKind::job || m_script.command.empty(), tr("only `emit job` takes a command"));
    if (!m_site && (kind == FileKind::job || kind == FileKind::terraform)) {
      const Strings sites = mapped(sites_for_kind(catalog), [](const Suggestion& site) { return site.word; });
      values.require(false, tr("--site is needed: a TOML file, or one of {sites}", join(sites, ", ")));
    }
    parse_numbers(values);
    TRY(values.result());
    const emit::GeneratedFile file = TRY(generate(kind, catalog));
    std::for_each(file.remarks.begin(), file.remarks.end(), os::print_to_stderr);
    return print_and_succeed(file.text);
  }

private:
  std::vector<KindFlag> kind_flags() {
    const Suggester sites = [this](const catalog::Catalog& catalog) { return sites_for_kind(catalog); };
    const Suggester resources = [this](const auto& catalog) {
      return suggest_resources(m_site.value_or(""), catalog);
    };
    return {
        {"job,terraform",
         {"--site", "SITE", tr("abci3, miyabi, slurm, pbs, gcp, aws, or a TOML file"), &m_site, sites}},
        {"job,terraform",
         {"--resource", "NAME", tr("the queue, partition or machine type"), &m_script.resource, resources}},
        {"job,terraform",
         {"--account", "NAME", tr("the group, account or GCP project that pays"), &m_script.account}},
        {"job,terraform", {"--name", "NAME", tr("its name"), &m_script.name}},
        {"job", {"--time", "H:MM:SS", tr("how long it may run"), &m_time}},
        {"job",
         {"--warn-before", "TIME",
          tr("signal the ranks so long before that time is up, so that they can save"), &m_warn_before}},
        {"job", {"--nodes", "N", tr("how many nodes (default 1)"), &m_nodes}},
        {"job", {"--gpus", "N", tr("GPUs on each node (default: all of the resource's, else 1)"), &m_gpus}},
        {"job",
         {"--cpus", "N", tr("CPUs on each node (default: the resource's, else 4 for each GPU)"), &m_cpus}},
        {"job", {"--memory", "GB", tr("main memory on each node, for slurm and pbs"), &m_memory}},
        {"job", {"--module", "NAME", tr("a further module to load; may be repeated"), &m_script.modules}},
        {"job", {"--env", "NAME=VALUE", tr("a variable to set; may be repeated"), &m_script.variables}},
        {"job",
         {"--secret", "NAME=FILE",
          tr("a variable, such as a token, that the job reads from a file when it starts; may be repeated"),
          &m_script.secrets}},
        {"job", {"--image", "FILE.sif", tr("run inside this Apptainer image"), &m_script.image}},
        {"terraform",
         {"--spot", "", tr("a cheaper machine that the cloud may stop; its disk stays"), &m_spot}},
        {"terraform", {"--zone", "ZONE", tr("where the machine stands"), &m_zone}},
        {"terraform", {"--disk", "GB", tr("the disk's size (default: from the GPUs' memory)"), &m_disk}},
        {"host",
         {"--os", "SYSTEM",
          tr("al2023, ubuntu2204, ubuntu2404, debian12, rhel9 or rocky9 (default: this machine's)"),
          &m_host.system, suggest_systems}},
        {"host",
         {"--toolkit", "VERSION",
          tr("the CUDA toolkit (default: that of the project's torch, else the driver's)"), &m_host.toolkit,
          suggest_toolkits}},
        {"host", {"--reboot", "", tr("let the script reboot the machine when it must"), &m_host.reboots}},
        {"host,apptainer", {"--gpu", "NAME", tr("the GPU that it is for"), &m_host.gpu, suggest_gpus}},
        {"host,apptainer", {"--driver", "VERSION", tr("the driver, such as 580"), &m_host.driver}},
        {"apptainer", {"--base", "IMAGE", tr("the Ubuntu or Debian image to start from"), &m_base}},
        {"job,apptainer,host",
         {"--dir", "DIR", tr("the project's folder (default: the current one)"), &m_folder}}};
  }

  bool accepts(const KindFlag& flag) const {
    return !m_kind || has(names_in_list(flag.kinds), lower(*m_kind));
  }

  Suggestions sites_for_kind(const catalog::Catalog& catalog) const {
    catalog::Sites sites = catalog::Sites::load(catalog).value_or(catalog::Sites());
    std::erase_if(sites.site, [&](const auto& entry) {
      return m_kind && (lower(*m_kind) == "job" ? entry.second.scheduler : entry.second.terraform).empty();
    });
    return suggest_titled(sites.site);
  }

  void parse_numbers(FlagValues& values) {
    if (m_time) {
      m_script.seconds = emit::parse_walltime(*m_time);
      values.require(m_script.seconds.has_value(),
                     tr("--time {text}: expected H:MM:SS, such as 2:30:00", *m_time));
    }
    if (const auto seconds = values.duration("--warn-before", m_warn_before)) {
      m_script.warn_before = static_cast<std::int64_t>(*seconds);
      values.require(!m_script.seconds || m_script.warn_before < m_script.seconds,
                     tr("--warn-before {text}: that is not shorter than --time", *m_warn_before));
    }
    m_script.nodes = static_cast<int>(values.whole("--nodes", m_nodes, 100'000).value_or(1));
    m_script.gpus = values.whole("--gpus", m_gpus, 1024);
    m_script.cpus = values.whole("--cpus", m_cpus, 100'000);
    m_script.memory_gb = values.whole("--memory", m_memory, 1'000'000);
    m_disk_gb = values.whole("--disk", m_disk, 16384);
  }

  Result<emit::GeneratedFile> generate(FileKind kind, const catalog::Catalog& catalog) {
    const setup::ProjectSearch search = project_search(*this, m_folder);
    switch (kind) {
      case FileKind::job:
        return workflow::run_emit(m_script, *m_site, search, catalog);
      case FileKind::apptainer:
        return workflow::run_emit(emit::ImageRequest{m_base, m_host.gpu, m_host.driver}, search, catalog);
      case FileKind::host:
        return workflow::run_emit(m_host, search, catalog);
      default:
        const catalog::Tariff tariff = m_spot ? catalog::Tariff::spot : catalog::Tariff::regular;
        return workflow::run_emit(
            {m_script.resource, tariff, m_script.name, m_script.account, m_zone, m_disk_gb}, *m_site,
            catalog);
    }
  }

  // These also hold the flags that they share with terraform and apptainer.
  emit::BatchScriptRequest m_script;
  emit::HostScriptRequest m_host;
  FlagValues::Text m_kind, m_site, m_time, m_warn_before, m_nodes, m_gpus, m_cpus, m_memory, m_zone, m_disk,
      m_base, m_folder;
  std::optional<std::int64_t> m_disk_gb;
  bool m_spot = false;
};

}  // namespace

SubcommandPointer make_emit_command() {
  return std::make_unique<EmitCommand>();
}

}  // namespace gpuready::cli
