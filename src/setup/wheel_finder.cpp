#include "setup/wheel_finder.h"

#include "catalog/cause_ids.h"
#include "formats/packaging/index_page.h"
#include "formats/packaging/wheel_name.h"
#include "install/uv_errors.h"
#include "os/host.h"
#include "os/ownership.h"
#include "plan/supplies.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

constexpr os::Seconds k_source_deadline{10};

bool is_wheel_for(const std::string& url, const std::string& name, const plan::Supply& supply,
                  const plan::Stack& stack, const snapshot::Target& target) {
  const auto wheel = formats::WheelName::parse(url);
  const std::string& cuda = stack.build->cuda;
  return wheel && wheel->name == name &&
         formats::Version::parse(wheel->version) == formats::Version::parse(supply.version) &&
         (wheel->cuda.empty() || wheel->cuda == cuda || wheel->cuda == split_once(cuda, ".").first ||
          replace_all(wheel->cuda, ".", "") == supply.file_cuda) &&
         (wheel->torch.empty() || wheel->torch == formats::major_minor(stack.version)) &&
         wheel->cxx11_abi != !stack.build->has_cxx11_abi() && wheel->runs_on_python(stack.python.series) &&
         wheel->runs_on_platform(target.platform, target.glibc);
}

// From an index's page, or from any text that has whole URLs.
Strings wheel_urls_in(const std::string& page, const std::string& page_url) {
  Strings urls = mapped(formats::parse_index_page(page, page_url),
                        [](const formats::IndexLink& link) { return link.url; });
  const bool is_index = any(urls, [](const std::string& url) { return contains(url, ".whl"); }) ||
                        contains(page, "data-yanked");
  for (std::size_t at = page.find("](http"); !is_index && at != std::string::npos;
       at = page.find("](http", at + 1)) {
    urls.push_back(page.substr(at + 2, page.find(')', at) - at - 2));
  }
  return urls;
}

}  // namespace

Result<os::Downloaded> WheelFinder::ask(const std::string& url, bool only_asks) {
  if (!m_answers.contains(url)) {
    os::Download request = m_inputs.indexes.request_for(url);
    request.deadline = k_source_deadline;
    request.only_asks = only_asks;
    auto answer = os::download(request);
    if (!answer || (answer->status != 200 && answer->status != 404)) {
      return answer ? fail("{} answered with HTTP status {}", without_credentials(url), answer->status)
                    : fail(answer.error());
    }
    m_answers[url] = std::move(*answer);
  }
  return m_answers[url];
}

Result<Strings> WheelFinder::candidates(const std::string& name, const plan::Supply& supply,
                                        const plan::Stack& stack) {
  const catalog::WheelSource& source = m_inputs.request.stacks->wheel_source.at(supply.source);
  std::string url =
      plan::filled_for(stack, join_path(source.url, source.page.empty() ? source.file : source.page));
  const std::map<std::string, std::string> values{
      {"{torch_index}", m_inputs.torch_index},
      {"{file_cuda}",
       supply.file_cuda.empty() ? std::to_string(formats::major_of(stack.build->cuda)) : supply.file_cuda},
      {"{name}", name},
      {"{module}", replace_all(name, "-", "_")},
      {"{version}", supply.version},
      {"{repository}", source.repository.contains(name) ? source.repository.at(name) : name}};
  for (const auto& [placeholder, value] : values) {
    url = replace_all(url, placeholder, value);
  }
  return ask(url, source.page.empty()).map([&](const os::Downloaded& answer) {
    return answer.status != 200  ? Strings()
           : source.page.empty() ? Strings{url}
                                 : wheel_urls_in(answer.content, url);
  });
}

bool WheelFinder::confirm(plan::Stack& stack, const plan::PlanProblem& problem, plan::IndexFacts& facts) {
  const plan::PlanRequest& request = problem.request;
  for (plan::Supply& supply : stack.supplies) {
    if (supply.kind != plan::SupplyKind::wheel ||
        request.stacks->wheel_source.at(supply.source).url.empty()) {
      continue;
    }
    Strings names{supply.name};
    append(names, plan::siblings_of(supply, stack, problem));
    for (const std::string& name : names) {
      const auto suits = [&](const std::string& url) {
        return is_wheel_for(url, name, supply, stack, request.target);
      };
      // A source that is down for an hour must not turn a project's wheel into a build.
      const Strings chosen = m_inputs.managed.stored_urls();
      const auto urls = any(chosen, suits) ? chosen : candidates(name, supply, stack);
      const std::string* url = urls ? first(*urls, suits) : nullptr;
      if (url != nullptr) {
        supply.urls[name] = without_credentials(*url);
      } else if (!urls) {
        facts.unreachable_sources.insert(supply.source);
        m_report.add(
            {cause::index_unreachable,
             report::Severity::warning,
             supply.name,
             fmt::format("Its ready-made build cannot be fetched from {}, so it must come from elsewhere.",
                         request.stacks->wheel_source.at(supply.source).title),
             {urls.error().message}});
        return false;
      } else if (name == supply.name) {
        facts.failed_supplies.insert(plan::supply_key(supply, stack));
        return false;
      }
    }
  }
  return true;
}

void WheelFinder::ask_repositories(const plan::Stack& stack, const plan::PlanProblem& problem,
                                   const install::Uv& uv) {
  for (const plan::NeededExtension& extension : problem.needs.extensions) {
    const catalog::Extension& known = *extension.known;
    const auto git = known.checkout ? known.checkout->git : known.build ? known.build->git : std::nullopt;
    const bool is_here = known.checkout
                             ? os::exists(join_path(m_inputs.project.folder, known.checkout->folder))
                             : extension.own_source || m_inputs.managed.has_stored_source(extension.name);
    if (!git || is_here || any(stack.supplies, [&](const plan::Supply& s) {
          return s.name == extension.name && s.kind == plan::SupplyKind::wheel;
        })) {
      continue;
    }
    if (!os::find_tool("git")) {
      m_report.add({cause::index_unreachable,
                    report::Severity::warning,
                    extension.name,
                    "Its source is in a git repository, and git is not installed.",
                    {},
                    {{fix::no_git, {}}, {fix::repository, {}}}});
      continue;
    }
    const auto answer = os::run_command(uv.git_command({"ls-remote", git->url, "HEAD"}, k_source_deadline));
    if (answer && !answer->succeeded()) {
      m_report.add(
          {cause::index_unreachable,
           report::Severity::warning,
           without_credentials(git->url),
           fmt::format("This repository cannot be reached, and {} has no other source.", extension.name),
           install::error_lines(*answer),
           {{fix::repository, {}}}});
    }
  }
}

}  // namespace gpuready::setup
