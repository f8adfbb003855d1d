// torch/__init__.py loads libtorch_global_deps.so globally, then some of NVIDIA's libraries from their
// wheels, and then torch._C. Which of NVIDIA's it loads changes from release to release, so the list is read
// from the installed source.
#include "probe/loader/torch_startup.h"

#include "formats/packaging/version.h"
#include "formats/python/imports.h"
#include "os/variables.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

struct Preload {
  std::string folder;
  std::string pattern;
};

// What torch preloads after libtorch_global_deps.so has loaded, or has failed to load.
struct PreloadRules {
  std::vector<Preload> after_success;
  std::vector<Preload> after_failure;
  // `after_success` applies only if the path of a loaded library contains this.
  std::string condition;
  bool stops_when_one_is_absent = true;
};

// Pairs such as `"cublas": "libcublas.so.*[0-9]"` or `("cublas", "libcublas.so.*[0-9]")`.
std::vector<Preload> preloads_in(formats::PythonTokens tokens) {
  std::vector<Preload> preloads;
  for (std::size_t i = 2; i < tokens.size(); ++i) {
    if (tokens[i].is_string() && tokens[i].text.ends_with(".so.*[0-9]")) {
      const std::size_t folder = tokens[i - 1].is("=") && i > 2 ? i - 3 : i - 2;
      preloads.push_back({std::string(tokens[folder].text), replace_all(tokens[i].text, "[0-9]", "")});
    }
  }
  return preloads;
}

PreloadRules read_preload_rules(const std::string& folder) {
  const std::string text = os::read_text(folder + "/__init__.py").value_or("");
  const formats::PythonSource source(text);
  const formats::PythonTokens tokens = source.tokens();
  const auto position = [&](std::string_view word, std::size_t from) {
    while (from < tokens.size() && !tokens[from].is(word)) {
      ++from;
    }
    return from;
  };
  const std::size_t begin = position("_maps", 0);
  const std::size_t end = position("except", begin);
  const formats::PythonTokens success = tokens.subspan(begin, end - begin);
  PreloadRules rules{preloads_in(success), preloads_in(tokens.first(begin))};
  append(rules.after_failure, preloads_in(tokens.subspan(end)));
  if (rules.after_success.empty() && position("_preload_cuda_deps", begin) < end) {
    rules.after_success = rules.after_failure;
  }
  const auto* condition = first(success, [](const formats::PythonToken& token) {
    return token.is_string() && contains(token.text, "libcudart");
  });
  rules.condition = condition != nullptr ? condition->text : "";
  rules.stops_when_one_is_absent = position("required", begin) >= end;
  return rules;
}

class TorchImport {
public:
  TorchImport(const snapshot::Torch& torch, const snapshot::Python& python, LinkMap& process)
      : m_torch(torch), m_python(python), m_process(process), m_rules(read_preload_rules(torch.folder)) {}

  void load_global_dependencies() {
    const std::string path = m_torch.folder + "/lib/libtorch_global_deps.so";
    if (!os::exists(path)) {
      return;
    }
    const bool loads = m_process.branch().open(path, SymbolScope::global).faults.empty();
    if (!loads) {
      preload(m_rules.after_failure);
    }
    load(path, SymbolScope::global);
    if (loads && any(m_process.objects(), [&](const LoadedObject* object) {
          return contains(normal_path(object->path), m_rules.condition);
        })) {
      preload(m_rules.after_success);
    }
  }

  void load(const std::string& name, SymbolScope scope, const LoadedObject* caller = nullptr) {
    for (snapshot::LoadFault& fault : m_process.open(name, scope, caller).faults) {
      if (!any(m_faults, [&](const snapshot::LoadFault& known) {
            return known.name == fault.name &&
                   (known.object == fault.object || known.kind == snapshot::FaultKind::missing_library);
          })) {
        m_faults.push_back(std::move(fault));
      }
    }
  }

  std::vector<snapshot::LoadFault> take_faults() { return std::move(m_faults); }

private:
  std::optional<std::string> locate(const Preload& library) const {
    const std::string shared_folder =
        fmt::format("nvidia/cu{}", formats::major_of(m_torch.cuda.value_or("")));
    for (const std::string& site : m_python.search_path) {
      for (const std::string& folder : {"nvidia/" + library.folder, shared_folder, library.folder}) {
        const Strings found = os::glob_paths(fmt::format("{}/{}/lib/{}", site, folder, library.pattern));
        if (!found.empty()) {
          return found.back();
        }
      }
    }
    return std::nullopt;
  }

