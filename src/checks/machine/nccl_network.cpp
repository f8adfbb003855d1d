// Whether this machine has the network, plugin and interfaces that NCCL's settings ask for.
#include "checks/fix_values.h"
#include "checks/nccl_version.h"
#include "checks/registry.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

// NCCL's filter is a comma-separated list of prefixes. A leading ^ excludes them, and = makes them exact.
bool filter_selects(std::string_view filter, const std::string& device) {
  const bool excludes = filter.starts_with('^');
  filter.remove_prefix(excludes ? 1 : 0);
  const bool exact = filter.starts_with('=');
  filter.remove_prefix(exact ? 1 : 0);
  return excludes != any(split(filter, ','), [&](std::string_view entry) {
           const std::string_view name = split_once(entry, ":").first;
           return !name.empty() && (exact ? device == name : device.starts_with(name));
         });
}

Strings working_devices(const std::vector<snapshot::NetworkDevice>& devices) {
  return mapped(filtered(devices, [](const snapshot::NetworkDevice& device) { return device.up; }),
                [](const snapshot::NetworkDevice& device) { return device.name; });
}

class NcclNetworkChecker {
public:
  NcclNetworkChecker(const CheckInput& input, Report& report) : m_input(input), m_report(report) {
    const auto known = input.catalog.nccl.network.find(lower(m_forced_name.value_or("")));
    m_forced = known != input.catalog.nccl.network.end() ? &known->second : nullptr;
    // A login node's network says little about the compute nodes'.
    const snapshot::Surroundings& host = input.snapshot.machine.surroundings;
    if (host.scheduler && !host.in_job && (input.target.named || input.target.gpus.empty())) {
      m_failure_severity = Severity::warning;
    }
  }

  void run() {
    check_plugin();
    check_shim();
    check_socket_filter();
    check_rdma_filter();
  }

private:
  std::string describe(const std::string& name) const { return m_input.snapshot.describe_variable(name); }
  bool needs_rdma() const { return m_forced != nullptr && m_forced->needs_rdma; }

  const snapshot::NetworkDevice* device_with_unused_plugin() const {
    return first(m_nccl.rdma_devices,
                 [](const snapshot::NetworkDevice& device) { return device.up && device.plugin_off_path; });
  }

  void check_unused_plugin() {
    const snapshot::NetworkDevice* device = device_with_unused_plugin();
    if (device == nullptr || m_forced_name) {
      return;
    }
    const std::string& plugin = *device->plugin_off_path;
    m_report.add({cause::nccl_net_plugin,
                  Severity::warning,
                  std::string(file_name(plugin)),
                  tr("This machine has a fast network device (EFA), but NCCL's plugin for it is on no search "
                     "path. Between nodes, NCCL will use slow sockets."),
                  {tr("NCCL can use {device} only through a plugin", device->name),
                   tr("the loader does not find {plugin}", plugin)},
                  {{fix::folder, {parent_of(plugin)}}}});
  }

  void check_plugin() {
    const bool needs_plugin = m_forced_name && (m_forced == nullptr || !m_forced->built_in);
    const bool lacks_rdma = needs_rdma() && m_rdma.empty();
    const bool fails = needs_plugin || lacks_rdma;
    const std::string name = fails ? "NCCL_NET" : "NCCL_NET_PLUGIN";
    Strings missing;
    if (!m_nccl.plugin &&
        (needs_plugin || (m_nccl.value("NCCL_NET_PLUGIN") && !m_nccl.plugin_names.empty()))) {
      missing.push_back(m_nccl.plugin_names.empty()
                            ? describe("NCCL_NET_PLUGIN")
                            : tr("the loader finds no {library}", format_choices(m_nccl.plugin_names)));
    }
    if (lacks_rdma) {
      missing.push_back(m_nccl.rdma_devices.empty() ? tr("this machine has no RDMA device")
                                                    : tr("no RDMA device has an active port"));
    }
    if (missing.empty()) {
      check_unused_plugin();
      if (needs_plugin && m_forced == nullptr) {
        m_report.skip({cause::nccl_net_plugin},
                      tr("only running {plugin} would show whether it offers the network {name}",
                         *m_nccl.plugin, *m_forced_name));
      }
      return;
    }
    Finding finding{cause::nccl_net_plugin,
                    Severity::warning,
                    name,
                    tr("The network plugin that is asked for is not there, so NCCL will do without it and "
                       "may be much slower."),
                    {describe(name)},
                    setting_values(m_input.snapshot, name)};
    append(finding.evidence, missing);
    if (fails) {
      finding.severity = m_failure_severity;
      finding.summary =
          tr("NCCL is told to use the network {name}, which this machine cannot provide. Every NCCL job "
             "will fail at its start, even on one node.",
             *m_forced_name);
    }
    if (fails && m_rdma.empty()) {
      finding.values[fix::no_rdma] = {};
    }
    if (const snapshot::NetworkDevice* device = device_with_unused_plugin()) {
      finding.values[fix::folder] = {parent_of(*device->plugin_off_path)};
    }
    m_report.add(std::move(finding));
  }

