// Two passes. The first reads every file and lists its keyword calls by imported name, ignoring scopes. The
// few that torch would refuse are then read again, with scopes and guards, which cost too much to do for all.
#include "probe/calls/call_scan.h"

#include <map>
#include <set>

#include "formats/packaging/requirement.h"
#include "formats/python/guards.h"
#include "formats/python/imports.h"
#include "os/files.h"
#include "probe/calls/name_resolver.h"
#include "util/parallel.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

constexpr std::size_t k_most_in_a_file = 50;
// Each of these costs a pass over the whole file.
constexpr std::size_t k_most_examined_in_a_file = 500;
constexpr std::size_t k_most_meanings_of_a_name = 1000;
constexpr std::size_t k_longest_followed_name = 1000;

// Keywords by the absolute name of what is called.
using KeywordUses = std::map<std::string, Strings>;

struct ScannedFile {
  SiteFile file;
  formats::PythonScope exports;
  KeywordUses uses;
  std::optional<std::string> problem;
};

bool depends_on_torch(const snapshot::Package& package) {
  return package.name != "torch" && any(package.requirements, [](const std::string& line) {
           return lower(line.substr(0, 5)) == "torch" &&
                  formats::Requirement::parse(line).value_or(formats::Requirement()).name == "torch";
         });
}

std::vector<SiteFile> package_files(const snapshot::Environment& environment, const SiteContents& site,
                                    const catalog::PythonApiKnowledge& knowledge) {
  std::map<std::string, std::string, std::less<>> owners;
  for (const snapshot::Package& package : environment.packages) {
    for (const std::string& module : depends_on_torch(package) ? package.modules : Strings()) {
      owners.emplace(module, package.name);
    }
  }
  owners.erase("torch");
  std::vector<SiteFile> files;
  for (const auto& [module, path] : site.module_files) {
    if (owners.contains(module)) {
      files.push_back({path, module, owners.at(module)});
    }
  }
  for (const auto& [module, folder] : site.source_folders) {
    const auto owner = owners.find(split_once(module, ".").first);
    if (owner == owners.end() || any(split(module, '.'), [&](std::string_view part) {
          return matches_any(knowledge.unscanned, part);
        })) {
      continue;
    }
    for (const std::string& name :
         filtered(folder.names, [&](const std::string& n) { return !matches_any(knowledge.unscanned, n); })) {
      files.push_back({fmt::format("{}/{}.py", folder.path, name),
                       name == "__init__" ? module : fmt::format("{}.{}", module, name), owner->second});
    }
  }
  return files;
}

void add_project_files(const std::string& folder, const std::string& module,
                       snapshot::Environment& environment, std::vector<SiteFile>& files) {
  const auto entries = os::list_folder(folder);
  if (!entries) {
    environment.unread_sources.push_back({folder, entries.error().message});
    return;
  }
  if (any(*entries, [](const os::FolderEntry& entry) {
        return entry.name == "pyvenv.cfg" || entry.name == "conda-meta";
      })) {
    return;
  }
  for (const os::FolderEntry& entry : *entries) {
    const std::string_view stem = split_once(entry.name, ".").first;
    const std::string name =
        stem == "__init__" ? module : fmt::format("{}{}{}", module, module.empty() ? "" : ".", stem);
    if (!entry.is_folder && entry.name.ends_with(".py")) {
      files.push_back({join_path(folder, entry.name), name});
    } else if (entry.is_folder && !entry.is_link && !stem.empty() &&
               !has(Strings{"__pycache__", "site-packages", "node_modules"}, entry.name)) {
      add_project_files(join_path(folder, entry.name), name == "src" ? "" : name, environment, files);
    }
  }
}

// What each name may stand for, wherever in the file it is imported or aliased.
std::multimap<std::string, std::string, std::less<>> imported_names(const formats::PythonSource& source,
                                                                    std::string_view package) {
  std::multimap<std::string, std::string, std::less<>> names;
  const auto add = [&](std::string_view name, std::string meaning) {
    const auto [begin, end] = names.equal_range(name);
    if (meaning.size() <= k_longest_followed_name &&
        std::cmp_less(std::distance(begin, end), k_most_meanings_of_a_name) &&
        std::none_of(begin, end, [&](const auto& known) { return known.second == meaning; })) {
      names.emplace(name, std::move(meaning));
    }
  };
  for (const formats::PythonStatement& statement : source.statements()) {
    const formats::PythonTokens tokens = statement.tokens;
    if (statement.starts_with("import") || statement.starts_with("from")) {
      for (const formats::PythonImport& import : formats::parse_import(statement, package)) {
        add(import.bound_name(), import.member == "*" ? import.module : import.target());
      }
    } else if (tokens.size() > 2 && tokens[1].is("=") && tokens.back().is_name() && tokens.size() < 16) {
      std::size_t length = 0;
      const auto head = names.find(tokens[2].text);
      const std::string value =
          head == names.end() ? "" : formats::leading_dotted_name(tokens.subspan(2), &length);
      if (length + 2 == tokens.size()) {
        add(tokens[0].text, head->second + value.substr(tokens[2].text.size()));
      }
    }
  }
  return names;
}

