#include "jobs/jobs.h"

#include "catalog/topics.h"
#include "jobs/rules/launch_rules.h"
#include "jobs/tracer.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::jobs {
namespace {

constexpr std::size_t k_most_described_launches = 5;

// A config that was named by itself, as the launch that would read nothing else.
Result<Launch> read_config(const std::string& path, const std::string& bytes, FileKind kind,
                           const TraceInput& input) {
  const auto format = kind == FileKind::json_config ? SettingsFile::Format::json : SettingsFile::Format::yaml;
  const Value text = clean_text(bytes);
  const SettingsFile file = read_settings({text, {{path, 1}}}, format).value_or(SettingsFile());
  const auto has_key = [&](const Strings& keys) {
    return any(keys, [&](const std::string& key) {
      return file.syntax_error ? contains(text, key) : file.find(key) != nullptr;
    });
  };
  Launch launch{.location = {path, 1}, .state = {.folder = input.system.current_folder}};
  if (has_key({"compute_environment", "distributed_type", "num_processes"})) {
    launch.role = Role::accelerate;
    launch.name = "accelerate";
    launch.accelerate_file = file;
    add_launch_files(launch, JobFiles(input.system, path));
  } else if (kind == FileKind::json_config && has_key({"train_batch_size", "train_micro_batch_size_per_gpu",
                                                       "zero_optimization", "fp16", "bf16"})) {
    launch.deepspeed_file = file;
  } else if (file.syntax_error) {
    return fail(Error{*file.syntax_error});
  }
  return launch;
}

void check_config(const Launch& launch, const RuleInput& input, Findings& findings) {
  if (!launch.accelerate_file && !launch.deepspeed_file) {
    findings.skip(cause::config_conflict, launch.location,
                  tr("this is no config of DeepSpeed or accelerate"));
    return;
  }
  const LaunchInput full{input, launch, topology_of(launch, input.job.allocation)};
  check_settings(full, findings);
  const Setting* processes = launch.accelerate_file ? launch.accelerate_file->find("num_processes") : nullptr;
  if (auto problem = processes != nullptr ? check_process_count(full) : std::nullopt) {
    // The launcher's command line often replaces these numbers.
    problem->severity = Severity::warning;
    findings.add({processes->key, processes->location}, std::move(*problem));
  }
}

std::optional<std::string> value_for_checks(const std::string& name, const Value& value) {
  if (!name.ends_with("PATH") && name != "LD_PRELOAD") {
    return is_placeholder(lower(shown(value))) ? std::nullopt : known(value);
  }
  Strings entries;
  for (const std::string_view entry : split(value, ':')) {
    if (const auto text = known(entry); text && !text->empty()) {
      entries.push_back(*text);
    }
  }
  return entries.empty() ? std::nullopt : std::optional(join(entries, ":"));
}

JobEnvironment environment_of(const Job& job) {
  const Launch* main = first(job.launches, [](const Launch& launch) { return launch.role != Role::python; });
  if (main == nullptr && !job.launches.empty()) {
    main = &job.launches.back();
  }
  JobEnvironment result{.is_batch = job.allocation.scheduler != Scheduler::none && !job.allocation.is_live,
                        .loads_modules = job.loads_modules};
  for (const auto& [name, variable] : (main != nullptr ? main->state : job.state).variables) {
    if (!variable.origin || variable.was_left_behind) {
      continue;
    }
    if (variable.elements.empty()) {
      result.variables[name] = {std::nullopt, *variable.origin};
    } else if (const auto value =
                   variable.is_exported ? value_for_checks(name, variable.elements.front()) : std::nullopt) {
      result.variables[name] = {value, *variable.origin};
    }
  }
  const Activation& activation = main != nullptr ? main->activation : job.activation;
  if (activation.kind != Activation::Kind::none) {
    result.activation = activation.location;
    result.python_folder = activation.folder;
    result.conda_name =
        activation.kind == Activation::Kind::conda_name ? known(activation.name) : std::nullopt;
  }
  for (const Launch& launch : job.launches) {
    if (launch.code && !launch.code->path.empty() && launch.activation.name == activation.name) {
      add_once(result.python_scripts, launch.code->path);
    }
  }
  return result;
}

void describe(const Job& job, report::Section& section) {
  if (!job.allocation.requests.empty()) {
    section.rows.push_back({std::string(file_name(job.location.file)), join(job.allocation.requests, " ")});
  }
  std::vector<Location> described;
  for (const Launch& launch : job.launches) {
    if (has(described, launch.location) || described.size() == k_most_described_launches) {
      continue;
    }
    described.push_back(launch.location);
    const std::string command = fmt::format("{} {} {}", launch.placement.starter_name, launch.name,
                                            shown(file_name(split_once(launch.script(), "=").first)));
    section.rows.push_back({short_place(launch.location), std::string(trim(command))});
  }
}

NodeGpus node_gpus_of(const snapshot::Target& target, JobCheck::GpuCount count) {
  NodeGpus result{.is_named = target.named};
  std::int64_t total = 0;
  for (const snapshot::TargetGpu& gpu : target.gpus) {
    total += gpu.count;
    if (gpu.capability) {
      result.capability = std::min(result.capability.value_or(*gpu.capability), *gpu.capability);
    }
  }
  if (total > 0) {
    result.name = target.describe_gpus();
    result.count = count == JobCheck::GpuCount::known ? Count(Number{total}) : std::nullopt;
  }
  return result;
}

}  // namespace

