#include "catalog/sites.h"

#include "catalog/topics.h"
#include "util/digits.h"
#include "util/ranges.h"

namespace gpuready::catalog {
namespace {

std::string amount_text(double amount, bool shows_cents) {
  std::string text = grouped_digits(amount, 2);
  while (!shows_cents && contains(text, ".") && (text.back() == '0' || text.back() == '.')) {
    text.pop_back();
  }
  return text;
}

std::optional<std::string> resource_mistake(const Resource& resource) {
  const auto within = [](std::optional<double> value, double least, double most) {
    return !value || (*value >= least && *value <= most);
  };
  if (!within(resource.gpus, 0, 1024)) {
    return "gpus should be from 0 to 1024";
  }
  if (resource.gpus > 0 && resource.gpu.empty()) {
    return "gpu is missing, and should name the GPU, as in \"A100 80GB\"";
  }
  if (!within(resource.price, 0, 1e9) || !within(resource.spot_price, 0, 1e9)) {
    return fmt::format("{} should be from 0 to 1e9", within(resource.price, 0, 1e9) ? "spot_price" : "price");
  }
  if (!within(resource.gpu_mib, 1024, 1e8) || !within(resource.cpus, 1, 1e5)) {
    return within(resource.cpus, 1, 1e5) ? "gpu_mib should be from 1024 to 1e8"
                                         : "cpus should be from 1 to 1e5";
  }
  if (any(resource.limits, [&](const QueueLimit& limit) {
        return !within(limit.nodes, 1, 1e6) || !within(limit.hours, 0.01, 1e6);
      })) {
    return "limits should each have positive nodes and hours";
  }
  return within(resource.most_node_hours, 1, 1e12) ? std::nullopt
                                                   : std::optional("most_node_hours should be at least 1");
}

std::optional<std::string> site_mistake(const Site& site, const Sites& sites) {
  const bool sells =
      any(site.resource, [](const auto& entry) { return entry.second.price || entry.second.spot_price; });
  if (!site.scheduler.empty() && !sites.scheduler.contains(site.scheduler)) {
    return fmt::format("scheduler should be one of {}",
                       join(mapped(sites.scheduler, [](const auto& entry) { return entry.first; }), ", "));
  }
  if (sells && site.unit.empty() && site.currency.empty()) {
    return "currency or unit is missing, and should say what the prices are in";
  }
  if (!site.unit.empty() && !site.currency.empty() && !(site.unit_price > 0 && site.unit_price < 1e9)) {
    return "unit_price should say what one unit costs in the currency";
  }
  if (const auto* name = first(site.default_resources, [&](const std::string& each) {
        return !site.resource.empty() && !site.resource.contains(each);
      })) {
    return fmt::format("default_resources names {}, which is no resource", *name);
  }
  for (const auto& [name, resource] : site.resource) {
    if (const auto mistake = resource_mistake(resource)) {
      return fmt::format("resource.{}.{}", name, *mistake);
    }
  }
  return std::nullopt;
}

Result<void> add_sites(const formats::Json& json, Sites& sites, Strings& names) {
  if (auto decoded = formats::decode_into(json, sites); !decoded || !json.contains("site")) {
    return decoded;
  }
  for (const auto& entry : json.at("site").items()) {
    const std::string path = "site." + entry.key();
    Site& site = sites.site.at(entry.key());
    site.title = site.title.empty() ? entry.key() : site.title;
    names.push_back(entry.key());
    if (const auto mistake = site_mistake(site, sites)) {
      return fail("{}.{}", path, *mistake);
    }
  }
  return {};
}

}  // namespace

std::optional<int> Resource::most_nodes() const {
  std::optional<int> most;
  for (const QueueLimit& limit : limits) {
    most = std::max(most.value_or(0), limit.nodes);
  }
  return most;
}

std::optional<double> Resource::most_hours(int nodes) const {
  std::optional<double> most;
  for (const QueueLimit& limit : limits) {
    most = limit.nodes >= nodes ? std::max(most.value_or(0), limit.hours) : most;
  }
  if (most_node_hours) {
    most = std::min(most.value_or(*most_node_hours), *most_node_hours / nodes);
  }
  return most;
}

std::string Cost::describe() const {
  std::string cash = money ? fmt::format("{} {}", amount_text(*money, !units), currency) : "";
  if (!units) {
    return cash;
  }
  const std::string amount = amount_text(*units, false);
  const bool singular = amount == "1" && unit.ends_with('s');
  return fmt::format("{} {}{}", amount, unit.substr(0, unit.size() - (singular ? 1 : 0)),
                     money ? " (" + cash + ")" : "");
}

std::string Cost::describe_date() const {
  return priced.empty() || priced == "undated" ? "undated price" : "price of " + priced;
}

std::optional<Cost> Site::cost(const Resource& offered, Tariff tariff, double node_hours) const {
  const bool spot = tariff == Tariff::spot;
  const std::optional<double> rate = spot ? offered.spot_price : offered.price;
  if (!rate) {
    return std::nullopt;
  }
  const Strings dates{spot ? offered.spot_priced : "", offered.priced, spot ? spot_priced : "", priced};
  const auto* date = first(dates, [](const std::string& each) { return !each.empty(); });
  Cost total{.unit = unit, .currency = currency, .priced = date != nullptr ? *date : "undated"};
  if (!unit.empty()) {
    total.units = *rate * node_hours;
  }
  if (!currency.empty()) {
    total.money = *rate * node_hours * (unit.empty() ? 1 : unit_price.value_or(0));
  }
  return total;
}

Result<Sites> Sites::load(const Catalog& catalog) {
  Sites sites;
  Strings names;
  return read_data_files(catalog.files, {"sites"},
                         [&](const formats::Json& json) { return add_sites(json, sites, names); })
      .map([&] { return std::move(sites); });
}

Result<Strings> Sites::add_file(const DataFile& file) {
  Strings names;
  return read_data_files({file}, {}, [&](const formats::Json& json) { return add_sites(json, *this, names); })
      .and_then([&]() -> Result<Strings> {
        if (names.empty()) {
          return fail("{}: it has no [site.NAME] table", file.name);
        }
        return names;
      });
}

}  // namespace gpuready::catalog
