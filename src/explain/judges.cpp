#include "catalog/cause_ids.h"
#include "explain/sighting.h"
#include "formats/elf/elf.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

std::string sighted_value(const Sighting& sighting, const std::string& name) {
  const auto found = sighting.values.find(name);
  return found == sighting.values.end() ? "" : found->second;
}

// The installed package that a file belongs to, or nothing for the user's own.
std::string package_at(std::string_view path, const Rulebook& book) {
  const std::size_t folder = path.rfind("-packages");
  const std::size_t start = folder + std::string_view("-packages/").size();
  if (folder == std::string_view::npos || start > path.size() ||
      !contains("/\\", path.substr(start - 1, 1))) {
    return "";
  }
  const std::string_view inside = path.substr(start);
  const std::string module(inside.substr(0, inside.find_first_of("/\\.-\" ")));
  const auto known = book.knowledge.package_of_module.find(module);
  return known != book.knowledge.package_of_module.end() ? known->second : replace_all(module, "_", "-");
}

struct Frame {
  std::string place;
  std::string source;
};

// The traceback above a line, innermost first.
std::vector<Frame> frames_above(const Passage& passage) {
  std::vector<Frame> frames;
  for (int distance = -1; passage.at(distance) != nullptr; --distance) {
    const std::string_view message = passage.at(distance)->message();
    if (contains(message, "Traceback")) {
      break;
    }
    // As pytest, rich and notebooks print them.
    const bool in_other_form =
        ((contains(message, ".py:") || contains(message, ".py](")) && contains(message, " in ")) ||
        contains(message, ".py in ") || contains(message, "<ipython-input-") ||
        message.starts_with("Cell In") || (message.starts_with("File ") && contains(message, ".py:"));
    if ((contains(message, "File \"") || in_other_form) && !contains(message, "<frozen ") &&
        !contains(message, "/importlib/") && !contains(message, "__getattr")) {
      frames.push_back(
          {std::string(message), distance < -1 ? std::string(passage.at(distance + 1)->message()) : ""});
    }
  }
  return frames;
}

void name_package(Sighting& sighting, const Passage& passage, const Rulebook& book) {
  std::string package = package_at(sighted_value(sighting, "object"), book);
  for (const Frame& frame : package.empty() ? frames_above(passage) : std::vector<Frame>()) {
    // torch and ctypes load other packages' libraries for them.
    const std::string owner = package_at(frame.place, book);
    package = package.empty() && !contains(frame.place, "/torch/_ops.py") ? owner : package;
  }
  if (!package.empty()) {
    sighting.values.emplace(fix::package.text(), package);
  }
}

std::string demangled(const std::string& symbol) {
  std::string text = formats::demangle(symbol);
  if (text == symbol) {
    return text;
  }
  text = replace_all(text, "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >",
                     "std::__cxx11::string");
  return text.size() > 300 ? text.substr(0, 300) + "..." : text;
}

void judge_symbol(Sighting& sighting, const Passage& passage, const Rulebook& book) {
  const std::string symbol = sighted_value(sighting, "symbol");
  const std::string readable = demangled(symbol);
  name_package(sighting, passage, book);
  sighting.values["function"] = readable.substr(0, readable.find('('));
  if (readable != symbol) {
    sighting.details.push_back("The symbol is " + readable);
  }
  if (book.catalog->libraries.is_torch_symbol(symbol)) {
    const bool torch_itself = book.catalog->libraries.is_torch(sighted_value(sighting, "object"));
    sighting.cause = torch_itself ? cause::cuda_library_shadowed : cause::ext_abi_mismatch;
    sighting.says =
        torch_itself
            ? Strings{"torch's own library lacks {function}: the libraries of another torch were loaded first."}
            : Strings{"{package} needs torch's {function}, which torch {torch} does not have in that form.",
                      "{package} needs torch's {function}, which the installed torch does not have in that form.",
                      "An extension needs torch's {function}, which the installed torch does not have in that form."};
    if (contains(symbol, "__cxx11") || contains(readable, "std::string")) {
      sighting.details.push_back(
          fmt::format("It was compiled with _GLIBCXX_USE_CXX11_ABI={}; torch's setting must be the same",
                      contains(symbol, "__cxx11") ? 1 : 0));
    }
    return;
  }
  for (const auto& [name, owner] : book.knowledge.symbol_owner) {
    if (matches_any(owner.names, symbol)) {
      sighting.cause = owner.cause;
      sighting.says = {owner.says};
      sighting.values[fix::owner.text()] = name;
    }
  }
}

