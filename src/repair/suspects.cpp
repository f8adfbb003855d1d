#include "repair/suspects.h"

#include "os/files.h"
#include "repair/package_files.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

// A top-level folder such as google/ may belong to several packages. Their names tell them apart.
const snapshot::Package* owner_of_module(const snapshot::Environment& environment, std::string_view path) {
  const std::string_view top = path.substr(0, path.find_first_of("/."));
  const std::string whole = formats::normalize_name(replace_all(path, "/", "-"));
  const snapshot::Package* owner = nullptr;
  for (const snapshot::Package& package : environment.packages) {
    if (has(package.modules, top) &&
        (owner == nullptr || (contains(whole, package.name) &&
                              (!contains(whole, owner->name) || package.name.size() > owner->name.size())))) {
      owner = &package;
    }
  }
  return owner;
}

// The innermost first.
Strings packages_in_traceback(const snapshot::RealImport& failure, const snapshot::Environment& environment) {
  Strings names;
  for (std::size_t i = failure.chain.size(); i-- > 0;) {
    if (const snapshot::Package* owner =
            owner_of_module(environment, environment.short_path(failure.chain[i].file))) {
      add_once(names, owner->name);
    }
  }
  add_once(names, failure.package);
  return names;
}

Strings packages_in_text(std::string text, const snapshot::Environment& environment) {
  for (const std::string& folder : environment.python.search_path) {
    text = replace_all(text, fmt::format("{}/", folder), " ");
  }
  std::replace_if(
      text.begin(), text.end(),
      [](char c) {
        return !is_alphanumeric(c) && !contains("_-./", {&c, 1});
      },
      ' ');
  Strings names;
  for (const std::string_view word : words(text)) {
    const snapshot::Package* package =
        environment.package(formats::normalize_name(word.substr(0, word.find('.'))));
    if (package = package != nullptr ? package : owner_of_module(environment, word); package != nullptr) {
      add_once(names, package->name);
    }
  }
  return names;
}

// The packages that the failing file names at the start of an import statement, declared or not.
Strings packages_imported_by(const std::string& file, const snapshot::Environment& environment) {
  const std::string text = os::read_text(file).value_or("");
  Strings names;
  for (const std::string_view line : lines(text)) {
    if (const auto parts = words(line); parts.size() > 1 && (parts[0] == "import" || parts[0] == "from")) {
      if (const snapshot::Package* owner = owner_of_module(environment, parts[1])) {
        add_once(names, owner->name);
      }
    }
  }
  return names;
}

// Of the packages that `importer` uses, those that are furthest from it in time.
std::vector<SuspectPair> rank_providers(const snapshot::Package& importer, const Strings& in_file,
                                        const snapshot::Environment& environment, ReleaseIndex& releases) {
  Strings names = in_file;
  for (const formats::Requirement& requirement : requirements_of(importer, environment.python)) {
    add_once(names, requirement.name);
  }
  std::erase_if(names, [&](const std::string& name) {
    return name == importer.name || environment.package(name) == nullptr;
  });
  releases.read_ahead(names);
  const auto own_day = releases.day_of(importer.name, importer.version);
  const std::int64_t own_age = seconds_since_installation(importer);
  std::multimap<double, std::string, std::greater<>> ranked;
  for (const std::string& name : names) {
    const snapshot::Package& provider = *environment.package(name);
    const auto day = releases.day_of(name, provider.version);
    // Being old is a fault only in a package that had newer releases by then.
    const bool has_moved_on = any(releases.releases(name),
                                  [&](const Release& each) { return each.day > day && each.day <= own_day; });
    const double years =
        day && own_day && (day > own_day || has_moved_on) ? std::abs(*day - *own_day) / 365.0 : 0;
    const bool came_later = seconds_since_installation(provider) + 1 < own_age;
    ranked.emplace(std::min(years, 1.5) + (came_later ? 1.5 : 0) + (has(in_file, name) ? 1 : 0), name);
  }
  constexpr std::size_t k_most_providers = 4;
  std::vector<SuspectPair> pairs;
  for (const auto& [score, name] : ranked) {
    if (pairs.size() < k_most_providers) {
      pairs.push_back({importer.name, name, 1.2 - 0.3 * score});
    }
  }
  return pairs;
}

}  // namespace

std::vector<SuspectPair> find_suspects(const snapshot::RealImport& failure,
                                       const snapshot::Environment& environment, ReleaseIndex& releases) {
  const Strings frames = packages_in_traceback(failure, environment);
  const std::string& innermost = frames.front();
  std::vector<SuspectPair> pairs{{innermost, "", 0.8}};
  for (const std::string& name :
       packages_in_text(std::string(split_once(failure.message, ": ").second), environment)) {
    if (name != innermost) {
      pairs.push_back({innermost, name, 0});
    }
  }
  // A package that imports well by itself fails because of how it was called.
  for (std::size_t i = 1; i < frames.size() && i < 3; ++i) {
    pairs.push_back({frames[i], frames[i - 1], i == 1 ? 0 : 0.8});
  }
  const Strings in_file =
      failure.chain.empty() ? Strings() : packages_imported_by(failure.chain.back().file, environment);
  append(pairs, rank_providers(*environment.package(innermost), in_file, environment, releases));
  return pairs;
}

}  // namespace gpuready::repair
