#include "setup/wheel_finder.h"

#include "catalog/cause_ids.h"
#include "formats/packaging/index_page.h"
#include "formats/packaging/wheel_name.h"
#include "install/uv_errors.h"
#include "os/ownership.h"
#include "plan/extension_sources.h"
#include "util/paths.h"
#include "util/placeholders.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

constexpr os::Seconds k_server_timeout{10};

bool is_wheel_for(const std::string& url, const std::string& name, const plan::ExtensionSource& extension,
                  const plan::Stack& stack, const snapshot::Target& target) {
  const auto wheel = formats::WheelName::parse(url);
  const std::string& cuda = stack.build->cuda;
  return wheel && wheel->name == name &&
         formats::Version::parse(wheel->version) == formats::Version::parse(extension.version) &&
         (wheel->cuda.empty() || wheel->cuda == cuda || wheel->cuda == split_once(cuda, ".").first ||
          replace_all(wheel->cuda, ".", "") == extension.file_cuda) &&
         (wheel->torch.empty() || wheel->torch == formats::major_minor(stack.version)) &&
         wheel->cxx11_abi != !stack.build->has_cxx11_abi() && wheel->runs_on_python(stack.python.series) &&
         wheel->runs_on_platform(target.platform, target.glibc);
}

// The links of an index's page, or of a Markdown page.
Strings links_in(const std::string& page, const std::string& page_url) {
  Strings urls = mapped(formats::parse_index_page(page, page_url), [](const auto& link) { return link.url; });
  if (any(urls, [](const std::string& url) { return contains(url, ".whl"); }) ||
      contains(page, "data-yanked")) {
    return urls;
  }
  for (std::size_t at = page.find("](http"); at != std::string::npos; at = page.find("](http", at + 1)) {
    urls.push_back(page.substr(at + 2, page.find(')', at) - at - 2));
  }
  return urls;
}

// The repository that must be fetched for the extension, unless the project has it or another source already.
std::optional<catalog::GitSource> repository_to_fetch(const plan::NeededExtension& extension,
                                                      const SetupInputs& inputs) {
  if (const auto& checkout = extension.data->checkout) {
    const bool is_here = os::exists(join_path(inputs.project.folder, checkout->folder));
    return is_here ? std::nullopt : std::optional(checkout->git);
  }
  const bool has_source = extension.own_source || inputs.managed.has_stored_source(extension.name);
  return extension.data->build && !has_source ? extension.data->build->git : std::nullopt;
}

}  // namespace

Result<Strings> WheelFinder::list_wheels(const std::string& name, const plan::ExtensionSource& extension,
                                         const plan::Stack& stack) {
  const catalog::WheelSource& source = m_inputs.request.stacks->wheel_source.at(extension.source);
  // A source has either a page that lists its wheels, or a pattern for each wheel's URL.
  const bool has_page = !source.page.empty();
  const std::string url = fill_known_placeholders(
      plan::fill_placeholders_for(stack, join_path(source.url, has_page ? source.page : source.file)),
      {{"torch_index", m_inputs.torch_index},
       {"file_cuda", extension.file_cuda.empty() ? plan::fill_placeholders_for(stack, "{cuda_major}")
                                                 : extension.file_cuda},
       {"name", name},
       {"module", replace_all(name, "-", "_")},
       {"version", extension.version},
       {"repository", mapped_or(source.repository, name, name)}});
  if (const Strings* wheels = find_mapped(m_wheels_by_page, url)) {
    return *wheels;
  }
  os::HttpRequest request = m_inputs.indexes.request_for(url);
  request.timeout = k_server_timeout;
  request.head_only = !has_page;
  const os::HttpResponse answer = TRY(os::download(request));
  if (answer.status == 404) {
    return m_wheels_by_page[url];
  }
  if (answer.status != 200) {
    return fail("{url} answered with HTTP status {status}", without_credentials(url), answer.status);
  }
  return m_wheels_by_page[url] = has_page ? links_in(answer.content, url) : Strings{url};
}

bool WheelFinder::confirm(plan::Stack& stack, const plan::PlanProblem& problem, plan::IndexFacts& facts) {
  // URLs that the project has already are not confirmed again. A server that is down for an hour must not
  // turn a wheel into a build.
  const Strings stored = m_inputs.managed.stored_urls();
  for (plan::ExtensionSource& extension : stack.extensions) {
    const catalog::WheelSource* source = find_mapped(problem.stacks.wheel_source, extension.source);
    if (extension.kind != plan::SourceKind::wheel || source->url.empty()) {
      continue;
    }
    Strings names{extension.name};
    append(names, plan::siblings_of(extension, stack, problem));
    for (const std::string& name : names) {
      const auto suits = [&](const std::string& url) {
        return is_wheel_for(url, name, extension, stack, problem.request.target);
      };
      const Result<Strings> urls = any(stored, suits) ? stored : list_wheels(name, extension, stack);
      if (!urls) {
        facts.unreachable_wheel_sources.insert(extension.source);
        m_unreachable.push_back(
            {extension.name,
             tr("Its ready-made build cannot be fetched from {source}, so it must come from elsewhere.",
                source->title),
             {urls.error().message}});
        return false;
      }
      if (const std::string* url = first(*urls, suits)) {
        extension.urls[name] = without_credentials(*url);
      } else if (name == extension.name) {
        facts.failed_extension_sources.insert(plan::extension_source_key(extension, stack));
        return false;
      }
    }
  }
  return true;
}

std::vector<report::Finding> check_repositories(const SetupInputs& inputs, const plan::Stack& stack,
                                                const plan::PlanProblem& problem, const install::Uv& uv) {
  std::vector<report::Finding> findings;
  for (const plan::NeededExtension& extension : problem.needs.extensions) {
    const auto git = repository_to_fetch(extension, inputs);
    const plan::ExtensionSource* chosen = find_by_name(stack.extensions, extension.name);
    if (!git || chosen == nullptr || chosen->kind == plan::SourceKind::wheel) {
      continue;
    }
    if (!os::find_tool("git")) {
      findings.push_back({cause::index_unreachable, report::Severity::warning, extension.name,
                          tr("Its source is in a git repository, and git is not installed."), Strings(),
                          report::FixValues{{fix::no_git, {}}}});
      continue;
    }
    const auto answer = os::run_command(uv.git_command({"ls-remote", git->url, "HEAD"}, k_server_timeout));
    if (answer && !answer->succeeded()) {
      findings.push_back(
          {cause::index_unreachable, report::Severity::warning, without_credentials(git->url),
           tr("This repository cannot be reached, and {package} has no other source.", extension.name),
           install::error_lines(*answer)});
    }
  }
  return findings;
}

}  // namespace gpuready::setup
