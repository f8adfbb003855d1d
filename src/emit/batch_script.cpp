// Writes a script for Slurm, PBS or Grid Engine. All that differs between them and between sites is in
// data/sites/. This file chooses the queue, enforces its limits, and computes the template's values. Other
// users can read a batch script, so it must never hold a secret.
#include "emit/batch_script.h"

#include <cmath>

#include "catalog/secret_search.h"
#include "formats/packaging/version.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::emit {
namespace {

constexpr std::int64_t k_hour = 3600;
constexpr int k_cpus_for_each_gpu = 4;

std::string format_walltime(std::int64_t seconds) {
  return fmt::format("{:02}:{:02}:{:02}", seconds / k_hour, seconds / 60 % 60, seconds % 60);
}

double hours_of(const BatchScriptRequest& request) {
  return static_cast<double>(*request.seconds) / k_hour;
}

Result<void> require_within_limits(const BatchScriptRequest& request, const std::string& name,
                                   const catalog::Resource& resource) {
  const std::string time = format_walltime(*request.seconds);
  const double node_hours = request.nodes * hours_of(request);
  if (resource.most_nodes() && request.nodes > *resource.most_nodes()) {
    return fail(Error{tr_plural("--nodes {nodes}: {queue} allows at most {count} node",
                                "--nodes {nodes}: {queue} allows at most {count} nodes",
                                *resource.most_nodes(), request.nodes, name)});
  }
  if (resource.most_node_hours && node_hours > *resource.most_node_hours) {
    return fail("--time {time}: {queue} allows at most {limit:g} node-hours, and this is {node_hours:g}",
                time, name, *resource.most_node_hours, node_hours);
  }
  if (const auto hours = resource.most_hours(request.nodes); hours && hours_of(request) > *hours) {
    const std::string duration =
        *hours < 1 ? tr("{minutes:g} minutes", *hours * 60) : tr("{hours:g} hours", *hours);
    return fail(Error{tr_plural("--time {time}: {queue} allows at most {limit} ({duration}) on {count} node",
                                "--time {time}: {queue} allows at most {limit} ({duration}) on {count} nodes",
                                request.nodes, time, name, format_walltime(std::llround(*hours * k_hour)),
                                duration)});
  }
  if (request.gpus > resource.gpus) {
    return fail(Error{tr_plural("--gpus {gpus}: {queue} has {count} GPU on each node",
                                "--gpus {gpus}: {queue} has {count} GPUs on each node", resource.gpus,
                                *request.gpus, name)});
  }
  if (resource.cpus && request.cpus > resource.cpus) {
    return fail(Error{tr_plural("--cpus {cpus}: {queue} has {count} CPU on each node",
                                "--cpus {cpus}: {queue} has {count} CPUs on each node", *resource.cpus,
                                *request.cpus, name)});
  }
  return {};
}

struct Queue {
  std::string name;
  catalog::Resource resource;
};

// The requested queue, or the site's first default queue that allows the request.
Result<Queue> choose_queue(const BatchScriptRequest& request, const catalog::Site& site) {
  if (site.resource.empty()) {
    return Queue{request.resource.value_or(""), {.gpus = static_cast<int>(request.gpus.value_or(1))}};
  }
  const std::string names = join(mapped(site.resource, [](const auto& entry) { return entry.first; }), ", ");
  Result<Queue> queue = fail("--resource is needed; {site} has {names}", site.title, names);
  for (const std::string& name : request.resource ? Strings{*request.resource} : site.default_resources) {
    const auto* entry =
        first(site.resource, [&](const auto& each) { return lower(each.first) == lower(name); });
    if (entry == nullptr) {
      return fail("--resource {name}: {site} has {names}", name, site.title, names);
    }
    queue = require_within_limits(request, entry->first, entry->second).map([&] {
      return Queue{entry->first, entry->second};
    });
    if (queue) {
      break;
    }
  }
  return queue;
}

// The script and its arguments, for "train.py ..." or "python [-u] train.py ...". Empty for any other
// command.
Strings python_script(const Strings& command) {
  auto script = command.begin();
  if (matches_any({"python", "python3", "python3.*"}, *script)) {
    script = std::find_if(script + 1, command.end(), [](const std::string& word) { return word != "-u"; });
  }
  return script != command.end() && script->ends_with(".py") && !script->starts_with('-')
             ? Strings(script, command.end())
             : Strings();
}

std::string default_job_name(const Strings& command) {
  constexpr std::size_t k_longest = 15;
  const Strings script = python_script(command);
  std::string name(
      split_once(file_name((script.empty() ? command : script).front()), ".").first.substr(0, k_longest));
  std::erase_if(name, [](char c) { return !is_alphanumeric(c) && c != '_' && c != '-'; });
  return !name.empty() && is_letter(name.front()) ? name : "job";
}

// The site's CUDA module that is nearest to torch's release, with the same major version. Empty if there is
// none.
Strings cuda_module(const BatchScriptRequest& request, const catalog::Site& site) {
  const auto wanted = formats::Version::parse(request.project_cuda.value_or(site.default_cuda));
  Strings best;
  std::int64_t best_distance = 0;
  for (const std::string& module : site.cuda_modules) {
    const auto version = formats::Version::parse(file_name(module));
    if (wanted && version && version->part(0) == wanted->part(0)) {
      const std::int64_t distance = std::abs(version->part(1) - wanted->part(1));
      if (best.empty() || distance < best_distance) {
        best = {module};
        best_distance = distance;
      }
    }
  }
  return best;
}

Result<void> reject_credentials(const BatchScriptRequest& request, const catalog::Catalog& catalog) {
  for (const std::string& assignment : request.variables) {
    if (!catalog::find_secrets(catalog, assignment, catalog::SecretSearch::certain).empty()) {
      return fail(
          "--env {name}: this looks like a password or token, and other users can read a job script. Put it "
          "in a file that only you can read, and use --secret {name}=~/FILE",
          split_once(assignment, "=").first);
    }
  }
  const std::string line = join(request.command, " ");
  const catalog::SecretParts secrets = catalog::find_secrets(catalog, line, catalog::SecretSearch::certain);
  if (secrets.empty()) {
    return {};
  }
  return fail(
      "word {number} of the command looks like a password or token, and other users can read a job's script "
      "and command line. Let the program take it from a variable, and set that with --secret NAME=~/FILE",
      std::count(line.data(), secrets.front().data(), ' ') + 1);
}

// The job reads the file when it starts. No error shows the text after "=", which may be the secret itself.
Result<std::string> secret_lines(const std::string& assignment) {
  const auto [name, file] = split_once(assignment, "=");
  if (!is_variable_name(name) || !matches_any({"/*", "./*", "../*", "~/*"}, file)) {
    return fail("--secret: expected NAME=FILE, with a path that starts with /, ./ or ~/");
  }
  const std::string path = file.starts_with('~') ? "\"$HOME\"" + bash_word(file.substr(1)) : bash_word(file);
  // untranslated: shell code
  return fmt::format("{}=$(cat {})\nexport {}", name, path, name);
}

class BatchScriptWriter {
public:
  BatchScriptWriter(const BatchScriptRequest& request, const catalog::Site& site,
                    const catalog::Scheduler& scheduler, Queue queue)
      : m_request(request),
        m_site(site),
        m_scheduler(scheduler),
        m_queue(std::move(queue)),
        m_gpus(request.gpus.value_or(m_queue.resource.gpus)),
        m_script(python_script(request.command)) {}