void first_pass(ScannedFile& scanned, const std::set<std::string, std::less<>>& tops) {
  const auto text = os::read_text(scanned.file.path);
  if (!text) {
    scanned.problem = text.error().message;
    return;
  }
  const formats::PythonSource source(*text);
  scanned.problem = source.problem();
  const std::string package = formats::package_of(scanned.file.module, scanned.file.path);
  const auto names = imported_names(source, package);
  for (const formats::PythonCall& call : formats::find_keyword_calls(source)) {
    const bool starred = !names.contains(call.head());
    const auto [begin, end] = names.equal_range(starred ? "*" : call.head());
    for (auto name = begin; name != end; ++name) {
      if (tops.contains(split_once(name->second, ".").first)) {
        Strings& keywords =
            scanned.uses[name->second + (starred ? fmt::format(".{}", call.head()) : "") + call.tail()];
        std::for_each(call.keywords.begin(), call.keywords.end(),
                      [&](std::string_view keyword) { add_once(keywords, keyword); });
      }
    }
  }
  scanned.exports = formats::read_scope(source, std::nullopt, package, formats::ScopeDetail::names_only);
  // A name that this file only defines or computes leads nowhere, and nor does asking about it.
  std::erase_if(scanned.exports.names, [&](const auto& bound) {
    return !names.contains(bound.first) && scanned.exports.star_imports.empty();
  });
}

class SecondPass {
public:
  SecondPass(const SiteFile& file, NameResolver& resolver, const catalog::PythonApiKnowledge& knowledge)
      : m_file(file),
        m_resolver(resolver),
        m_knowledge(knowledge),
        m_text(os::read_text(file.path).value_or("")),
        m_source(m_text) {}

  std::vector<snapshot::SuspectCall> run(const Strings& doubtful_keywords,
                                         std::optional<std::string>& problem) {
    std::vector<snapshot::SuspectCall> suspects;
    std::size_t examined = 0;
    for (const formats::PythonCall& call : formats::find_keyword_calls(m_source)) {
      for (const std::string_view keyword : call.keywords) {
        const auto signature = has(doubtful_keywords, keyword) ? signature_for(call) : std::nullopt;
        if (!signature || has(signature->keywords, keyword) || suspects.size() == k_most_in_a_file) {
          continue;
        }
        if (++examined > k_most_examined_in_a_file) {
          problem =
              fmt::format("it passes keywords that torch lacks more than {} times; the rest were not judged",
                          k_most_examined_in_a_file);
          return suspects;
        }
        if (!is_patched(call) &&
            !formats::PythonGuards(m_source, call, m_knowledge.guard_words, keyword).protect_the_call()) {
          suspects.push_back({m_file.package, m_file.path, call.callee.front().line, signature->name,
                              std::string(keyword), signature->file});
        }
      }
    }
    return suspects;
  }

private:
  const formats::PythonScope& scope(std::optional<std::size_t> function) {
    if (!m_scopes.contains(function)) {
      m_scopes[function] =
          formats::read_scope(m_source, function, formats::package_of(m_file.module, m_file.path),
                              formats::ScopeDetail::names_only);
    }
    return m_scopes[function];
  }

  // The one absolute name that `name` can mean at a statement, or nothing.
  std::optional<std::string> meaning_of(const std::string& name, std::size_t statement, int depth = 0) {
    const std::string head(split_once(name, ".").first);
    const auto functions = formats::enclosing_functions(m_source, statement);
    const auto* function =
        first(functions, [&](std::size_t index) { return scope(index).names.contains(head); });
    const formats::PythonScope& home = scope(function != nullptr ? std::optional(*function) : std::nullopt);
    Strings meanings;
    const auto [begin, end] = home.names.equal_range(head);
    for (auto bound = begin; bound != end; ++bound) {
      if (++m_bindings_followed > k_most_meanings_of_a_name) {
        return std::nullopt;
      }
      const std::string target = bound->second.target + name.substr(head.size());
      const bool followed = bound->second.kind == formats::Binding::Kind::alias && depth < 4;
      add_once(meanings, bound->second.kind == formats::Binding::Kind::imported ? target
                         : followed ? meaning_of(target, statement, depth + 1).value_or("")
                                    : "");
    }
    if (meanings.empty() && home.star_imports.size() == 1) {
      meanings.push_back(home.star_imports.front() + "." + name);
    }
    return meanings.size() == 1 && !meanings.front().empty() ? std::optional(meanings.front()) : std::nullopt;
  }

