#include <CLI/CLI.hpp>
#include <unistd.h>

#include "cli/data_keys.h"
#include "cli/help.h"
#include "cli/output.h"
#include "os/host.h"
#include "os/process.h"
#include "probe/python/tool_environment.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

constexpr int k_wrong_call = 2;

Result<catalog::Catalog> load_catalog() {
  std::vector<catalog::DataFile> files = catalog::embedded_data_files();
  if (const auto folder = os::variable("GPUREADY_DATA")) {
    if (const auto usable = os::require_folder(*folder); !usable) {
      return fail("GPUREADY_DATA={}: {}", *folder, usable.error().message);
    }
    for (const os::FolderEntry& entry : os::list_folder(*folder).value_or(std::vector<os::FolderEntry>())) {
      const std::string path = join_path(*folder, entry.name);
      if (const auto usable = os::require_folder(path);
          entry.is_folder && !usable && entry.name != "lost+found") {
        return fail("{}: {}", path, usable.error().message);
      }
    }
    Strings paths = os::glob_paths(join_path(*folder, "*.toml"));
    append(paths, os::glob_paths(join_path(*folder, "*/*.toml")));
    for (const std::string& path : paths) {
      const auto text = os::read_text(path);
      if (!text) {
        return fail("{}: {}", path, text.error().message);
      }
      files.push_back({path, *text, true});
    }
  }
  return check_data_keys(files).and_then([&] { return catalog::Catalog::load(files); });
}

void declare(CLI::App& app, const Flag& flag) {
  if (bool* const* toggle = std::get_if<bool*>(&flag.destination)) {
    app.add_flag(flag.name, **toggle, flag.help);
    return;
  }
  const auto store = [flag](const CLI::results_t& values) {
    flag.store(values);
    return true;
  };
  CLI::Option* option = app.add_option(flag.name, store, flag.help)->type_name(flag.value_name);
  if (!flag.is_positional()) {
    option->multi_option_policy(flag.is_list() ? CLI::MultiOptionPolicy::TakeAll
                                               : CLI::MultiOptionPolicy::TakeLast);
  } else if (flag.is_list()) {
    option->expected(1, -1)->allow_extra_args();
  }
}

Result<int> dispatch(Strings arguments) {
  const std::vector<SubcommandPointer> commands = all_commands();
  CLI::App app;
  bool wants_version = false;
  app.add_flag("--version", wants_version, std::string(k_version_help));
  app.require_subcommand(0, 1);
  for (const SubcommandPointer& command : commands) {
    CLI::App* parser = app.add_subcommand(command->name(), command->help());
    for (const Flag& flag : command->flags()) {
      declare(*parser, flag);
    }
  }
  if (!arguments.empty() && has(Strings{"help", "version"}, arguments.front())) {
    // `help setup` is `setup --help`.
    arguments.push_back("--" + arguments.front());
    arguments.erase(arguments.begin());
  }
  if (arguments.empty() ||
      (arguments.front().starts_with('-') && !has(Strings{"-h", "--help", "--version"}, arguments.front()))) {
    arguments.emplace(arguments.begin(), k_default_command);
  }
  const auto* chosen =
      first(commands, [&](const SubcommandPointer& command) { return command->name() == arguments.front(); });
  if (chosen == nullptr && !arguments.front().starts_with('-')) {
    return fail("{}", unknown_command(arguments.front(), commands));
  }
  if (Strings* trailing = chosen != nullptr ? (*chosen)->trailing_command() : nullptr) {
    if (const auto mark = std::find(arguments.begin(), arguments.end(), "--"); mark != arguments.end()) {
      trailing->assign(mark + 1, arguments.end());
      arguments.erase(mark, arguments.end());
    }
  }
  const Strings own(arguments.begin() + 1, arguments.end());
  try {
    std::reverse(arguments.begin(), arguments.end());
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return (chosen != nullptr ? print_command_help(**chosen, own) : print_program_help(commands)).map([] {
      return 0;
    });
  } catch (const CLI::ParseError& error) {
    if (const auto slip = chosen != nullptr ? wrong_arguments(**chosen, own) : std::nullopt) {
      return fail("{}", *slip);
    }
    return fail("{} (see gpuready{} --help)", error.what(), chosen != nullptr ? " " + (*chosen)->name() : "");
  }
  auto loaded = load_catalog();
  if (!loaded && chosen != nullptr && (*chosen)->must_run()) {
    os::print_progress(fmt::format("gpuready: {}; using the built-in data", loaded.error().message));
    loaded = catalog::Catalog::load(catalog::embedded_data_files());
  }
  return loaded.and_then([&](const catalog::Catalog& catalog) -> Result<int> {
    if (chosen != nullptr) {
      (*chosen)->typed_arguments = own;
      return (*chosen)->run(catalog);
    }
    return print_output(fmt::format("gpuready {} (data of {})\n", GPUREADY_VERSION, catalog.updated)).map([] {
      return 0;
    });
  });
}

}  // namespace

int run_program(const Strings& arguments) {
  try {
    probe::leave_tool_environment();
    const Result<int> status = dispatch(arguments);
    if (!status) {
      os::print_progress("gpuready: " + status.error().message);
    }
    return status.value_or(k_wrong_call);
  } catch (const std::exception& error) {
    os::print_progress(fmt::format("gpuready: internal error: {}", error.what()));
    return k_wrong_call;
  }
}

}  // namespace gpuready::cli
