// NCCL's choice of network, judged against what this machine has.
#include "catalog/cause_ids.h"
#include "checks/fix_values.h"
#include "checks/machine/nccl_version.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

// A comma-separated list of prefixes. A leading ^ excludes them, and a leading = makes them exact.
bool list_selects(std::string_view list, const std::string& device) {
  const bool excludes = list.starts_with('^');
  list.remove_prefix(excludes ? 1 : 0);
  const bool exact = list.starts_with('=');
  list.remove_prefix(exact ? 1 : 0);
  return excludes != any(split(list, ','), [&](std::string_view entry) {
           const std::string_view name = split_once(entry, ":").first;
           return !name.empty() && (exact ? device == name : device.starts_with(name));
         });
}

Strings names_of_working(const std::vector<snapshot::NetworkDevice>& devices) {
  return mapped(filtered(devices, [](const snapshot::NetworkDevice& device) { return device.up; }),
                [](const snapshot::NetworkDevice& device) { return device.name; });
}

class NetworkJudge {
public:
  NetworkJudge(const CheckInput& input, report::Report& report)
      : m_input(input),
        m_report(report),
        m_nccl(nccl_as_loaded(input)),
        m_forced(m_nccl.value("NCCL_NET")),
        m_rdma(names_of_working(m_nccl.rdma_devices)) {
    const auto known = input.catalog.nccl.network.find(lower(m_forced.value_or("")));
    m_network = known != input.catalog.nccl.network.end() ? &known->second : nullptr;
    // A login node's network says little about the compute nodes'.
    const snapshot::Surroundings& place = input.snapshot.machine.surroundings;
    m_certain = place.scheduler && !place.in_job && (input.target.named || input.target.gpus.empty())
                    ? report::Severity::warning
                    : report::Severity::error;
  }

  void judge_plugin() {
    const bool needs_plugin = m_forced && (m_network == nullptr || !m_network->built_in);
    Strings lacking;
    if (!m_nccl.plugin &&
        (needs_plugin || (m_nccl.value("NCCL_NET_PLUGIN") && !m_nccl.plugin_names.empty()))) {
      lacking.push_back(m_nccl.plugin_names.empty()
                            ? m_input.snapshot.describe_variable("NCCL_NET_PLUGIN")
                            : fmt::format("the loader finds no {}", join(m_nccl.plugin_names, " or ")));
    }
    const bool lacks_device = m_network != nullptr && m_network->needs_rdma && m_rdma.empty();
    if (lacks_device) {
      lacking.emplace_back(m_nccl.rdma_devices.empty() ? "this machine has no RDMA device"
                                                       : "no RDMA device has an active port");
    }
    if (lacking.empty()) {
      if (needs_plugin && m_network == nullptr) {
        m_report.skip({cause::nccl_net_plugin},
                      fmt::format("only running {} would show whether it offers the network {}",
                                  *m_nccl.plugin, *m_forced));
      }
      return;
    }
    const bool fails = needs_plugin || lacks_device;
    const std::string name = fails ? "NCCL_NET" : "NCCL_NET_PLUGIN";
    lacking.insert(lacking.begin(), m_input.snapshot.describe_variable(name));
    report::FixValues values = setting_values(m_input.snapshot, name);
    if (fails && m_rdma.empty()) {
      values[fix::no_rdma] = {};
    }
    m_report.add({cause::nccl_net_plugin, fails ? m_certain : report::Severity::warning, name,
                  fails
                      ? fmt::format("NCCL is told to use the network {}, which this machine cannot provide. "
                                    "Every NCCL job will fail at its start, even on one node.",
                                    *m_forced)
                      : "The network plugin that is asked for is not there, so NCCL will do without it and "
                        "may be much slower.",
                  lacking, values});
  }