  std::optional<TorchSignature> signature_for(const formats::PythonCall& call) {
    m_bindings_followed = 0;
    const auto name = meaning_of(std::string(call.head()) + call.tail(), call.statement);
    return name ? m_resolver.signature_of(*name) : std::nullopt;
  }

  // Whether the file replaces the function, as in `torch.load = patched`.
  bool is_patched(const formats::PythonCall& call) const {
    const std::string suffix = fmt::format(".{}", call.callee.back().text);
    return any(m_source.statements(), [&](const formats::PythonStatement& statement) {
      std::size_t length = 0;
      const bool names_it = formats::leading_dotted_name(statement.tokens, &length).ends_with(suffix);
      return (names_it && length < statement.tokens.size() && statement.tokens[length].is("=") &&
              !statement.starts_with("self")) ||
             (statement.starts_with("setattr") && any(statement.tokens, [&](const formats::PythonToken& t) {
                return t.is_string() && t.text == call.callee.back().text;
              }));
    });
  }

  const SiteFile& m_file;
  NameResolver& m_resolver;
  const catalog::PythonApiKnowledge& m_knowledge;
  std::string m_text;
  formats::PythonSource m_source;
  std::map<std::optional<std::size_t>, formats::PythonScope> m_scopes;
  std::size_t m_bindings_followed = 0;
};

// For each called name, those of its keywords that torch does not take.
KeywordUses refused_keywords(const std::vector<ScannedFile>& files, NameResolver& resolver) {
  KeywordUses refused;
  for (const ScannedFile& scanned : files) {
    for (const auto& [name, keywords] : scanned.uses) {
      Strings& known = refused[name];
      std::for_each(keywords.begin(), keywords.end(),
                    [&](const std::string& keyword) { add_once(known, keyword); });
    }
  }
  std::vector<KeywordUses::value_type*> entries;
  for (auto& entry : refused) {
    entries.push_back(&entry);
  }
  parallel_for(entries.size(), [&](std::size_t i) {
    const auto signature = resolver.signature_of(entries[i]->first);
    std::erase_if(entries[i]->second, [&](const std::string& keyword) {
      return !signature || has(signature->keywords, keyword);
    });
  });
  return refused;
}

}  // namespace

void scan_torch_calls(snapshot::Environment& environment, const SiteContents& site, const Strings& projects,
                      const catalog::PythonApiKnowledge& knowledge) {
  std::vector<SiteFile> sources;
  for (const std::string& project : projects) {
    if (os::is_folder(project)) {
      add_project_files(project, os::exists(project + "/__init__.py") ? std::string(file_name(project)) : "",
                        environment, sources);
    } else if (contains(file_name(project), ".") && !project.ends_with(".py")) {
      environment.unread_sources.push_back({project, "only .py files are read"});
    } else {
      sources.push_back({project, "__main__"});
    }
  }
  append(sources, package_files(environment, site, knowledge));
  std::set<std::string, std::less<>> tops{"torch"};
  std::set<std::string_view> paths;
  std::vector<ScannedFile> files;
  for (const SiteFile& file : sources) {
    if (paths.insert(file.path).second) {
      tops.emplace(split_once(file.module, ".").first);
      files.push_back({file});
    }
  }
  parallel_for(files.size(), [&](std::size_t i) { first_pass(files[i], tops); });

  NameResolver resolver(site, knowledge);
  for (ScannedFile& scanned : files) {
    if (!scanned.problem && split_once(scanned.file.module, ".").first != "torch") {
      resolver.add_module(scanned.file.module, std::move(scanned.exports));
    }
  }
  const KeywordUses refused = refused_keywords(files, resolver);
  std::vector<std::vector<snapshot::SuspectCall>> suspects(files.size());
  parallel_for(files.size(), [&](std::size_t i) {
    Strings doubtful;
    for (const auto& [name, keywords] : files[i].uses) {
      append(doubtful, filtered(keywords, [&, &called = name](const std::string& keyword) {
               return has(refused.at(called), keyword);
             }));
    }
    suspects[i] = doubtful.empty()
                      ? std::vector<snapshot::SuspectCall>()
                      : SecondPass(files[i].file, resolver, knowledge).run(doubtful, files[i].problem);
  });
  for (std::size_t i = 0; i < files.size(); ++i) {
    append(environment.suspect_calls, std::move(suspects[i]));
    if (files[i].problem) {
      environment.unread_sources.push_back({files[i].file.path, *files[i].problem, files[i].file.package});
    }
  }
  environment.source_count = static_cast<int>(files.size());
}

}  // namespace gpuready::probe