  // The evidence that the shim of `network` is in use, if it is.
  std::optional<std::string> shim_evidence(const catalog::NcclNetwork& network) const {
    const auto is_shim = [&](const std::optional<std::string>& path) {
      return path && matches_any(network.shim_paths, *path);
    };
    if (&network == m_forced && !network.shim_paths.empty()) {
      return describe("NCCL_NET");
    }
    if (is_shim(m_nccl.plugin)) {
      return tr("NCCL loads {plugin}", *m_nccl.plugin);
    }
    if (const auto* setting =
            first(m_nccl.settings, [&](const auto& entry) { return is_shim(entry.second.value); })) {
      return describe(setting->first);
    }
    if (is_shim(m_input.snapshot.variable("LD_LIBRARY_PATH"))) {
      return describe("LD_LIBRARY_PATH");
    }
    return std::nullopt;
  }

  void check_shim() {
    const std::string name = "NCCL_IB_DISABLE";
    if (parse_integer(trim(m_nccl.value(name).value_or(""))).value_or(0) == 0) {
      return;
    }
    for (const auto& [network_name, network] : m_input.catalog.nccl.network) {
      if (const auto evidence = shim_evidence(network)) {
        report::FixValues values = setting_values(m_input.snapshot, name);
        values[fix::shim] = {};
        m_report.add({cause::nccl_env_conflict,
                      &network == m_forced ? Severity::error : Severity::warning,
                      name,
                      tr("Google's NCCL shim does not work with NCCL_IB_DISABLE set; jobs have ended in a "
                         "segmentation fault."),
                      {describe(name), *evidence},
                      values});
      }
    }
  }

  // Reports the filter `name` if it selects none of the `working` devices. The fix offers `replacement`.
  void check_filter(const std::string& name, const Strings& working, Severity severity,
                    const std::string& summary, const std::optional<std::string>& replacement) {
    const std::string filter = m_nccl.value(name).value_or("");
    if (filter.empty() ||
        any(working, [&](const std::string& device) { return filter_selects(filter, device); })) {
      return;
    }
    report::FixValues values = setting_values(m_input.snapshot, name);
    if (replacement) {
      values[fix::assignment] = {name + "=" + *replacement};
    }
    const std::string devices = working.empty() ? tr("this machine has none that works")
                                                : tr("this machine has {devices}", format_list(working, 10));
    m_report.add({cause::nccl_wrong_interface, severity, name, summary, {describe(name), devices}, values});
  }

  void check_socket_filter() {
    if (m_nccl.interfaces.empty() && m_nccl.value("NCCL_SOCKET_IFNAME")) {
      m_report.skip({cause::nccl_wrong_interface}, tr("the network interfaces cannot be listed"));
      return;
    }
    const Strings working = working_devices(m_nccl.interfaces);
    const std::string* physical = first(working, [](const std::string& device) {
      return !matches_any({"lo", "docker*", "veth*", "br-*", "virbr*", "ifb*", "cni*"}, device);
    });
    check_filter("NCCL_SOCKET_IFNAME", working, m_failure_severity,
                 tr("It matches no working network interface here, so NCCL will fail to start."),
                 physical != nullptr ? std::optional(*physical) : std::nullopt);
  }

  void check_rdma_filter() {
    const auto replacement = m_rdma.empty() ? std::nullopt : std::optional("=" + join(m_rdma, ","));
    if (needs_rdma() && !m_rdma.empty()) {
      check_filter("NCCL_IB_HCA", m_rdma, m_failure_severity,
                   tr("It matches no working RDMA device here, so NCCL will fail to start."), replacement);
    } else if (!m_forced_name && m_nccl.value("NCCL_IB_DISABLE") != "1") {
      check_filter("NCCL_IB_HCA", m_rdma, Severity::warning,
                   tr("It matches no working RDMA device here, so NCCL will fall back to slow sockets."),
                   replacement);
    }
  }

  const CheckInput& m_input;
  Report& m_report;
  snapshot::NcclFacts m_nccl = effective_nccl(m_input);
  Strings m_rdma = working_devices(m_nccl.rdma_devices);
  std::optional<std::string> m_forced_name = m_nccl.value("NCCL_NET");
  const catalog::NcclNetwork* m_forced = nullptr;  // also null if the catalogue does not know that name
  Severity m_failure_severity = Severity::error;   // for a setting that keeps NCCL from starting
};

}  // namespace

Check nccl_network_check() {
  return {.topic = Topic::nccl,
          .causes = {cause::nccl_net_plugin, cause::nccl_env_conflict, cause::nccl_wrong_interface},
          .run = [](const CheckInput& input, Report& report) { NcclNetworkChecker(input, report).run(); }};
}

}  // namespace gpuready::checks
