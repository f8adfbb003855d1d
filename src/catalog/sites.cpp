#include "catalog/sites.h"

#include "catalog/topics.h"
#include "formats/json.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::catalog {
namespace {

// "1,200.5" and "48", without trailing zeros.
std::string format_amount(double amount) {
  std::string text = grouped_digits(amount, 2);
  while (contains(text, ".") && (text.back() == '0' || text.back() == '.')) {
    text.pop_back();
  }
  return text;
}

bool is_within(std::optional<double> value, double least, double most) {
  return !value || (*value >= least && *value <= most);
}

// `path` is the resource's TOML key.
Result<void> validate_resource(const Resource& resource, const std::string& path) {
  using Range = std::tuple<std::string_view, std::optional<double>, double, double>;
  for (const auto& [key, value, least, most] :
       {Range{"gpus", resource.gpus, 0, 1024}, Range{"price", resource.price, 0, 1e9},
        Range{"spot_price", resource.spot_price, 0, 1e9}, Range{"cpus", resource.cpus, 1, 1e5},
        Range{"gpu_mib", resource.gpu_mib, 1024, 1e8},
        Range{"most_node_hours", resource.most_node_hours, 1, 1e12}}) {
    if (!is_within(value, least, most)) {
      return fail("{table}.{key} should be from {least} to {most}", path, key, least, most);
    }
  }
  if (resource.gpus > 0 && resource.gpu.empty()) {
    return fail("{table}.gpu is missing, and should name the GPU, as in 'A100 80GB'", path);
  }
  if (any(resource.limits, [](const QueueLimit& limit) {
        return !is_within(limit.nodes, 1, 1e6) || !is_within(limit.hours, 0.01, 1e6);
      })) {
    return fail("{table}.limits should each have positive nodes and hours", path);
  }
  return {};
}

Result<void> validate_site(const Site& site, const std::string& path, const Sites& sites) {
  const bool has_prices =
      any(site.resource, [](const auto& entry) { return entry.second.price || entry.second.spot_price; });
  if (!site.scheduler.empty() && !sites.scheduler.contains(site.scheduler)) {
    return fail("{table}.scheduler should be one of {names}", path,
                join(mapped(sites.scheduler, [](const auto& entry) { return entry.first; }), ", "));
  }
  if (has_prices && site.unit.empty() && site.currency.empty()) {
    return fail("{table}.currency or unit is missing, and should say what the prices are in", path);
  }
  if (!site.unit.empty() && !site.currency.empty() && !(site.unit_price > 0 && site.unit_price < 1e9)) {
    return fail("{table}.unit_price should say what one unit costs in the currency", path);
  }
  for (const std::string& name : site.default_resources) {
    if (!site.resource.empty() && !site.resource.contains(name)) {
      return fail("{table}.default_resources names {name}, which is no resource", path, name);
    }
  }
  for (const auto& [name, resource] : site.resource) {
    TRY(validate_resource(resource, fmt::format("{}.resource.{}", path, name)));
  }
  return {};
}

Result<void> add_sites(const formats::Json& json, Sites& sites, Strings& names) {
  if (auto decoded = formats::decode_into(json, sites); !decoded || !json.contains("site")) {
    return decoded;
  }
  for (const auto& entry : json.at("site").items()) {
    Site& site = sites.site.at(entry.key());
    if (site.title.empty()) {
      site.title = entry.key();
    }
    names.push_back(entry.key());
    TRY(validate_site(site, "site." + entry.key(), sites));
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
    if (limit.nodes >= nodes) {
      most = std::max(most.value_or(0), limit.hours);
    }
  }
  if (most_node_hours) {
    most = std::min(most.value_or(*most_node_hours), *most_node_hours / nodes);
  }
  return most;
}

std::string Cost::describe() const {
  if (!units) {
    return money ? fmt::format("{} {}", grouped_digits(*money, 2), currency) : "";
  }
  const std::string amount = format_amount(*units);
  // The site's file gives its unit only in the plural.
  const std::string name = amount == "1" && unit.ends_with('s') ? unit.substr(0, unit.size() - 1) : unit;
  if (!money) {
    return fmt::format("{} {}", amount, name);
  }
  return fmt::format("{} {} ({} {})", amount, name, format_amount(*money), currency);
}

std::string Cost::describe_date() const {
  return priced.empty() || priced == "undated" ? tr("undated price") : tr("price of {date}", priced);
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
  const auto add = [&](const formats::Json& json) { return add_sites(json, sites, names); };
  TRY(read_data_files(catalog.files, {"sites"}, add));
  return sites;
}

Result<Strings> Sites::add_file(const DataFile& file) {
  Strings names;
  TRY(read_data_files({file}, {}, [&](const formats::Json& json) { return add_sites(json, *this, names); }));
  if (names.empty()) {
    return fail("{file}: it has no [site.NAME] table", file.name);
  }
  return names;
}

}  // namespace gpuready::catalog
