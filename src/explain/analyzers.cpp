// Some messages have one wording and several causes: an undefined symbol may belong to torch or to CUDA, and
// a wrong keyword may be the user's or a library's. A rule's `judge` key names an analyzer here, which reads
// the captures and the traceback, and may change the match's cause, role and sentences.
#include "catalog/cause_ids.h"
#include "explain/rule_match.h"
#include "formats/elf/elf.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

// The installed package that a file belongs to. Empty for the user's own files.
std::string package_of_path(std::string_view path, const RuleSet& rule_set) {
  const std::size_t folder = path.rfind("-packages");
  const std::size_t start = folder + std::string_view("-packages/").size();
  if (folder == std::string_view::npos || start > path.size() ||
      !contains("/\\", path.substr(start - 1, 1))) {
    return "";
  }
  const std::string_view inside = path.substr(start);
  const std::string module(inside.substr(0, inside.find_first_of("/\\.-\" ")));
  return mapped_or(rule_set.data.package_of_module, module, replace_all(module, "_", "-"));
}

struct Frame {
  std::string location;  // the line with the file name
  std::string source;    // the line of code below it
};

// The traceback above a line, innermost first.
std::vector<Frame> frames_above(const LineContext& context) {
  std::vector<Frame> frames;
  for (int distance = -1; context.at(distance) != nullptr; --distance) {
    const std::string_view message = context.at(distance)->message();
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
          {std::string(message), distance < -1 ? std::string(context.at(distance + 1)->message()) : ""});
    }
  }
  return frames;
}