void judge_library(Sighting& sighting, const Passage& passage, const Rulebook& book) {
  const catalog::LibraryKnowledge& known = book.catalog->libraries;
  const std::string path = sighted_value(sighting, "library");
  const std::string library(file_name(path));
  sighting.values[fix::library.text()] = library;
  name_package(sighting, passage, book);
  if (known.is_driver(library)) {
    sighting.cause = cause::driver_not_loaded;
    sighting.values[fix::maybe_container.text()] = "";
    sighting.says = {
        "{library}, which comes with NVIDIA's driver, is not here: this machine has no driver, "
        "or this container was not given the GPU."};
  } else if (known.is_cuda(library)) {
    sighting.cause = cause::cuda_library_missing;
    const std::string_view major = split_once(split_once(library, ".so.").second, ".").first;
    if (has(Strings{"libcudart", "libcublas", "libcublasLt", "libnvrtc"}, catalog::library_stem(library)) &&
        !major.empty()) {
      sighting.values["needed_cuda"] = major;
      sighting.says.insert(sighting.says.begin(),
                           "{package} was built for CUDA {needed_cuda}, whose {library} is not there.");
    }
  } else if (library.starts_with("libtorch") || library.starts_with("libc10")) {
    sighting.cause = library.ends_with("_cuda.so") ? cause::torch_cpu_build : cause::ext_abi_mismatch;
    sighting.says = {"An extension needs torch's {library}, which the loaded torch does not provide."};
  } else if (!library.starts_with("lib") || contains(path, "torch_extensions")) {
    // A module that another rank failed to build.
    sighting.cause = {};
    sighting.says.clear();
    sighting.role = Role::vague;
  }
}

void judge_xid(Sighting& sighting, const Rulebook& book) {
  const std::string code = sighted_value(sighting, "xid");
  const auto hardware = book.catalog->xid.find(code);
  const auto program = book.knowledge.program_xid.find(code);
  sighting.shape = std::hash<std::string>()(code + sighted_value(sighting, "address"));
  if (hardware != book.catalog->xid.end()) {
    sighting.values["meaning"] = hardware->second.meaning;
    // The GPU survives the others, which matter only if a job failed.
    const Role survived = sighting.role == Role::suspect ? Role::suspect : Role::hint;
    sighting.role = hardware->second.needs_reset ? Role::fault : survived;
    return;
  }
  sighting.role = Role::vague;
  sighting.cause = program != book.knowledge.program_xid.end() ? cause::gpu_program_fault : report::CauseId();
  if (program != book.knowledge.program_xid.end()) {
    sighting.values["meaning"] = program->second;
  } else {
    sighting.says.clear();
  }
}

bool judge_cuda_error(Sighting& sighting, const Rulebook& book) {
  const auto known = book.knowledge.cuda_error.find(sighted_value(sighting, "code"));
  if (known == book.knowledge.cuda_error.end()) {
    return false;
  }
  sighting.cause = known->second.cause;
  sighting.values["meaning"] = known->second.meaning;
  return true;
}

// A wrong name or keyword is the user's own slip, unless it is one installed package that uses another so.
bool judge_caller(Sighting& sighting, const Passage& passage, const Rulebook& book) {
  const std::vector<Frame> frames = frames_above(passage);
  const Frame* caller = frames.empty() ? nullptr : &frames.front();
  if (const std::string callee = replace_all(sighted_value(sighting, "callee"), ".__init__", "");
      !callee.empty()) {
    const std::string call = callee.substr(callee.rfind('.') + 1) + "(";
    caller = first(frames, [&](const Frame& frame) { return contains(frame.source, call); });
    caller = caller != nullptr
                 ? caller
                 : first(frames, [&](const Frame& frame) { return !contains(frame.source, "**"); });
  }
  // Libraries pass on the keywords that they are given.
  const std::string keyword = sighted_value(sighting, "argument");
  const Frame* giver = first(frames, [&](const Frame& frame) {
    return !keyword.empty() && package_at(frame.place, book).empty() && contains(frame.source, keyword + "=");
  });
  caller = giver != nullptr ? giver : caller;
  const std::string package = caller != nullptr ? package_at(caller->place, book) : "";
  if (!package.empty()) {
    sighting.values[fix::package.text()] = package;
    sighting.details.push_back(caller->place);
  }
  const std::string module = sighted_value(sighting, "module");
  if (!module.empty()) {
    sighting.values["provider"] = package_at("-packages/" + module, book);
  }
  const bool came_with_model = caller != nullptr && contains(caller->place, "/transformers_modules/");
  return !package.empty() || came_with_model || sighting.rule->text.serious;
}

