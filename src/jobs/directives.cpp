#include "jobs/directives.h"

#include <array>

#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::jobs {
namespace {

constexpr std::size_t k_most_directives = 500;
constexpr std::size_t k_longest_directive = 4096;
constexpr std::array k_schedulers{Scheduler::slurm, Scheduler::pbs, Scheduler::grid_engine};

// The words of a directive. Quotes and backslashes work, and # starts a comment even inside a word.
Values split_directive(std::string_view text) {
  Values parts(1);
  char quote = '\0';
  for (std::size_t at = 0; at < text.size() && (quote != '\0' || text[at] != '#'); ++at) {
    const char c = text[at];
    if (c == '\\' && at + 1 < text.size()) {
      parts.back() += text[++at];
    } else if (quote == '\0' ? c == '"' || c == '\'' : c == quote) {
      quote = quote == '\0' ? c : '\0';
    } else if (quote == '\0' && is_space(c)) {
      parts.emplace_back();
    } else if (c != '\\') {
      parts.back() += c;
    }
  }
  std::erase(parts, "");
  return parts;
}

bool starts_directive(std::string_view line, Scheduler scheduler) {
  if (!consume_prefix(line, directive_prefix(scheduler))) {
    return false;
  }
  return scheduler == Scheduler::slurm || trim(line).starts_with('-') ||
         (scheduler == Scheduler::pbs && (line.starts_with(" select=") || line.starts_with(" walltime=")));
}

bool has_variable(std::string_view text) {
  for (std::size_t at = text.find('$'); at != std::string_view::npos && at + 1 < text.size();
       at = text.find('$', at + 1)) {
    if (is_alphanumeric(text[at + 1]) || contains("{(_", text.substr(at + 1, 1))) {
      return true;
    }
  }
  return contains(text, "`");
}

const Program& submit_program(Scheduler scheduler, const Knowledge& knowledge) {
  if (scheduler == Scheduler::slurm) {
    return knowledge.program.at("sbatch");
  }
  return knowledge.program.at(scheduler == Scheduler::pbs ? "qsub" : "grid_engine");
}

// A line that looks like a directive, with the text after its prefix.
struct Candidate {
  DirectiveLine::Kind kind = DirectiveLine::Kind::read;
  std::string_view prefix;
  std::string_view rest;
};

std::optional<Candidate> find_candidate(std::string_view line, Scheduler scheduler) {
  const std::string prefix = directive_prefix(scheduler);
  const std::string_view text = trim(line);
  if (starts_directive(text, scheduler)) {
    const bool is_read = line.front() == '#' || scheduler == Scheduler::pbs;
    return Candidate{is_read ? DirectiveLine::Kind::read : DirectiveLine::Kind::indented,
                     text.substr(0, prefix.size()), text.substr(prefix.size())};
  }
  const std::size_t options = text.find(" -");
  if (options == std::string_view::npos || scheduler == Scheduler::grid_engine) {
    return std::nullopt;
  }
  const std::string_view typed = trim(text.substr(0, options));
  const std::string_view name = std::string_view(prefix).substr(1);
  if (typed == "# " + std::string(name)) {
    return Candidate{DirectiveLine::Kind::disabled, typed, text.substr(options)};
  }
  // ##SBATCH and #xSBATCH are disabled on purpose.
  const bool is_slip = typed == name || (typed.starts_with('#') && !contains(typed, " ") &&
                                         !contains(typed, name) && corrected_name(typed, {prefix}));
  return is_slip ? std::optional(Candidate{DirectiveLine::Kind::misspelt, typed, text.substr(options)})
                 : std::nullopt;
}

DirectiveLine parse_line(const Candidate& candidate, const Location& location, Scheduler scheduler,
                         const Knowledge& knowledge) {
  const Values parts = split_directive(candidate.rest);
  DirectiveLine line{candidate.kind, location, std::string(candidate.prefix),
                     parse_options(parts, location, submit_program(scheduler, knowledge), knowledge)};
  Options& options = line.options;
  if (!options.rest.empty() && options.problems.empty() &&
      (scheduler == Scheduler::slurm ||
       (scheduler == Scheduler::pbs && options.given.empty() && contains(options.rest.front(), "=")))) {
    // What follows = may be a secret.
    const std::string whole = shown(options.rest.front());
    const std::string word = whole.substr(0, std::min(whole.find('='), whole.size() - 1) + 1);
    options.problems.push_back({OptionProblem::Kind::stray_word, {word, word, "", location}});
    options.is_complete = false;
  }
  if (scheduler != Scheduler::slurm && !parts.empty() && parts.front().starts_with("--")) {
    const std::string word = shown(split_once(parts.front(), "=").first);
    options.problems.push_back({OptionProblem::Kind::unknown, {word, word, "", location}});
    options.is_complete = false;
  }
  if (line.kind != DirectiveLine::Kind::read) {
    return line;
  }
  const auto holds_placeholder = [](const OptionProblem& problem) {
    return is_placeholder(shown(problem.option.value));
  };
  const Value text = join(parts, " ");
  if (has_variable(text)) {
    line.kind = DirectiveLine::Kind::with_variable;
  } else if (!options.problems.empty() &&
             (text.find_first_of("<{[") != Value::npos || is_open(text) || contains(text, "...") ||
              contains(candidate.rest, "=#") ||
              any(options.given,
                  [](const Option& option) { return is_placeholder(known(option.value).value_or("")); }) ||
              any(options.problems, holds_placeholder) || (options.given.empty() && is_placeholder(text)))) {
    line.kind = DirectiveLine::Kind::placeholder;
  }
  return line;
}

// A comment such as "Usage: sbatch --nodes=4 job.sh" shows that these directives are only defaults.
void tag_overridden_options(const std::vector<std::string_view>& script_lines, Options& options,
                            const Knowledge& knowledge) {
  std::size_t examples = 0;
  for (const std::string_view line : script_lines) {
    const std::string_view arguments = split_once(line, "sbatch ").second.substr(0, k_longest_directive);
    if (!arguments.starts_with('-') || !(trim(line).starts_with('#') || contains(line, "echo")) ||
        ++examples > k_most_directives) {
      continue;
    }
    const Options overrides =
        parse_options(split_directive(arguments), {}, knowledge.program.at("sbatch"), knowledge);
    for (Option& option : options.given) {
      if (overrides.has(option.name) && !has_mark(option.value, Mark::assumed)) {
        option.value += marked(Mark::assumed, k_assumed_directives);
      }
    }
  }
}

}  // namespace