void set_package(RuleMatch& match, const LineContext& context, const RuleSet& rule_set) {
  std::string package = package_of_path(match.value("object"), rule_set);
  if (package.empty()) {
    for (const Frame& frame : frames_above(context)) {
      // torch.ops loads libraries on behalf of other packages.
      if (package.empty() && !contains(frame.location, "/torch/_ops.py")) {
        package = package_of_path(frame.location, rule_set);
      }
    }
  }
  if (!package.empty()) {
    match.values.emplace(fix::package.text(), package);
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

void analyze_symbol(RuleMatch& match, const LineContext& context, const RuleSet& rule_set) {
  const std::string symbol = match.value("symbol");
  const std::string readable = demangled(symbol);
  set_package(match, context, rule_set);
  match.values["function"] = readable.substr(0, readable.find('('));
  if (readable != symbol) {
    match.details.push_back(tr("The symbol is {symbol}", readable));
  }
  if (rule_set.catalog->libraries.is_torch_symbol(symbol)) {
    const bool torch_itself = rule_set.catalog->libraries.is_torch(match.value("object"));
    match.cause = torch_itself ? cause::cuda_library_shadowed : cause::ext_abi_mismatch;
    const SpecialCases& cases = rule_set.data.special_case;
    match.says = torch_itself ? cases.torch_lacks_symbol.says : cases.extension_lacks_symbol.says;
    if (contains(symbol, "__cxx11") || contains(readable, "std::string")) {
      match.details.push_back(
          tr("It was compiled with _GLIBCXX_USE_CXX11_ABI={setting}; torch's setting must be the same",
             contains(symbol, "__cxx11") ? 1 : 0));
    }
    return;
  }
  for (const auto& [name, owner] : rule_set.data.symbol_owner) {
    if (matches_any(owner.names, symbol)) {
      match.cause = owner.cause;
      match.says = {owner.says};
      match.values[fix::owner.text()] = name;
    }
  }
}

void analyze_library(RuleMatch& match, const LineContext& context, const RuleSet& rule_set) {
  const catalog::LibraryKnowledge& known = rule_set.catalog->libraries;
  const SpecialCases& cases = rule_set.data.special_case;
  const std::string path = match.value("library");
  const std::string library(file_name(path));
  match.values[fix::library.text()] = library;
  set_package(match, context, rule_set);
  if (known.is_driver(library)) {
    match.cause = cause::driver_not_loaded;
    match.values[fix::maybe_container.text()] = "";
    match.says = cases.driver_library.says;
  } else if (known.is_cuda(library)) {
    match.cause = cause::cuda_library_missing;
    const std::string_view major = text_between(library, ".so.", ".");
    if (has(Strings{"libcudart", "libcublas", "libcublasLt", "libnvrtc"}, catalog::library_stem(library)) &&
        !major.empty()) {
      match.values["needed_cuda"] = major;
      const Strings& preferred = cases.cuda_major_library.says;
      match.says.insert(match.says.begin(), preferred.begin(), preferred.end());
    }
  } else if (library.starts_with("libtorch") || library.starts_with("libc10")) {
    match.cause = library.ends_with("_cuda.so") ? cause::torch_cpu_build : cause::ext_abi_mismatch;
    match.says = cases.torch_library.says;
  } else if (!library.starts_with("lib") || contains(path, "torch_extensions")) {
    // A module that another rank failed to build.
    match.cause = {};
    match.says.clear();
    match.role = Role::vague;
  }
}

void analyze_xid(RuleMatch& match, const RuleSet& rule_set) {
  const std::string code = match.value("xid");
  const auto hardware = rule_set.catalog->xid.find(code);
  const auto program = rule_set.data.program_xid.find(code);
  match.message_hash = std::hash<std::string>()(code + match.value("address"));
  if (hardware != rule_set.catalog->xid.end()) {
    match.values["meaning"] = hardware->second.meaning;
    if (hardware->second.needs_reset) {
      match.role = Role::fault;
    } else if (match.role != Role::suspect) {
      // The GPU keeps working after this Xid, so it matters only if the job failed.
      match.role = Role::hint;
    }
    return;
  }
  match.role = Role::vague;
  if (program != rule_set.data.program_xid.end()) {
    match.cause = cause::gpu_program_fault;
    match.values["meaning"] = program->second;
  } else {
    match.cause = {};
    match.says.clear();
  }
}

bool analyze_cuda_error(RuleMatch& match, const RuleSet& rule_set) {
  const auto known = rule_set.data.cuda_error.find(match.value("code"));
  if (known == rule_set.data.cuda_error.end()) {
    return false;
  }
  match.cause = known->second.cause;
  match.values["meaning"] = known->second.meaning;
  return true;
}

// A wrong name or keyword argument is a version mismatch if an installed package made the call, and otherwise
// the user's own mistake.
bool analyze_caller(RuleMatch& match, const LineContext& context, const RuleSet& rule_set) {
  const std::vector<Frame> frames = frames_above(context);
  const Frame* caller = frames.empty() ? nullptr : &frames.front();
  if (const std::string callee = replace_all(match.value("callee"), ".__init__", ""); !callee.empty()) {
    const std::string call = callee.substr(callee.rfind('.') + 1) + "(";
    caller = first(frames, [&](const Frame& frame) { return contains(frame.source, call); });
    if (caller == nullptr) {
      caller = first(frames, [&](const Frame& frame) { return !contains(frame.source, "**"); });
    }
  }
  // Libraries forward keyword arguments, so prefer a frame of the user's code that writes this keyword.
  const std::string keyword = match.value("argument");
  const Frame* origin = first(frames, [&](const Frame& frame) {
    return !keyword.empty() && package_of_path(frame.location, rule_set).empty() &&
           contains(frame.source, keyword + "=");
  });
  if (origin != nullptr) {
    caller = origin;
  }
  const std::string package = caller != nullptr ? package_of_path(caller->location, rule_set) : "";
  if (!package.empty()) {
    match.values[fix::package.text()] = package;
    match.details.push_back(caller->location);
  }
  const std::string module = match.value("module");
  if (!module.empty()) {
    match.values["provider"] = package_of_path("-packages/" + module, rule_set);
  }
  const bool came_with_model = caller != nullptr && contains(caller->location, "/transformers_modules/");
  return !package.empty() || came_with_model || match.rule->spec.serious;
}

// A package that cannot import one of its own modules is damaged, because every release ships those.
bool analyze_own_part(RuleMatch& match, const LineContext& context, const RuleSet& rule_set) {
  const std::vector<Frame> frames = frames_above(context);
  if (frames.empty() || !contains(frames.front().location, "-packages/" + match.value("module") + "/")) {
    return false;
  }
  match.values[fix::package.text()] = package_of_path(frames.front().location, rule_set);
  return true;
}

// True if a script has a package's name and so imports itself. Other circular imports are ordinary bugs.
bool analyze_self_import(RuleMatch& match, const LineContext& context) {
  const std::string module = match.value("module");
  match.values["file"] = module + ".py";
  return any(frames_above(context), [&](const Frame& frame) {
    const auto statement = words(frame.source);
    return (contains(frame.location, "/" + module + ".py") ||
            contains(frame.location, "\"" + module + ".py")) &&
           !contains(frame.location, "-packages/") && statement.size() > 1 &&
           (statement[0] == "import" || statement[0] == "from") &&
           split_once(statement[1], ".").first == module;
  });
}

// pip lists the ignored releases of all packages together, without names. True if the wanted one is listed.
bool analyze_ignored_releases(const RuleMatch& match, const LineContext& context) {
  std::string wanted = match.value("wanted");
  while (wanted.ends_with(".0")) {
    wanted.resize(wanted.size() - 2);
  }
  return contains(context.line().text, " " + wanted);
}

// Reads the matrix of NVIDIA's p2pBandwidthLatencyTest. No working PCIe link is slower than 2.5 GB/s.
bool analyze_peer_bandwidth(RuleMatch& match, const LineContext& context) {
  constexpr double k_slowest_healthy = 2.5;
  double slowest = k_slowest_healthy;
  for (int distance = 2; context.at(distance) != nullptr; ++distance) {
    const std::string& row = context.at(distance)->text;
    if (contains(row, "Matrix") || contains(row, "P2P") || !contains(row, ".")) {
      break;
    }
    const auto cells = words(row);
    const auto label = std::find(cells.begin(), cells.end(), std::to_string(distance - 2));
    for (auto cell = label; cell != cells.end(); ++cell) {
      const double speed = contains(*cell, ".") ? std::strtod(std::string(*cell).c_str(), nullptr) : 0;
      if (speed > 0) {
        slowest = std::min(slowest, speed);
      }
    }
  }
  match.values["speed"] = fmt::format("{:.2f}", slowest);
  return slowest < k_slowest_healthy;
}

}  // namespace

bool analyze_match(RuleMatch& match, const LineContext& context, const RuleSet& rule_set) {
  switch (match.rule->spec.judge) {
    case Analyzer::gpu_memory:
      analyze_gpu_memory(match, context);
      return true;
    case Analyzer::symbol:
      analyze_symbol(match, context, rule_set);
      return true;
    case Analyzer::library:
      analyze_library(match, context, rule_set);
      return true;
    case Analyzer::xid:
      analyze_xid(match, rule_set);
      return true;
    case Analyzer::caller:
      return analyze_caller(match, context, rule_set);
    case Analyzer::own_part:
      return analyze_own_part(match, context, rule_set);
    case Analyzer::self_import:
      return analyze_self_import(match, context);
    case Analyzer::peer_bandwidth:
      return analyze_peer_bandwidth(match, context);
    case Analyzer::cuda_error:
      return analyze_cuda_error(match, rule_set);
    case Analyzer::ignored_releases:
      return analyze_ignored_releases(match, context);
    case Analyzer::none:
      break;
  }
  if (match.rule->spec.optional) {
    set_package(match, context, rule_set);
  }
  if (is_unknown_error(match.role)) {
    const std::vector<Frame> frames = frames_above(context);
    const Frame* own =
        first(frames, [](const Frame& frame) { return !contains(frame.location, "/lib/python"); });
    if (own != nullptr) {
      match.details.push_back(tr("The last line of your own code that ran: {location}", own->location));
    }
  }
  return true;
}

}  // namespace gpuready::explain