  Result<GeneratedFile> write(const catalog::Catalog& catalog) {
    const std::int64_t cpus = m_request.cpus.value_or(
        m_queue.resource.cpus.value_or(k_cpus_for_each_gpu * std::max<std::int64_t>(m_gpus, 1)));
    m_fields = {{"name", m_request.name.value_or(default_job_name(m_request.command))},
                {"account", m_request.account.value_or("")},
                {"resource", m_queue.name},
                {"nodes", std::to_string(m_request.nodes)},
                {"gpus", m_gpus > 0 ? std::to_string(m_gpus) : ""},
                {"cpus", std::to_string(cpus)},
                {"memory", m_request.memory_gb ? std::to_string(*m_request.memory_gb) : ""},
                {"time", format_walltime(*m_request.seconds)}};
    TRY(validate_texts());
    TRY(write_header());
    TRY(write_environment());
    TRY(write_launch());
    return GeneratedFile{fill_template(catalog.text_of("templates/batch_script.sh.in"), m_values), m_remarks};
  }

private:
  bool launches_on_each_node() const { return m_request.nodes > 1 && !m_script.empty(); }
  bool uses_mpirun() const { return launches_on_each_node() && m_scheduler.uses_mpi; }
  bool directives_use(std::string_view placeholder) const {
    return any(m_site.directives,
               [&](const std::string& directive) { return contains(directive, placeholder); });
  }

