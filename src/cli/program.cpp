// CLI11 only parses. Help and error messages are ours, so this is the only file that compiles the library.
#include <CLI/CLI.hpp>

#include "cli/help.h"
#include "cli/output.h"
#include "os/process.h"
#include "os/terminal.h"
#include "probe/python/tool_environment.h"
#include "workflow/user_data.h"

namespace gpuready::cli {
namespace {

constexpr int k_usage_error = 2;

void declare_flag(CLI::App& parser, const Flag& flag) {
  if (bool* const* toggle = std::get_if<bool*>(&flag.destination)) {
    parser.add_flag(flag.name, **toggle);
    return;
  }
  const auto store = [flag](const CLI::results_t& values) {
    flag.store(values);
    return true;
  };
  CLI::Option* option = parser.add_option(flag.name, store, "")->type_name(flag.value_name);
  if (!flag.is_positional()) {
    option->multi_option_policy(flag.is_list() ? CLI::MultiOptionPolicy::TakeAll
                                               : CLI::MultiOptionPolicy::TakeLast);
  } else if (flag.is_list()) {
    option->expected(1, -1)->allow_extra_args();
  }
}

Result<int> run_command(Subcommand& command, Strings arguments) {
  const auto separator = std::find(arguments.begin(), arguments.end(), "--");
  if (Strings* trailing = command.trailing_command(); trailing != nullptr && separator != arguments.end()) {
    trailing->assign(separator + 1, arguments.end());
    arguments.erase(separator, arguments.end());
  }
  command.typed_arguments = arguments;
  CLI::App parser;
  for (const Flag& flag : command.flags()) {
    declare_flag(parser, flag);
  }
  try {
    parser.parse(Strings(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    return print_and_succeed(command_help(command));
  } catch (const CLI::ParseError& error) {
    return fail(argument_error(command).value_or(
        Error{tr("{reason} (see gpuready {command} --help)", error.what(), command.name())}));
  }
  auto catalog = workflow::load_catalog();
  if (!catalog && command.must_run()) {
    os::print_to_stderr(tr("gpuready: {reason}; using the built-in data", catalog.error().message));
    catalog = catalog::Catalog::load(catalog::embedded_data_files());
  }
  return catalog.and_then([&](const catalog::Catalog& loaded) { return command.run(loaded); });
}

Result<int> dispatch(Strings arguments) {
  if (!arguments.empty() && has(Strings{"help", "version"}, arguments.front())) {
    // `help setup` means `setup --help`.
    arguments.push_back("--" + arguments.front());
    arguments.erase(arguments.begin());
  }
  const std::string first_word = arguments.empty() ? "" : arguments.front();
  if (first_word == "-h" || first_word == "--help") {
    return print_and_succeed(program_help());
  }
  if (first_word == "--version" && arguments.size() > 1) {
    return fail("--version takes no arguments");
  }
  if (first_word == "--version") {
    const catalog::Catalog catalog = TRY(workflow::load_catalog());
    return print_and_succeed(tr("gpuready {version} (data of {date})", GPUREADY_VERSION, catalog.updated) +
                             "\n");
  }
  const SubcommandPointer command = take_command(arguments);
  if (!command) {
    return fail(unknown_command_error(first_word));
  }
  return run_command(*command, arguments);
}

}  // namespace

int run_program(const Strings& arguments) {
  try {
    probe::leave_tool_environment();
    const Result<int> status = dispatch(arguments);
    if (!status) {
      os::print_to_stderr("gpuready: " + status.error().message);
    }
    return status.value_or(k_usage_error);
  } catch (const std::exception& error) {
    os::print_to_stderr(tr("gpuready: internal error: {reason}", error.what()));
    return k_usage_error;
  }
}

}  // namespace gpuready::cli
