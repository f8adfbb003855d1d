#include "formats/python/tokens.h"
#include "jobs/tracer.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

std::optional<ScriptFile> open_or_guess(const Value& path, Launch& launch, const JobFiles& files,
                                        Value& tags) {
  tags = tags_of(path);
  if (auto file = files.open(path, launch.state.folder)) {
    return file;
  }
  if (auto file = files.guess(path, launch.state.folder)) {
    tags += marked(Mark::assumed, k_assumed_file);
    return file;
  }
  launch.unread_files.push_back({path, files.find_similar(path, launch.state.folder), true});
  return std::nullopt;
}

// Comments and docstrings often name other ways to start the script.
std::string statements_of(const std::string& code) {
  const formats::PythonSource source(code);
  std::string text;
  for (const formats::PythonStatement& statement : source.statements()) {
    const formats::PythonTokens tokens = statement.tokens;
    if (tokens.size() > 1 || !tokens.front().is_string()) {
      text.append(tokens.front().text.begin(), tokens.back().text.end()).append("\n");
    }
  }
  return source.problem() ? code : text;
}

std::optional<SettingsFile> open_settings(const Value& path, SettingsFile::Format format, Launch& launch,
                                          const JobFiles& files) {
  Value tags;
  const auto file = open_or_guess(path, launch, files, tags);
  auto settings = file ? read_settings(file->content, format) : std::nullopt;
  if (settings) {
    settings->tags = tags;
    if (format == SettingsFile::Format::json && file->has_byte_order_mark && !settings->syntax_error) {
      settings->syntax_error = tr("it starts with an invisible byte-order mark (BOM); save it without one");
    }
  } else if (file) {
    launch.unread_files.push_back({path});
  }
  return settings;
}

std::optional<Value> deepspeed_path(const Launch& launch) {
  for (const char* name : {"deepspeed_config", "deepspeed", "ds_config", "deepspeed_config_file",
                           "deepspeed_config_path", "ds_config_path"}) {
    const Option* argument = launch.arguments.find(name);
    // Some programs take a word such as "default-zero2" or "true" here.
    if (argument != nullptr && (without_tags(argument->value).ends_with(".json") ||
                                is_open(argument->value) || has_mark(argument->value, Mark::word))) {
      return argument->value;
    }
  }
  if (const Option* option = launch.options.find("deepspeed_config_file")) {
    return option->value;
  }
  const Setting* setting = launch.accelerate_file
                               ? launch.accelerate_file->find("deepspeed_config.deepspeed_config_file")
                               : nullptr;
  return setting != nullptr && setting->value != "none" ? std::optional(setting->value) : std::nullopt;
}

}  // namespace

bool Launch::code_mentions(const Strings& signs) const {
  return code && any(signs, [&](const std::string& sign) { return contains(code->content.text, sign); });
}

void add_launch_files(Launch& launch, const JobFiles& files) {
  if (Value tags; without_tags(launch.script()).ends_with(".py")) {
    launch.code = open_or_guess(launch.script(), launch, files, tags);
  } else if (const auto module = known(launch.script());
             module && (launch.options.has("m") || launch.options.has("module"))) {
    launch.code = files.open(replace_all(*module, ".", "/") + ".py", launch.state.folder);
  }
  if (launch.code) {
    launch.code->content.text = statements_of(launch.code->content.text);
  }
  if (const Option* config = launch.options.find("config_file")) {
    const bool is_json = without_tags(config->value).ends_with(".json");
    launch.accelerate_file = open_settings(
        config->value, is_json ? SettingsFile::Format::json : SettingsFile::Format::yaml, launch, files);
  }
  const Option* hosts =
      launch.options.find(launch.role == Role::deepspeed ? "hostfile" : "deepspeed_hostfile");
  if (const auto file = hosts != nullptr ? files.open(hosts->value, launch.state.folder) : std::nullopt) {
    // A file that the script does not write may be replaced before the job starts.
    launch.host_list = file->content.text + (file->path.empty() ? "" : marked(Mark::assumed, k_assumed_file));
  }
  if (const auto path = deepspeed_path(launch)) {
    launch.deepspeed_file = open_settings(*path, SettingsFile::Format::json, launch, files);
  }
}

}  // namespace gpuready::jobs