  Result<void> validate_texts() const {
    TRY(require_plain_text("--name", m_fields.at("name"), "._-"));
    for (const auto& [flag, text] :
         {std::pair("--account", m_request.account), {"--resource", m_request.resource}}) {
      if (text) {
        TRY(require_plain_text(flag, *text, "._-@+,/"));
      }
    }
    for (const std::string& module : m_request.modules) {
      TRY(require_plain_text("--module", module, "._-+/@"));
    }
    if (m_request.memory_gb && !directives_use("{memory}")) {
      return fail("--memory: at {site}, the resource decides the memory", m_site.title);
    }
    if (m_request.image && (m_request.image->empty() || m_request.image->front() == '-')) {
      return fail("--image {path}: expected an image's path", *m_request.image);
    }
    // mpirun reads these as its own arguments, even after the program's name.
    for (const std::string_view word : {":", "-mca", "--mca", "-gmca", "--gmca"}) {
      if (uses_mpirun() && has(m_script, word)) {
        return fail("the argument '{word}' cannot pass through mpirun; join it to its flag with =", word);
      }
    }
    return {};
  }

  Result<std::string> fill(const std::string& pattern, const PlaceholderValues& fields) const {
    return fill_site_pattern(pattern, fields).map_error([&](const Error& error) {
      return Error{tr("in the site {site}: {reason}", m_site.title, error.message)};
    });
  }

  // untranslated: a comment in the script
  std::string describe_cost() const {
    const double node_hours = m_request.nodes * hours_of(m_request);
    const auto cost = m_site.cost(m_queue.resource, catalog::Tariff::regular, node_hours);
    if (!cost) {
      return fmt::format("at most {:g} GPU-hours; no price is known",
                         static_cast<double>(m_gpus) * node_hours);
    }
    const std::string one_line_title =
        join(mapped(words(m_site.title), [](auto word) { return std::string(word); }), " ");
    return fmt::format("at most {} for {} x {} at {} ({})", cost->describe(), m_request.nodes, m_queue.name,
                       one_line_title, cost->describe_date());
  }

  Result<void> write_header() {
    Strings directives;
    for (const std::string& pattern : m_site.directives) {
      const std::string text = TRY(fill(pattern, m_fields));
      if (!text.empty()) {
        directives.push_back(m_scheduler.prefix + " " + text);
      }
    }
    m_values["directives"] = join(directives, "\n");
    m_values["seconds"] = std::to_string(*m_request.seconds);
    m_values["cost"] = describe_cost();
    PlaceholderValues fields = m_fields;
    fields["account"] = m_request.account.value_or("YOUR_GROUP");
    const std::string flags =
        TRY(fill(m_request.account && directives_use("{account}") ? "" : m_site.submit_flags, fields));
    m_values["submit"] = std::string(trim(m_scheduler.submit + " " + flags));
    if (!m_request.account && contains(m_site.submit_flags, "{account}")) {
      m_remarks.push_back(tr("{site} needs your group: add --account, or submit with `{command}`.",
                             m_site.title, m_values["submit"]));
    }
    return {};
  }

  Result<void> write_environment() {
    Strings modules = m_request.image ? m_site.container_modules : m_site.modules;
    const bool names_cuda =
        any(m_request.modules, [](const std::string& name) { return split_once(name, "/").first == "cuda"; });
    if (!m_request.image && !names_cuda && m_gpus > 0) {
      append(modules, cuda_module(m_request, m_site));
    }
    // The project's settings may purge the modules, so these are loaded after the settings are applied.
    Strings later = m_request.modules;
    if (m_request.nodes > 1 && m_scheduler.uses_mpi) {
      append(later, m_site.mpi_modules);
    }
    Strings exports;
    Strings assignments =
        mapped(m_site.variables, [](const auto& entry) { return entry.first + "=" + entry.second; });
    append(assignments, m_request.variables);
    for (const std::string& assignment : assignments) {
      const auto [name, value] = split_once(assignment, "=");
      const auto line = contains(assignment, "=") ? export_line(name, value) : fail("expected NAME=VALUE");
      if (!line) {
        return fail("--env {text}: {reason}", shell_quote(assignment), line.error().message);
      }
      exports.push_back(*line);
    }
    for (const std::string& assignment : m_request.secrets) {
      exports.push_back(TRY(secret_lines(assignment)));
    }
    m_values["folder"] = m_scheduler.folder;
    m_values["prologue"] = join(m_site.prologue, "\n");
    m_values["modules"] = join(mapped(modules, bash_word), " ");
    m_values["later_modules"] = join(mapped(later, bash_word), " ");
    m_values["dir_flag"] = m_request.trusts_project ? " --dir ." : "";
    m_values["gpuready_folder"] = bash_word(m_request.gpuready_folder);
    m_values["image"] = m_request.image ? bash_word(*m_request.image) : "";
    m_values["exports"] = join(exports, "\n");
    return {};
  }