// No release imports a module of its own that it does not ship.
bool judge_own_part(Sighting& sighting, const Passage& passage, const Rulebook& book) {
  const std::vector<Frame> frames = frames_above(passage);
  if (frames.empty() ||
      !contains(frames.front().place, "-packages/" + sighted_value(sighting, "module") + "/")) {
    return false;
  }
  sighting.values[fix::package.text()] = package_at(frames.front().place, book);
  return true;
}

// A script with a package's name imports itself in its place. Modules that import each other are a bug.
bool judge_self_import(Sighting& sighting, const Passage& passage) {
  const std::string module = sighted_value(sighting, "module");
  sighting.values["file"] = module + ".py";
  return any(frames_above(passage), [&](const Frame& frame) {
    const auto statement = words(frame.source);
    return (contains(frame.place, "/" + module + ".py") || contains(frame.place, "\"" + module + ".py")) &&
           !contains(frame.place, "-packages/") && statement.size() > 1 &&
           (statement[0] == "import" || statement[0] == "from") &&
           split_once(statement[1], ".").first == module;
  });
}

// pip lists what it passed over of every package that it looked at, without their names.
bool judge_ignored_releases(const Sighting& sighting, const Passage& passage) {
  std::string wanted = sighted_value(sighting, "wanted");
  while (wanted.ends_with(".0")) {
    wanted.resize(wanted.size() - 2);
  }
  return contains(passage.line().text, " " + wanted);
}

// The matrix that NVIDIA's p2pBandwidthLatencyTest prints. No PCIe link in use is slower than this.
bool judge_peer_bandwidth(Sighting& sighting, const Passage& passage) {
  constexpr double k_slowest_healthy = 2.5;
  double slowest = k_slowest_healthy;
  for (int distance = 2; passage.at(distance) != nullptr; ++distance) {
    const std::string& row = passage.at(distance)->text;
    if (contains(row, "Matrix") || contains(row, "P2P") || !contains(row, ".")) {
      break;
    }
    const auto cells = words(row);
    const auto label = std::find(cells.begin(), cells.end(), std::to_string(distance - 2));
    for (auto cell = label; cell != cells.end(); ++cell) {
      const double speed = contains(*cell, ".") ? std::strtod(std::string(*cell).c_str(), nullptr) : 0;
      slowest = speed > 0 ? std::min(slowest, speed) : slowest;
    }
  }
  sighting.values["speed"] = fmt::format("{:.2f}", slowest);
  return slowest < k_slowest_healthy;
}

}  // namespace

bool judge(Sighting& sighting, const Passage& passage, const Rulebook& book) {
  switch (sighting.rule->text.judge) {
    case Judge::gpu_memory:
      judge_gpu_memory(sighting, passage);
      return true;
    case Judge::symbol:
      judge_symbol(sighting, passage, book);
      return true;
    case Judge::library:
      judge_library(sighting, passage, book);
      return true;
    case Judge::xid:
      judge_xid(sighting, book);
      return true;
    case Judge::caller:
      return judge_caller(sighting, passage, book);
    case Judge::own_part:
      return judge_own_part(sighting, passage, book);
    case Judge::self_import:
      return judge_self_import(sighting, passage);
    case Judge::peer_bandwidth:
      return judge_peer_bandwidth(sighting, passage);
    case Judge::cuda_error:
      return judge_cuda_error(sighting, book);
    case Judge::ignored_releases:
      return judge_ignored_releases(sighting, passage);
    case Judge::none:
      break;
  }
  if (sighting.rule->text.optional) {
    name_package(sighting, passage, book);
  }
  if (sighting.role == Role::bug || sighting.role == Role::error) {
    const std::vector<Frame> frames = frames_above(passage);
    const Frame* own =
        first(frames, [](const Frame& frame) { return !contains(frame.place, "/lib/python"); });
    if (own != nullptr) {
      sighting.details.push_back("The last line of your own code that ran: " + own->place);
    }
  }
  return true;
}

}  // namespace gpuready::explain