  void judge_shim() {
    const auto disabled = m_nccl.value("NCCL_IB_DISABLE");
    if (!disabled || parse_integer(trim(*disabled)).value_or(0) == 0) {
      return;
    }
    for (const auto& [name, network] : m_input.catalog.nccl.network) {
      const bool forced = &network == m_network && !network.shim_paths.empty();
      const auto marks = [&, &paths = network.shim_paths](const std::optional<std::string>& text) {
        return text && matches_any(paths, *text);
      };
      const auto* setting =
          first(m_nccl.settings, [&](const auto& entry) { return marks(entry.second.value); });
      if (forced || marks(m_nccl.plugin) || marks(m_input.snapshot.variable("LD_LIBRARY_PATH")) ||
          setting != nullptr) {
        const std::string sign =
            forced ? m_input.snapshot.describe_variable("NCCL_NET")
            : marks(m_nccl.plugin)
                ? "NCCL loads " + *m_nccl.plugin
                : m_input.snapshot.describe_variable(setting != nullptr ? setting->first : "LD_LIBRARY_PATH");
        report::FixValues values = setting_values(m_input.snapshot, "NCCL_IB_DISABLE");
        values[fix::shim] = {};
        m_report.add({cause::nccl_env_conflict,
                      forced ? report::Severity::error : report::Severity::warning,
                      "NCCL_IB_DISABLE",
                      "Google's NCCL shim does not work with NCCL_IB_DISABLE set; jobs have ended in a "
                      "segmentation fault.",
                      {m_input.snapshot.describe_variable("NCCL_IB_DISABLE"), sign},
                      values});
      }
    }
  }

  void judge_list(const std::string& name, const std::vector<snapshot::NetworkDevice>& devices,
                  const std::string& kind, report::Severity severity) {
    const std::string list = m_nccl.value(name).value_or("");
    const Strings working = names_of_working(devices);
    if (list.empty() || any(working, [&](const std::string& device) { return list_selects(list, device); })) {
      return;
    }
    report::FixValues values = setting_values(m_input.snapshot, name);
    const auto* likely = first(working, [](const std::string& device) {
      return !matches_any({"lo", "docker*", "veth*", "br-*", "virbr*", "ifb*", "cni*"}, device);
    });
    if (likely != nullptr) {
      values[fix::assignment] = {
          fmt::format("{}={}", name, name == "NCCL_IB_HCA" ? "=" + join(working, ",") : *likely)};
    }
    m_report.add(
        {cause::nccl_wrong_interface,
         severity,
         name,
         fmt::format("It matches no working {} here, so NCCL will {}.", kind,
                     name == "NCCL_IB_HCA" && !m_forced ? "fall back to slow sockets" : "fail to start"),
         {m_input.snapshot.describe_variable(name), working.empty()
                                                        ? fmt::format("this machine has no working {}", kind)
                                                        : "this machine has " + format_list(working, 10)},
         values});
  }

  void judge_lists() {
    if (!m_nccl.interfaces.empty()) {
      judge_list("NCCL_SOCKET_IFNAME", m_nccl.interfaces, "network interface", m_certain);
    } else if (m_nccl.value("NCCL_SOCKET_IFNAME")) {
      m_report.skip({cause::nccl_wrong_interface}, "the network interfaces cannot be listed");
    }
    const bool needs_rdma = m_network != nullptr && m_network->needs_rdma;
    if (needs_rdma ? !m_rdma.empty() : !m_forced && m_nccl.value("NCCL_IB_DISABLE") != "1") {
      judge_list("NCCL_IB_HCA", m_nccl.rdma_devices, "RDMA device",
                 needs_rdma ? m_certain : report::Severity::warning);
    }
  }

private:
  const CheckInput& m_input;
  report::Report& m_report;
  snapshot::NcclFacts m_nccl;
  std::optional<std::string> m_forced;
  Strings m_rdma;
  const catalog::NcclNetwork* m_network = nullptr;
  report::Severity m_certain = report::Severity::error;
};

}  // namespace

void check_nccl_network(const CheckInput& input, report::Report& report) {
  NetworkJudge judge(input, report);
  judge.judge_plugin();
  judge.judge_shim();
  judge.judge_lists();
}

}  // namespace gpuready::checks
