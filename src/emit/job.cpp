#include "emit/job.h"

#include <cmath>

#include "catalog/secret_search.h"
#include "formats/packaging/version.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::emit {
namespace {

constexpr std::int64_t k_hour = 3600;
constexpr int k_cpus_for_each_gpu = 4;

std::string walltime_text(std::int64_t seconds) {
  return fmt::format("{:02}:{:02}:{:02}", seconds / k_hour, seconds / 60 % 60, seconds % 60);
}

double hours_of(const JobRequest& request) {
  return static_cast<double>(request.seconds) / k_hour;
}

Result<void> check_limits(const JobRequest& request, const std::string& name,
                          const catalog::Resource& resource) {
  if (resource.most_nodes() && request.nodes > *resource.most_nodes()) {
    return fail("--nodes {}: {} allows at most {}", request.nodes, name,
                counted(*resource.most_nodes(), "node"));
  }
  if (resource.most_node_hours && request.nodes * hours_of(request) > *resource.most_node_hours) {
    return fail("--time {}: {} allows at most {:g} node-hours, and this is {:g}",
                walltime_text(request.seconds), name, *resource.most_node_hours,
                request.nodes * hours_of(request));
  }
  if (const auto hours = resource.most_hours(request.nodes); hours && hours_of(request) > *hours) {
    return fail("--time {}: {} allows at most {} ({}) on {}", walltime_text(request.seconds), name,
                walltime_text(std::llround(*hours * k_hour)),
                *hours < 1 ? fmt::format("{:g} minutes", *hours * 60) : fmt::format("{:g} hours", *hours),
                counted(request.nodes, "node"));
  }
  if (request.gpus > resource.gpus) {
    return fail("--gpus {}: {} has {} on each node", *request.gpus, name, counted(resource.gpus, "GPU"));
  }
  if (resource.cpus && request.cpus > resource.cpus) {
    return fail("--cpus {}: {} has {} on each node", *request.cpus, name, counted(*resource.cpus, "CPU"));
  }
  return {};
}

struct Queue {
  std::string name;
  catalog::Resource resource;
};

Result<Queue> choose_queue(const JobRequest& request, const catalog::Site& site) {
  if (site.resource.empty()) {
    return Queue{request.resource.value_or(""), {.gpus = static_cast<int>(request.gpus.value_or(1))}};
  }
  Result<Queue> queue =
      fail("--resource is needed; {} has {}", site.title,
           join(mapped(site.resource, [](const auto& entry) { return entry.first; }), ", "));
  for (const std::string& name : request.resource ? Strings{*request.resource} : site.default_resources) {
    const auto* entry =
        first(site.resource, [&](const auto& each) { return lower(each.first) == lower(name); });
    if (entry == nullptr) {
      return fail("--resource {}: {}", name, split_once(queue.error().message, "; ").second);
    }
    queue = check_limits(request, entry->first, entry->second).map([&] {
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

// The site's toolkit that is nearest to torch's, within its major version.
Strings cuda_module(const JobRequest& request, const catalog::Site& site) {
  const auto wanted = formats::Version::parse(request.cuda.value_or(site.default_cuda));
  Strings best;
  std::int64_t least = 0;
  for (const std::string& module : site.cuda_modules) {
    const auto version = formats::Version::parse(file_name(module));
    if (wanted && version && version->part(0) == wanted->part(0)) {
      const std::int64_t distance = std::abs(version->part(1) - wanted->part(1));
      if (best.empty() || distance < least) {
        best = {module};
        least = distance;
      }
    }
  }
  return best;
}

Result<void> check_no_credentials(const JobRequest& request, const catalog::Catalog& catalog) {
  for (const std::string& assignment : request.variables) {
    if (!catalog::find_secrets(catalog, assignment, catalog::SecretSearch::certain).empty()) {
      return fail(
          "--env {0}: this looks like a password or token, and other users can read a job script. Put it in "
          "a "
          "file that only you can read, and use --secret {0}=~/FILE",
          split_once(assignment, "=").first);
    }
  }
  const std::string line = join(request.command, " ");
  const catalog::SecretParts secrets = catalog::find_secrets(catalog, line, catalog::SecretSearch::certain);
  if (secrets.empty()) {
    return {};
  }
  return fail(
      "word {} of the command looks like a password or token, and other users can read a job's script and "
      "command line. Let the program take it from a variable, and set that with --secret NAME=~/FILE",
      std::count(line.data(), secrets.front().data(), ' ') + 1);
}

// The job reads the file when it starts. No error shows the text after "=", which may be the secret itself.
Result<std::string> secret_lines(const std::string& assignment) {
  const auto [name, file] = split_once(assignment, "=");
  if (!is_variable_name(name) || !matches_any({"/*", "./*", "../*", "~/*"}, file)) {
    return fail("--secret: expected NAME=FILE, with a path that starts with /, ./ or ~/");
  }
  const std::string path = file.starts_with('~') ? "\"$HOME\"" + bash_word(file.substr(1)) : bash_word(file);
  return fmt::format("{}=$(cat {})\nexport {}", name, path, name);
}

class JobWriter {
public:
  JobWriter(const JobRequest& request, const catalog::Site& site, const catalog::Scheduler& scheduler,
            Queue queue)
      : m_request(request),
        m_site(site),
        m_scheduler(scheduler),
        m_queue(std::move(queue)),
        m_gpus(request.gpus.value_or(m_queue.resource.gpus)),
        m_script(python_script(request.command)) {}

  Result<Emitted> write(const catalog::Catalog& catalog) {
    const std::int64_t cpus = m_request.cpus.value_or(
        m_queue.resource.cpus.value_or(k_cpus_for_each_gpu * std::max<std::int64_t>(m_gpus, 1)));
    m_fields = {{"name", m_request.name.value_or(default_job_name(m_request.command))},
                {"account", m_request.account.value_or("")},
                {"resource", m_queue.name},
                {"nodes", std::to_string(m_request.nodes)},
                {"gpus", m_gpus > 0 ? std::to_string(m_gpus) : ""},
                {"cpus", std::to_string(cpus)},
                {"memory", m_request.memory_gb ? std::to_string(*m_request.memory_gb) : ""},
                {"time", walltime_text(m_request.seconds)}};
    return check_texts()
        .and_then([&] { return write_header(); })
        .and_then([&] { return write_environment(); })
        .and_then([&] { return write_launch(); })
        .map([&] {
          return Emitted{fill_template(catalog.text_of("templates/job.sh.in"), m_values), m_remarks};
        });
  }

private:
  bool spans_nodes() const { return m_request.nodes > 1 && !m_script.empty(); }
  bool asks_for(std::string_view placeholder) const {
    return any(m_site.directives,
               [&](const std::string& directive) { return contains(directive, placeholder); });
  }

  Result<void> check_texts() const {
    Result<void> checked = check_plain("--name", m_fields.at("name"), "._-");
    for (const auto& field :
         {std::pair("account", &m_request.account), std::pair("resource", &m_request.resource)}) {
      if (checked && *field.second) {
        checked = check_plain(fmt::format("--{}", field.first), **field.second, "._-@+,/");
      }
    }
    for (const std::string& module : m_request.modules) {
      checked = checked.and_then([&] { return check_plain("--module", module, "._-+/@"); });
    }
    if (checked && m_request.memory_gb && !asks_for("{memory}")) {
      return fail("--memory: at {}, the resource decides the memory", m_site.title);
    }
    if (checked && m_request.image && (m_request.image->empty() || m_request.image->front() == '-')) {
      return fail("--image {}: expected an image's path", *m_request.image);
    }
    // mpirun takes these for its own wherever they stand.
    const auto* taken = first(m_script, [](const std::string& word) {
      return has(Strings{":", "-mca", "--mca", "-gmca", "--gmca"}, word);
    });
    if (checked && taken != nullptr && spans_nodes() && m_scheduler.uses_mpi) {
      return fail("the argument '{}' cannot pass through mpirun; join it to its flag with =", *taken);
    }
    return checked;
  }

  Result<std::string> filled(const std::string& pattern, const TemplateValues& fields) const {
    const auto text = fill_pattern(pattern, fields);
    if (!text) {
      return fail("in the site {}, {}", m_site.title, text.error().message);
    }
    return text->value_or("");
  }

  Result<void> write_header() {
    Strings directives;
    for (const std::string& pattern : m_site.directives) {
      const auto text = filled(pattern, m_fields);
      if (!text) {
        return fail(text.error());
      }
      append(directives, text->empty() ? Strings() : Strings{m_scheduler.prefix + " " + *text});
    }
    m_values["directives"] = join(directives, "\n");
    const auto cost =
        m_site.cost(m_queue.resource, catalog::Tariff::regular, m_request.nodes * hours_of(m_request));
    m_values["cost"] =
        cost ? fmt::format(
                   "at most {} for {} x {} at {} ({})", cost->describe(), m_request.nodes, m_queue.name,
                   join(mapped(words(m_site.title), [](auto word) { return std::string(word); }), " "),
                   cost->describe_date())
             : fmt::format("at most {:g} GPU-hours; no price is known",
                           static_cast<double>(m_gpus) * m_request.nodes * hours_of(m_request));
    TemplateValues fields = m_fields;
    fields["account"] = m_request.account.value_or("YOUR_GROUP");
    return filled(m_request.account && asks_for("{account}") ? "" : m_site.submit_flags, fields)
        .map([&](const std::string& flags) {
          m_values["submit"] = std::string(trim(m_scheduler.submit + " " + flags));
          if (!m_request.account && contains(m_site.submit_flags, "{account}")) {
            m_remarks.push_back(fmt::format("{} needs your group: add --account, or submit with `{}`.",
                                            m_site.title, m_values["submit"]));
          }
        });
  }

  Result<void> write_environment() {
    Strings modules = m_request.image ? m_site.container_modules : m_site.modules;
    const bool names_cuda =
        any(m_request.modules, [](const std::string& name) { return split_once(name, "/").first == "cuda"; });
    if (!m_request.image && !names_cuda && m_gpus > 0) {
      append(modules, cuda_module(m_request, m_site));
    }
    // The project's settings may purge the modules, so what this job adds comes after them.
    Strings later = m_request.modules;
    append(later, m_request.nodes > 1 && m_scheduler.uses_mpi ? m_site.mpi_modules : Strings());
    Strings exports;
    Strings assignments =
        mapped(m_site.variables, [](const auto& entry) { return entry.first + "=" + entry.second; });
    append(assignments, m_request.variables);
    for (const std::string& assignment : assignments) {
      const auto [name, value] = split_once(assignment, "=");
      const auto line = contains(assignment, "=") ? export_line(std::string(name), std::string(value))
                                                  : fail("expected NAME=VALUE");
      if (!line) {
        return fail("--env {}: {}", shell_quote(assignment), line.error().message);
      }
      exports.push_back(*line);
    }
    for (const std::string& assignment : m_request.secrets) {
      const auto lines = secret_lines(assignment);
      if (!lines) {
        return fail(lines.error());
      }
      exports.push_back(*lines);
    }
    m_values["folder"] = m_scheduler.folder;
    m_values["prologue"] = join(m_site.prologue, "\n");
    m_values["modules"] = join(mapped(modules, bash_word), " ");
    m_values["later_modules"] = join(mapped(later, bash_word), " ");
    m_values["names_project"] = m_request.names_project ? " --dir ." : "";
    m_values["own_folder"] = bash_word(m_request.own_folder);
    m_values["image"] = m_request.image ? bash_word(*m_request.image) : "";
    m_values["exports"] = join(exports, "\n");
    return {};
  }

  Result<void> write_launch() {
    const auto launcher = filled(spans_nodes() ? m_scheduler.launcher : "", m_fields);
    if (!launcher) {
      return fail(launcher.error());
    }
    const bool forwards = spans_nodes() && m_scheduler.uses_mpi;
    Strings parts =
        launcher->empty() ? Strings() : Strings{*launcher + (forwards ? " \"${passed[@]}\"" : "")};
    if (m_request.image) {
      parts.push_back(fmt::format("{} exec {}--bind \"$(command -v gpuready):/usr/local/bin/gpuready\" {}",
                                  shell_quote(m_site.container_program), m_gpus > 0 ? "--nv " : "",
                                  m_values["image"]));
    }
    const std::string workers = fmt::format("--nproc-per-node={}", std::max<std::int64_t>(m_gpus, 1));
    const std::string command = join(mapped(m_script.empty() ? m_request.command : m_script, bash_word), " ");
    if (spans_nodes()) {
      append(parts, {fmt::format("gpuready run -- torchrun --nnodes={} {} --max-restarts=0", m_request.nodes,
                                 workers),
                     fmt::format(R"(--rdzv-backend=c10d --rdzv-endpoint="$first_host:$port" --rdzv-id="{}")",
                                 m_scheduler.job_id),
                     command});
    } else {
      parts.push_back(fmt::format("gpuready run -- {}{}",
                                  m_script.empty() ? "" : fmt::format("torchrun --standalone {} ", workers),
                                  command));
    }
    if (!m_script.empty() && m_gpus * m_request.nodes > 1) {
      m_remarks.push_back(fmt::format(
          "torchrun will start {} copies of the script, one for each GPU. For a script that is not "
          "written for that, give the command as: -- env python SCRIPT",
          m_gpus * m_request.nodes));
    }
    if (m_request.nodes > 1 && m_script.empty()) {
      m_remarks.emplace_back(
          "The command runs on the first node, and must start its own processes on the others.");
    }
    m_values["launch"] = join(parts, " \\\n  ");
    m_values["first_host"] = spans_nodes() ? m_scheduler.first_host : "";
    m_values["job_id"] = m_scheduler.job_id;
    m_values["threads"] =
        m_scheduler.sets_threads && !m_script.empty() && m_gpus > 1
            ? std::to_string(std::max<std::int64_t>(*parse_integer(m_fields.at("cpus")) / m_gpus, 1))
            : "";
    m_values["forwards"] = flag_value(forwards);
    return {};
  }

  const JobRequest& m_request;
  const catalog::Site& m_site;
  const catalog::Scheduler& m_scheduler;
  Queue m_queue;
  std::int64_t m_gpus;
  Strings m_script;
  TemplateValues m_fields;  // for the site's patterns
  TemplateValues m_values;  // for the script's template
  Strings m_remarks;
};

}  // namespace

std::optional<std::int64_t> parse_walltime(std::string_view text) {
  constexpr std::int64_t k_most = 100'000;
  const bool has_days = contains(text, "-");
  const auto parts = split(has_days ? split_once(text, "-").second : text, ':');
  const auto days = has_days ? parse_integer(split_once(text, "-").first) : 0;
  const auto numbers = mapped(parts, [](std::string_view part) {
    return all(part, is_digit) ? parse_integer(part).value_or(-1) : -1;
  });
  if (!days || *days > k_most || numbers.size() != 3 || has(numbers, -1) || numbers[0] > k_most ||
      numbers[1] > 59 || numbers[2] > 59) {
    return std::nullopt;
  }
  const std::int64_t seconds = (*days * 24 + numbers[0]) * k_hour + numbers[1] * 60 + numbers[2];
  return seconds > 0 ? std::optional(seconds) : std::nullopt;
}

Result<Emitted> emit_job(const JobRequest& request, const catalog::Site& site, const catalog::Sites& sites,
                         const catalog::Catalog& catalog) {
  if (const auto clean = check_no_credentials(request, catalog); !clean) {
    return fail(clean.error());
  }
  if (site.scheduler.empty() || site.directives.empty()) {
    return fail("--site: {} has no scheduler with directives{}", site.title,
                site.terraform.empty() ? "" : "; `gpuready emit terraform` makes a machine there");
  }
  return choose_queue(request, site).and_then([&](const Queue& queue) {
    return JobWriter(request, site, sites.scheduler.at(site.scheduler), queue).write(catalog);
  });
}

}  // namespace gpuready::emit