  void preload(const std::vector<Preload>& libraries) {
    for (const Preload& library : libraries) {
      const auto path = locate(library);
      if (path) {
        // torch catches a load error here and stops preloading. A truncated file crashes it instead.
        const auto faults = m_process.branch().open(*path, SymbolScope::local).faults;
        if (!faults.empty() && faults.front().kind != snapshot::FaultKind::damaged) {
          return;
        }
        load(*path, SymbolScope::local);
      } else if (m_rules.stops_when_one_is_absent) {
        return;
      }
    }
  }

  const snapshot::Torch& m_torch;
  const snapshot::Python& m_python;
  LinkMap& m_process;
  PreloadRules m_rules;
  std::vector<snapshot::LoadFault> m_faults;
};

std::optional<bool> uses_cxx11_abi(const LinkMap& process) {
  const LoadedObject* c10 = process.find_loaded("libc10.so");
  if (c10 == nullptr) {
    return std::nullopt;
  }
  const auto names = c10->elf().symbols.exported_names();
  const auto mentions = [&](std::string_view part) {
    return any(names,
               [&](std::string_view name) { return name.starts_with("_ZN3c10") && contains(name, part); });
  };
  if (mentions("cxx11")) {
    return true;
  }
  // untranslated: how the old ABI's std::string is mangled
  return mentions("Ss") ? std::optional(false) : std::nullopt;
}

}  // namespace

std::optional<snapshot::Torch> describe_torch(const SiteContents& site) {
  const auto folders = site.module_folders.find("torch");
  if (folders == site.module_folders.end()) {
    return std::nullopt;
  }
  snapshot::Torch torch{.folder = folders->second.front()};
  const snapshot::Package* package = find_by_name(site.packages, "torch");
  const auto text = os::read_text(torch.folder + "/version.py");
  if (!text && package == nullptr) {
    return std::nullopt;
  }
  const std::string content = text.value_or("");
  const formats::PythonSource source(content);
  torch.version =
      formats::assigned_string(source, "__version__").value_or(package != nullptr ? package->version : "");
  torch.cuda = formats::assigned_string(source, "cuda");
  torch.hip = formats::assigned_string(source, "hip");
  if (!any(source.statements(),
           [](const formats::PythonStatement& statement) { return statement.starts_with("cuda"); })) {
    torch.problem = text ? tr("it does not say which CUDA torch was built for") : text.error().message;
  }
  return torch;
}

std::vector<snapshot::LoadFault> import_torch(snapshot::Torch& torch, const snapshot::Python& python,
                                              const SiteContents& site,
                                              const catalog::LibraryKnowledge& knowledge, LinkMap& process) {
  TorchImport import(torch, python, process);
  import.load_global_dependencies();
  const SymbolScope scope = os::variable("TORCH_USE_RTLD_GLOBAL") ? SymbolScope::global : SymbolScope::local;
  const SiteFile* core = first(site.libraries, [&](const SiteFile& file) {
    return file.module == "torch._C" && !file.absent && is_for_python(file.path, python);
  });
  if (core != nullptr) {
    import.load(core->path, scope);
  }
  std::vector<snapshot::LoadFault> faults = import.take_faults();
  // If torch._C does not load, load torch's libraries directly, so that extensions can still be checked
  // against them.
  if (!faults.empty() || process.find_loaded("libc10.so") == nullptr) {
    for (const std::string& path : os::glob_paths(torch.folder + "/lib/*.so")) {
      if (knowledge.is_torch(path)) {
        import.load(path, scope);
      }
    }
    if (auto more = import.take_faults(); faults.empty()) {
      faults = std::move(more);
    }
  }
  for (const LoadedObject* object : process.objects()) {
    if (has(knowledge.opens_its_parts, catalog::library_stem(object->path))) {
      const std::string_view suffix = split_once(object->elf().soname, ".").second;
      for (const std::string& part : os::glob_paths(fmt::format(
               "{}/{}_*.{}", parent_of(object->path), catalog::library_stem(object->path), suffix))) {
        import.load(std::string(file_name(part)), SymbolScope::local, object);
      }
    }
  }
  append(faults, import.take_faults());
  torch.cxx11_abi = uses_cxx11_abi(process);
  return faults;
}

}  // namespace gpuready::probe