  // untranslated: shell code
  std::string launch_command(const std::string& launcher) const {
    Strings parts;
    if (!launcher.empty()) {
      parts.push_back(launcher + (uses_mpirun() ? " \"${passed[@]}\"" : ""));
    }
    if (m_request.image) {
      parts.push_back(fmt::format("{} exec {}--bind \"$(command -v gpuready):/usr/local/bin/gpuready\" {}",
                                  shell_quote(m_site.container_program), m_gpus > 0 ? "--nv " : "",
                                  bash_word(*m_request.image)));
    }
    const std::string workers = fmt::format("--nproc-per-node={}", std::max<std::int64_t>(m_gpus, 1));
    const std::string command = join(mapped(m_script.empty() ? m_request.command : m_script, bash_word), " ");
    const std::string run = m_request.warn_before
                                ? fmt::format("gpuready run --warn-before {}s", *m_request.warn_before)
                                : "gpuready run";
    if (launches_on_each_node()) {
      append(parts,
             {fmt::format("{} -- torchrun --nnodes={} {} --max-restarts=0", run, m_request.nodes, workers),
              fmt::format(R"(--rdzv-backend=c10d --rdzv-endpoint="$first_host:$port" --rdzv-id="{}")",
                          m_scheduler.job_id),
              command});
    } else {
      parts.push_back(fmt::format("{} -- {}{}", run,
                                  m_script.empty() ? "" : fmt::format("torchrun --standalone {} ", workers),
                                  command));
    }
    return join(parts, " \\\n  ");
  }

  Result<void> write_launch() {
    if (!m_script.empty() && m_gpus * m_request.nodes > 1) {
      m_remarks.push_back(
          tr("torchrun will start {copies} copies of the script, one for each GPU. For a script that is not "
             "written for that, give the command as: -- env python SCRIPT",
             m_gpus * m_request.nodes));
    }
    if (m_request.nodes > 1 && m_script.empty()) {
      m_remarks.push_back(
          tr("The command runs on the first node, and must start its own processes on the others."));
    }
    m_values["first_host"] = launches_on_each_node() ? m_scheduler.first_host : "";
    m_values["job_id"] = m_scheduler.job_id;
    m_values["threads"] =
        m_scheduler.sets_threads && !m_script.empty() && m_gpus > 1
            ? std::to_string(std::max<std::int64_t>(*parse_integer(m_fields.at("cpus")) / m_gpus, 1))
            : "";
    m_values["uses_mpirun"] = condition_value(uses_mpirun());
    const std::string launcher = TRY(fill(launches_on_each_node() ? m_scheduler.launcher : "", m_fields));
    m_values["launch"] = launch_command(launcher);
    return {};
  }

  const BatchScriptRequest& m_request;
  const catalog::Site& m_site;
  const catalog::Scheduler& m_scheduler;
  Queue m_queue;
  std::int64_t m_gpus;
  Strings m_script;
  PlaceholderValues m_fields;  // for the site's patterns
  PlaceholderValues m_values;  // for the script's template
  Strings m_remarks;
};

}  // namespace

std::optional<std::int64_t> parse_walltime(std::string_view text) {
  constexpr std::int64_t k_limit = 100'000;
  const bool has_days = contains(text, "-");
  const auto parts = split(has_days ? split_once(text, "-").second : text, ':');
  const auto days = has_days ? parse_integer(split_once(text, "-").first) : 0;
  const auto numbers = mapped(parts, [](std::string_view part) {
    return all(part, is_digit) ? parse_integer(part).value_or(-1) : -1;
  });
  if (!days || *days > k_limit || numbers.size() != 3 || has(numbers, -1) || numbers[0] > k_limit ||
      numbers[1] > 59 || numbers[2] > 59) {
    return std::nullopt;
  }
  const std::int64_t seconds = (*days * 24 + numbers[0]) * k_hour + numbers[1] * 60 + numbers[2];
  return seconds > 0 ? std::optional(seconds) : std::nullopt;
}

Result<GeneratedFile> emit_batch_script(const BatchScriptRequest& request, const catalog::Site& site,
                                        const catalog::Sites& sites, const catalog::Catalog& catalog) {
  if (!request.seconds) {
    return fail("--time is needed, as in --time 2:30:00");
  }
  if (request.command.empty() || request.command.front().empty()) {
    return fail("the job needs a command after --, as in: -- train.py --epochs 3");
  }
  TRY(reject_credentials(request, catalog));
  if (site.scheduler.empty() || site.directives.empty()) {
    return site.terraform.empty() ? fail("--site: {site} has no scheduler with directives", site.title)
                                  : fail(
                                        "--site: {site} has no scheduler with directives; `gpuready emit "
                                        "terraform` makes a machine there",
                                        site.title);
  }
  const Queue queue = TRY(choose_queue(request, site));
  return BatchScriptWriter(request, site, sites.scheduler.at(site.scheduler), queue).write(catalog);
}

}  // namespace gpuready::emit