std::string directive_prefix(Scheduler scheduler) {
  if (scheduler == Scheduler::slurm) {
    return "#SBATCH";
  }
  return scheduler == Scheduler::pbs ? "#PBS" : "#$";
}

Scheduler scheduler_of(std::string_view text) {
  if (!any(k_schedulers, [&](Scheduler each) { return contains(text, directive_prefix(each)); })) {
    return Scheduler::none;
  }
  const auto script = formats::shell::parse_script(text);
  const auto script_lines = split(text, '\n');
  // A script that writes or submits another has that one's directives in a string or a here-document.
  const auto is_comment = [&](std::size_t index) {
    return !script || std::binary_search(script->comment_lines.begin(), script->comment_lines.end(),
                                         index + 1, [](auto a, auto b) { return std::cmp_less(a, b); });
  };
  Scheduler result = Scheduler::none;
  std::size_t most = 0;
  for (const Scheduler scheduler : k_schedulers) {
    std::size_t count = 0;
    for (std::size_t index = 0; index < script_lines.size(); ++index) {
      count += starts_directive(trim(script_lines[index]), scheduler) && is_comment(index) ? 1 : 0;
    }
    // A script may be written for two schedulers. A stray line of the first does not decide.
    if (count > 0 && (most == 0 || (most == 1 && count > 1))) {
      result = scheduler;
      most = count;
    }
  }
  return result;
}

Directives read_directives(const Value& text, const Source& source,
                           const std::optional<Options>& submit_options, const Knowledge& knowledge) {
  Directives result{submit_options ? Scheduler::slurm : scheduler_of(text)};
  if (result.scheduler == Scheduler::none) {
    return result;
  }
  const auto script = formats::shell::parse_script(text);
  const auto script_lines = split(text, '\n');
  bool has_met_command = false;
  int number = 0;
  for (const std::string_view line : script_lines) {
    ++number;
    auto candidate = find_candidate(line, result.scheduler);
    const bool is_text =
        has_met_command &&
        (!script || !std::binary_search(script->comment_lines.begin(), script->comment_lines.end(), number));
    if (candidate && !is_text && result.lines.size() < k_most_directives) {
      // Grid Engine reads the whole script.
      if (has_met_command && candidate->kind == DirectiveLine::Kind::read &&
          result.scheduler != Scheduler::grid_engine) {
        candidate->kind = DirectiveLine::Kind::late;
      }
      if (has(Strings{"hetjob", "packjob"}, lower(trim(candidate->rest)))) {
        result.is_heterogeneous = true;
      } else {
        result.lines.push_back(parse_line(*candidate, source.locate(number), result.scheduler, knowledge));
      }
    }
    // An unknown line of a generated script is probably another directive.
    const Value start = without_tags(trim(line));
    if (!has_met_command && (start.starts_with("{") || (is_open(start) && !contains(start, " ")))) {
      result.options.is_complete = false;
    } else if (!start.empty() && !start.starts_with('#') &&
               !(start == ":" && result.scheduler == Scheduler::pbs)) {
      has_met_command = true;
    }
  }
  for (const DirectiveLine& line : result.lines) {
    if (line.kind == DirectiveLine::Kind::read || line.kind == DirectiveLine::Kind::with_variable ||
        line.kind == DirectiveLine::Kind::placeholder) {
      result.options.extend(line.options);
    } else if (line.kind != DirectiveLine::Kind::disabled) {
      // That mistake has its own finding, and should cause no others.
      result.options.is_complete = false;
    }
  }
  if (submit_options) {
    result.options.extend(*submit_options);
  } else {
    tag_overridden_options(script_lines, result.options, knowledge);
  }
  return result;
}

Allocation allocation_of(const Directives& directives, const Knowledge& knowledge) {
  if (directives.scheduler == Scheduler::none || directives.is_heterogeneous) {
    return {directives.scheduler};
  }
  if (directives.scheduler == Scheduler::slurm) {
    return slurm_allocation(directives.options);
  }
  return listed_allocation(directives.scheduler, directives.options, knowledge);
}

}  // namespace gpuready::jobs
