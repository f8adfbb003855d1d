// The -l lists of PBS and Grid Engine.
#include "jobs/rules/findings.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::jobs {
namespace {

Problem refused_list(const Option& list, std::string summary, std::string fix) {
  return {cause::script_error, Severity::error, std::move(summary), {list.text()}, std::move(fix)};
}

// Sites add their own resources, so only a slip for a common one is reported.
std::optional<Problem> check_resource_name(std::string_view name, const Option& list,
                                           const Knowledge& knowledge) {
  Strings names = knowledge.chunk_resources;
  append(names, knowledge.job_resources);
  const auto meant = name.size() > 3 && !has(names, name) ? corrected_name(name, names) : std::nullopt;
  if (!meant) {
    return std::nullopt;
  }
  return Problem{cause::script_error,
                 Severity::warning,
                 tr("qsub refuses the resource {name}, unless the site has defined it.", name),
                 {list.text()},
                 tr("Write {option}, if that is what you meant.", *meant)};
}

std::optional<Problem> check_resource(std::string_view item, const Option& list, bool has_select,
                                      const RuleInput& input) {
  const auto [name, value] = split_once(item, "=");
  if ((name == "walltime" || name == "h_rt") && !contains(value, "=") && value != "INFINITY" &&
      value.find_first_not_of("0123456789:.") != std::string_view::npos) {
    return refused_list(list, tr("qsub refuses this time."),
                        tr("Write hours, minutes and seconds, as in {name}=48:00:00.", name));
  }
  if (input.job.directives.scheduler != Scheduler::pbs) {
    return std::nullopt;
  }
  if (has_select && (name == "nodes" || has(Strings{"ncpus", "ngpus", "mpiprocs", "mem"}, name))) {
    return refused_list(list, tr("qsub refuses {name} outside the select statement, if there is one.", name),
                        tr("Join the resources of a node with colons, as in select=2:ncpus=8:ngpus=4."));
  }
  if (name != "select") {
    return check_resource_name(name, list, input.knowledge);
  }
  for (const std::string_view pair : split(value, ':')) {
    const std::string_view resource = split_once(pair, "=").first;
    if (resource == "walltime" || resource == "place") {
      return refused_list(list, tr("qsub refuses {name} inside the select statement.", resource),
                          tr("Give it a -l of its own."));
    }
    if (auto problem = check_resource_name(resource, list, input.knowledge)) {
      return problem;
    }
  }
  return std::nullopt;
}

}  // namespace

void check_resource_lists(const RuleInput& input, Findings& findings) {
  const Directives& directives = input.job.directives;
  const bool has_select = any(directives.options.given, [](const Option& option) {
    return option.name == "l" && contains(option.value, "select=");
  });
  for (const DirectiveLine& line : directives.lines) {
    const Option* list = line.kind == DirectiveLine::Kind::read ? line.options.find("l") : nullptr;
    if (list == nullptr || is_placeholder(list->value) || !known(list->value)) {
      continue;
    }
    const std::string rest = join(line.options.rest, " ");
    std::optional<Problem> problem;
    // Grid Engine takes spaces between resources.
    if (!rest.empty() && !is_placeholder(rest) &&
        (directives.scheduler == Scheduler::pbs || rest.starts_with('='))) {
      problem = refused_list(*list, tr("qsub refuses a list of resources that has a space in it."),
                             tr("Remove the spaces around =, : and commas."));
    }
    for (const std::string_view item : split(list->value, ',')) {
      problem = problem ? problem : check_resource(item, *list, has_select, input);
    }
    if (problem) {
      findings.add({line.prefix + " -l", line.location}, std::move(*problem));
    }
  }
}

}  // namespace gpuready::jobs
