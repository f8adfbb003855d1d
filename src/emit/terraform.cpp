#include "emit/terraform.h"

#include <cmath>

#include "emit/host_script.h"
#include "fit/gpu_capacity.h"
#include "util/ranges.h"

namespace gpuready::emit {
namespace {

// The images with drivers take up to 100 GB, and an environment with its cache 30 more.
constexpr std::int64_t k_min_disk_gb = 100;
constexpr double k_base_disk_gb = 150;
// A checkpoint can be as large as the GPUs' memory: room for the model and two of them.
constexpr double k_disk_for_each_gpu_byte = 3;

// Escapes ${...} and %{...}, which Terraform would evaluate.
std::string without_interpolation(std::string_view text) {
  return replace_all(replace_all(text, "${", "$${"), "%{", "%%{");
}

Result<std::pair<std::string, catalog::Resource>> find_machine_type(const TerraformRequest& request,
                                                                    const catalog::Site& site) {
  const std::string wanted = lower(request.resource.value_or(""));
  const auto* entry = first(site.resource, [&](const auto& each) { return lower(each.first) == wanted; });
  if (entry != nullptr) {
    return *entry;
  }
  const Strings names = mapped(site.resource, [](const auto& each) { return each.first; });
  // People know the GPU that they want, and not the cloud's name for a machine that has it.
  const Strings having = filtered(names, [&](const std::string& name) {
    return lower(site.resource.at(name).gpu + " ").starts_with(wanted + " ");
  });
  if (!having.empty()) {
    return fail("--resource {name}: that is a GPU. The machine types of {site} that have it are {types}",
                *request.resource, site.title, join(having, ", "));
  }
  const std::string series = wanted.substr(0, wanted.find_first_of(".-"));
  const Strings similar = filtered(names, [&](const std::string& name) { return name.starts_with(series); });
  const std::string types = join(similar.empty() ? names : similar, ", ");
  return request.resource ? fail("--resource {name}: no such type is known; {site} has {types}",
                                 *request.resource, site.title, types)
                          : fail("--resource is needed; {site} has {types}", site.title, types);
}

Result<void> validate_terraform_request(const TerraformRequest& request, const std::string& name,
                                        const catalog::Resource& resource) {
  const auto is_label = [](const std::string& text, std::size_t shortest, std::size_t longest) {
    return text.size() >= shortest && text.size() <= longest && is_letter(text.front()) &&
           text.back() != '-' && text == lower(text) &&
           all(text, [](char c) { return is_alphanumeric(c) || c == '-'; });
  };
  // Several resources get this name. A GCP service account has the strictest rule.
  if (request.name && !is_label(*request.name, 6, 30)) {
    return fail("--name {name}: expected 6 to 30 lower-case letters, digits and dashes, a letter first",
                shell_quote(*request.name));
  }
  if (request.zone &&
      !(is_label(*request.zone, 6, 40) && is_letter(request.zone->back()) && any(*request.zone, is_digit))) {
    return fail("--zone {zone}: expected a zone such as us-central1-a or us-east-1a",
                shell_quote(*request.zone));
  }
  if (request.disk_gb && *request.disk_gb < k_min_disk_gb) {
    return fail("--disk {size}: the image needs at least {minimum} GB", *request.disk_gb, k_min_disk_gb);
  }
  if (resource.spot_only && request.tariff != catalog::Tariff::spot) {
    return fail("--resource {name}: it is not sold on demand; add --spot", name);
  }
  return request.account ? require_plain_text("--account", *request.account, "-.:") : Result<void>();
}

// untranslated: a comment in the file
std::string describe_machine_cost(const catalog::Site& site, const catalog::Resource& resource,
                                  catalog::Tariff tariff) {
  const auto cost = site.cost(resource, tariff, 1);
  return cost ? fmt::format("{} an hour{} in {} ({})", cost->describe(),
                            tariff == catalog::Tariff::spot ? " as spot" : "", site.region,
                            cost->describe_date())
              : "its price, which is not known";
}

}  // namespace

Result<GeneratedFile> emit_terraform(const TerraformRequest& request, const catalog::Site& site,
                                     const HostSettings& settings, const catalog::Catalog& catalog) {
  const std::string file = "templates/" + site.terraform;
  if (!site.terraform.ends_with(".tf") ||
      !any(catalog.files, [&](const catalog::DataFile& each) { return each.name == file; })) {
    return fail("--site: {site} is no cloud that gpuready has a template for; gcp and aws are", site.title);
  }
  const auto machine = TRY(find_machine_type(request, site));
  const std::string& name = machine.first;
  const catalog::Resource& resource = machine.second;
  const catalog::MachineSeries* series =
      first(site.series, [&](const catalog::MachineSeries& each) { return matches_any(each.names, name); });
  TRY(validate_terraform_request(request, name, resource));
  const auto knowledge = TRY(fit::FitKnowledge::load(catalog));
  const auto gpu = TRY(fit::capacity_by_name(resource.gpu, resource.gpu_mib, catalog, knowledge));
  if (series == nullptr) {
    return fail("in the site {site}, no entry of `series` matches {name}", site.title, name);
  }
  if (request.account && !contains(catalog.text_of(file), "{project}")) {
    return fail("--account: at {site}, your credentials decide the account", site.title);
  }
  // The cloud's image has the open driver. An older GPU gets a plain image, and a script that installs the
  // proprietary driver.
  const bool needs_script = gpu.capability && *gpu.capability < settings.open_from_capability;
  GeneratedFile script;
  if (needs_script) {
    script = TRY(emit_host_script({.system = site.plain_system, .gpu = resource.gpu, .reboots = true},
                                  settings, catalog));
  }
  const bool spot = request.tariff == catalog::Tariff::spot;
  const double wanted_gb = k_base_disk_gb + k_disk_for_each_gpu_byte * resource.gpus * gpu.bytes / 1e9;
  const std::string zone = request.zone.value_or(series->zone.empty() ? site.zone : series->zone);
  // untranslated: text in the file
  PlaceholderValues values{
      {"resource", name},
      {"machine", resource.machine.empty() ? name : resource.machine},
      {"accelerator", resource.accelerator},
      {"gpus", fmt::format("{} x {}", resource.gpus, gpu.name)},
      {"cpus", resource.cpus ? std::to_string(*resource.cpus) : "its"},
      {"cost", describe_machine_cost(site, resource, request.tariff)},
      {"quota", spot && !series->spot_quota.empty() ? series->spot_quota : series->quota},
      {"quota_count", std::to_string(resource.gpus)},
      {"note", series->note},
      {"spot", condition_value(spot)},
      {"name", request.name.value_or("gpuready")},
      {"project", request.account.value_or("")},
      {"zone", zone},
      {"region", request.zone ? zone.substr(0, zone.find_last_of("0123456789") + 1) : site.region},
      {"image", needs_script ? site.plain_image : site.image},
      {"disk", series->disk},
      {"disk_gb", std::to_string(request.disk_gb.value_or(50 * std::llround(std::ceil(wanted_gb / 50))))}};
  // These values may come from a user's site file, and go into Terraform's strings and comments unquoted.
  for (const auto& entry : values) {
    if (entry.second.find_first_of("\"\\\n\r") != std::string::npos ||
        without_interpolation(entry.second) != entry.second) {
      return fail("in the site {site}, {text} cannot be used in a Terraform string", site.title,
                  shell_quote(entry.second));
    }
  }
  values["startup"] = without_interpolation(trim(script.text));
  return GeneratedFile{fill_template(catalog.text_of(file), values)};
}

}  // namespace gpuready::emit
