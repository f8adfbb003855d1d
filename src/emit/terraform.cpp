#include "emit/terraform.h"

#include <cmath>

#include "emit/host.h"
#include "fit/capacity.h"
#include "util/ranges.h"

namespace gpuready::emit {
namespace {

// The images with drivers take up to 100 GB, and an environment with its cache 30 more.
constexpr std::int64_t k_least_disk_gb = 100;
constexpr double k_base_disk_gb = 150;
// A checkpoint can be as large as the GPUs' memory: room for the model and two of them.
constexpr double k_disk_for_each_gpu_byte = 3;

// Text in which HCL finds no ${...} or %{...} to evaluate.
std::string without_interpolation(std::string_view text) {
  return replace_all(replace_all(text, "${", "$${"), "%{", "%%{");
}

Result<std::pair<std::string, catalog::Resource>> machine_named(const MachineRequest& request,
                                                                const catalog::Site& site) {
  const std::string wanted = lower(request.resource.value_or(""));
  const auto* entry = first(site.resource, [&](const auto& each) { return lower(each.first) == wanted; });
  if (entry != nullptr) {
    return *entry;
  }
  const Strings names = mapped(site.resource, [](const auto& each) { return each.first; });
  // People know the GPU that they want, and not the cloud's name for a machine that has it.
  if (const Strings having =
          filtered(names,
                   [&](const std::string& name) {
                     return lower(site.resource.at(name).gpu + " ").starts_with(wanted + " ");
                   });
      !having.empty()) {
    return fail("--resource {}: that is a GPU. The machine types of {} that have it are {}",
                *request.resource, site.title, join(having, ", "));
  }
  const std::string series = wanted.substr(0, wanted.find_first_of(".-"));
  const Strings similar = filtered(names, [&](const std::string& name) { return name.starts_with(series); });
  return fail("{}; {} has {}",
              request.resource ? fmt::format("--resource {}: no such type is known", *request.resource)
                               : "--resource is needed",
              site.title, join(similar.empty() ? names : similar, ", "));
}

Result<void> check_machine_request(const MachineRequest& request, const std::string& name,
                                   const catalog::Resource& resource) {
  const auto is_label = [](const std::string& text, std::size_t least, std::size_t most) {
    return text.size() >= least && text.size() <= most && is_letter(text.front()) && text.back() != '-' &&
           text == lower(text) && all(text, [](char c) { return is_alphanumeric(c) || c == '-'; });
  };
  // The rule for a service account's id is the strictest of all that bear the name.
  if (request.name && !is_label(*request.name, 6, 30)) {
    return fail("--name {}: expected 6 to 30 lower-case letters, digits and dashes, a letter first",
                shell_quote(*request.name));
  }
  if (request.zone &&
      !(is_label(*request.zone, 6, 40) && is_letter(request.zone->back()) && any(*request.zone, is_digit))) {
    return fail("--zone {}: expected a zone such as us-central1-a or us-east-1a", shell_quote(*request.zone));
  }
  if (request.disk_gb && *request.disk_gb < k_least_disk_gb) {
    return fail("--disk {}: the image needs at least {} GB", *request.disk_gb, k_least_disk_gb);
  }
  if (resource.spot_only && request.tariff != catalog::Tariff::spot) {
    return fail("--resource {}: it is not sold on demand; add --spot", name);
  }
  return request.account ? check_plain("--account", *request.account, "-.:") : Result<void>();
}

std::string describe_machine_cost(const catalog::Site& site, const catalog::Resource& resource,
                                  catalog::Tariff tariff) {
  const auto cost = site.cost(resource, tariff, 1);
  return cost ? fmt::format("{} an hour{} in {} ({})", cost->describe(),
                            tariff == catalog::Tariff::spot ? " as spot" : "", site.region,
                            cost->describe_date())
              : "its price, which is not known";
}

}  // namespace

Result<Emitted> emit_terraform(const MachineRequest& request, const catalog::Site& site,
                               const HostFacts& facts, const catalog::Catalog& catalog) {
  const std::string file = "templates/" + site.terraform;
  if (!site.terraform.ends_with(".tf") ||
      !any(catalog.files, [&](const catalog::DataFile& each) { return each.name == file; })) {
    return fail("--site: {} is no cloud that gpuready has a template for; gcp and aws are", site.title);
  }
  const auto machine = machine_named(request, site);
  if (!machine) {
    return fail(machine.error());
  }
  const std::string& name = machine->first;
  const catalog::Resource& resource = machine->second;
  const catalog::MachineSeries* series =
      first(site.series, [&](const catalog::MachineSeries& each) { return matches_any(each.names, name); });
  const auto gpu = check_machine_request(request, name, resource)
                       .and_then([&] { return fit::FitKnowledge::load(catalog); })
                       .and_then([&](const fit::FitKnowledge& knowledge) {
                         return fit::capacity_named(resource.gpu, resource.gpu_mib, catalog, knowledge);
                       });
  if (!gpu || series == nullptr) {
    return gpu ? fail("in the site {}, no entry of `series` matches {}", site.title, name)
               : fail(gpu.error());
  }
  if (request.account && !contains(catalog.text_of(file), "{{project}}")) {
    return fail("--account: at {}, your credentials decide the account", site.title);
  }
  const bool needs_script = gpu->capability && *gpu->capability < facts.open_from_capability;
  const auto script =
      needs_script
          ? emit_host({.system = site.plain_system, .gpu = resource.gpu, .reboots = true}, facts, catalog)
          : Emitted();
  if (!script) {
    return fail(script.error());
  }
  const bool spot = request.tariff == catalog::Tariff::spot;
  const double wanted_gb = k_base_disk_gb + k_disk_for_each_gpu_byte * resource.gpus * gpu->bytes / 1e9;
  const std::string zone = request.zone.value_or(series->zone.empty() ? site.zone : series->zone);
  TemplateValues values{
      {"resource", name},
      {"machine", resource.machine.empty() ? name : resource.machine},
      {"accelerator", resource.accelerator},
      {"gpus", fmt::format("{} x {}", resource.gpus, gpu->name)},
      {"cpus", resource.cpus ? std::to_string(*resource.cpus) : "its"},
      {"cost", describe_machine_cost(site, resource, request.tariff)},
      {"quota", spot && !series->spot_quota.empty() ? series->spot_quota : series->quota},
      {"quota_count", std::to_string(resource.gpus)},
      {"note", series->note},
      {"spot", flag_value(spot)},
      {"name", request.name.value_or("gpuready")},
      {"project", request.account.value_or("")},
      {"zone", zone},
      {"region", request.zone ? zone.substr(0, zone.find_last_of("0123456789") + 1) : site.region},
      {"image", needs_script ? site.plain_image : site.image},
      {"disk", series->disk},
      {"disk_gb", std::to_string(request.disk_gb.value_or(50 * std::llround(std::ceil(wanted_gb / 50))))}};
  // A site file's text goes into strings and comments.
  for (const auto& entry : values) {
    if (entry.second.find_first_of("\"\\\n\r") != std::string::npos ||
        without_interpolation(entry.second) != entry.second) {
      return fail("in the site {}, {} cannot stand in a Terraform string", site.title,
                  shell_quote(entry.second));
    }
  }
  values["startup"] = without_interpolation(trim(script->text));
  return Emitted{fill_template(catalog.text_of(file), values)};
}

}  // namespace gpuready::emit
