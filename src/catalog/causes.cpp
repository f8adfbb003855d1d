// Turns a cause's fix templates into the fixes for one finding. The values are untrusted, so a fix is left
// out if one of them is missing or unsafe in its position.
#include "catalog/causes.h"

#include "catalog/cause_ids.h"
#include "report/command_template.h"
#include "util/message.h"
#include "util/placeholders.h"
#include "util/ranges.h"

namespace gpuready::catalog {
namespace {

std::string origin_advice(const report::PackageOrigin& package) {
  return join_sentences({package.place.empty()
                             ? tr("gpuready cannot tell where {package} came from.", package.name)
                             : tr("{package} came from {origin}.", package.name, package.place),
                         tr("Get it from the same place: on PyPI, that name may be another package.")});
}

class FixFiller {
public:
  FixFiller(const Cause& cause, report::FixValues values, const std::vector<report::Remedy>& remedies)
      : m_values(std::move(values)), m_remedies(filtered(remedies, [](const report::Remedy& one) {
          return one.lacks_origin() || report::shell_text(one);
        })) {
    std::erase_if(m_values, [&](const auto& entry) {
      const auto kind = cause.kinds.find(entry.first);
      return kind != cause.kinds.end() && !all(entry.second, [&](const std::string& word) {
               return report::is_valid_argument(kind->second, word);
             });
    });
  }

  std::optional<report::Fix> fill(const FixTemplate& option) {
    const auto text = fill_sentence(option.text, m_values);
    if (!text || (option.when && !has_key(*option.when)) || (option.unless && has_key(*option.unless))) {
      return std::nullopt;
    }
    if (!option.action && !option.command) {
      return report::Fix{*text};
    }
    m_without_origin.reset();
    const auto command = option.action ? action_command(option) : template_command(*option.command);
    if (!command) {
      return std::nullopt;
    }
    if (m_without_origin) {
      return report::Fix{join_sentences({*text, origin_advice(*m_without_origin)})};
    }
    return report::Fix{*text, command};
  }

  std::optional<report::Remedy> remedy_for(const FixTemplate& option) const {
    const report::Remedy* supplied = remedy_named(name_of(*option.action));
    if (supplied == nullptr && report::needs_installer(*option.action)) {
      return std::nullopt;
    }
    report::Remedy remedy = supplied != nullptr ? *supplied : report::Remedy{*option.action};
    for (const std::string& pattern : option.with) {
      // A placeholder that stands alone gives an argument for each of its words.
      const auto* list =
          first(m_values, [&](const auto& entry) { return pattern == "{" + entry.first.text() + "}"; });
      const auto filled = fill_sentence(pattern, m_values);
      if (!filled || filled->empty()) {
        return std::nullopt;
      }
      append(remedy.arguments, list != nullptr ? list->second : Strings{*filled});
    }
    return remedy;
  }

private:
  const report::Remedy* remedy_named(std::string_view name) const {
    return first(m_remedies, [&](const report::Remedy& remedy) { return name_of(remedy.action) == name; });
  }

  bool has_key(const report::FixKey& key) const {
    return m_values.contains(key) || remedy_named(key.text()) != nullptr;
  }

  // If the package's origin is unknown, this sets m_without_origin, and fill() offers advice without a
  // command.
  std::optional<std::string> command_for(const report::Remedy& remedy) {
    if (remedy.lacks_origin()) {
      m_without_origin = remedy.package;
      return "";
    }
    return report::shell_text(remedy);
  }

  std::optional<std::string> action_command(const FixTemplate& option) {
    const auto remedy = remedy_for(option);
    return remedy ? command_for(*remedy) : std::nullopt;
  }

  std::optional<std::string> template_command(const std::string& pattern) {
    return fill_placeholders(pattern, [&](const std::string& name, std::string_view before) {
      if (const report::Remedy* remedy = remedy_named(name)) {
        return command_for(*remedy);
      }
      const auto value = m_values.find(report::FixKey::from_text(name));
      return value == m_values.end() ? std::nullopt
                                     : report::quote_for_template(value->second, pattern, before);
    });
  }

  report::FixValues m_values;
  std::vector<report::Remedy> m_remedies;
  std::optional<report::PackageOrigin> m_without_origin;
};

}  // namespace

std::optional<std::string> fill_sentence(std::string_view sentence, const report::FixValues& values) {
  return fill_placeholders(
      sentence, [&](const std::string& name, std::string_view before) -> std::optional<std::string> {
        const auto value = values.find(report::FixKey::from_text(name));
        if (value == values.end()) {
          return std::nullopt;
        }
        if (std::count(before.begin(), before.end(), '`') % 2 == 0) {
          return join(value->second, " ");
        }
        const std::size_t start = before.rfind('`') + 1;
        return report::quote_for_template(value->second, split_once(sentence.substr(start), "`").first,
                                          before.substr(start));
      });
}

std::vector<report::Fix> Cause::fixes_for(const report::FixValues& values,
                                          const std::vector<report::Remedy>& remedies) const {
  FixFiller filler(*this, values, remedies);
  std::vector<report::Fix> fixes;
  for (const FixTemplate& option : fix) {
    if (auto filled = filler.fill(option)) {
      fixes.push_back(std::move(*filled));
    }
  }
  if (repair == RepairKind::versions && (values.contains(fix::repair) || values.contains(fix::in_log))) {
    Strings words{"fix", "--dry-run"};
    append(words, mapped_or(values, fix::repair));
    if (const auto command = report::shell_text({report::Action::setup, words})) {
      fixes.push_back({tr("To see exact versions that fit together, ask for a repair. This changes nothing "
                          "yet, and needs the network."),
                       command});
    }
  }
  return fixes;
}

std::vector<report::Remedy> Cause::shell_remedies(const report::FixValues& values) const {
  FixFiller filler(*this, values, {});
  std::vector<report::Remedy> remedies;
  for (const FixTemplate& option : fix) {
    const bool is_example = !contains(join(option.with, " "), "{");
    if (option.action && !is_example && filler.fill(option)) {
      remedies.push_back(filler.remedy_for(option).value());
    }
  }
  return remedies;
}

std::vector<report::Fix> Cause::general_fixes() const {
  const auto with_labels = [](const std::string& pattern) {
    return *fill_placeholders(pattern, [](const std::string& name, std::string_view /*before*/) {
      return std::optional(fmt::format("<{}>", name));
    });
  };
  return mapped(fix, [&](const FixTemplate& option) {
    if (option.action) {
      return report::Fix{with_labels(option.text),
                         report::example_text(*option.action, mapped(option.with, with_labels))};
    }
    return report::Fix{with_labels(option.text),
                       option.command ? std::optional(with_labels(*option.command)) : std::nullopt};
  });
}

}  // namespace gpuready::catalog