std::string short_place(const Location& location) {
  return Location{std::string(file_name(location.file)), location.line}.text();
}

FileKind classify_file(std::string_view path, std::string_view start) {
  const std::string name = lower(file_name(path));
  if (name.ends_with(".json")) {
    return FileKind::json_config;
  }
  if (name.ends_with(".yaml") || name.ends_with(".yml")) {
    return FileKind::yaml_config;
  }
  const Value text = clean_text(std::string(start));
  const std::string_view first_line = split_once(text, "\n").first;
  if (name.ends_with(".py") || name.ends_with(".ipynb") ||
      (first_line.starts_with("#!") && contains(first_line, "python"))) {
    return FileKind::other;
  }
  const bool has_directive = any(lines(text), [](std::string_view line) {
    return matches_any({"#SBATCH*", "#PBS *", "#$ -*"}, line);
  });
  const bool is_script =
      has_directive || (first_line.starts_with("#!") && contains(first_line, "sh")) ||
      matches_any({"*.sh", "*.bash", "*.slurm", "*.slrm", "*.sbatch", "*.pbs", "*.sge", "*.qsub", "*.job"},
                  name);
  return is_script ? FileKind::script : FileKind::other;
}

struct JobCheck::Contents {
  Knowledge knowledge;
  std::vector<Job> jobs;
  std::vector<Launch> configs;
};

Result<JobCheck> JobCheck::of_files(const Strings& paths, const JobCheckOptions& options,
                                    const catalog::Catalog& catalog) {
  JobCheck check;
  check.m_contents =
      std::make_shared<Contents>(Contents{TRY(catalog::read_topic<JobData>(catalog, "jobs")).jobs});
  const TraceInput input{check.m_contents->knowledge, options.files, options.variables};
  const auto add_file = [&](const std::string& path) -> Result<void> {
    const std::string bytes = TRY(options.files.read(path));
    if (bytes.size() > formats::shell::k_most_script_bytes) {
      return fail("it is larger than {limit}", format_bytes(formats::shell::k_most_script_bytes));
    }
    if (const FileKind kind = classify_file(path, bytes);
        kind == FileKind::json_config || kind == FileKind::yaml_config) {
      check.m_contents->configs.push_back(TRY(read_config(path, bytes, kind, input)));
      return {};
    }
    if (contains(decode_text(bytes), std::string_view("\0", 1))) {
      return fail("it is not a text file");
    }
    if (const auto script = formats::shell::parse_script(clean_text(bytes));
        !script && script.error().is_past_limit) {
      return fail(Error{script.error().message});
    }
    append(check.m_contents->jobs, trace_script(path, bytes, input));
    return {};
  };
  for (const std::string& path : paths) {
    if (const auto added = add_file(path); !added) {
      return fail("{path}: {reason}", path, added.error().message);
    }
  }
  return check;
}

Result<JobCheck> JobCheck::of_command(const Strings& command, const JobCheckOptions& options,
                                      const catalog::Catalog& catalog) {
  JobCheck check;
  check.m_contents =
      std::make_shared<Contents>(Contents{TRY(catalog::read_topic<JobData>(catalog, "jobs")).jobs});
  check.m_contents->jobs =
      trace_command(command, {check.m_contents->knowledge, options.files, options.variables});
  return check;
}

std::vector<JobEnvironment> JobCheck::environments() const {
  return mapped(m_contents->jobs, environment_of);
}

report::Report JobCheck::judge(const snapshot::Target& target, GpuCount count) const {
  report::Report report;
  Findings findings(report);
  const NodeGpus gpus = node_gpus_of(target, count);
  report::Section section{tr("Job")};
  for (const Job& job : m_contents->jobs) {
    check_job({job, m_contents->knowledge, gpus}, findings);
    if (job.allocation.is_live) {
      continue;
    }
    describe(job, section);
    if (job.launches.empty() && m_contents->jobs.size() == 1) {
      findings.skip(cause::launch_mismatch, job.location,
                    tr("the script starts no Python program or launcher that is known"));
    }
  }
  const Job no_job;
  for (const Launch& config : m_contents->configs) {
    check_config(config, {no_job, m_contents->knowledge, gpus}, findings);
  }
  if (!section.rows.empty()) {
    report.sections.push_back(std::move(section));
  }
  return report;
}

}  // namespace gpuready::jobs
