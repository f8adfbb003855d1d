// Finds a model's config.json as the huggingface_hub library would: same cache, token and variables.
#include "workflow/model_config.h"

#include "os/download.h"
#include "os/files.h"
#include "os/user.h"
#include "os/variables.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"
#include "workflow/machine.h"

namespace gpuready::workflow {
namespace {

constexpr std::string_view k_public_hub = "https://huggingface.co";

// Letters, digits and ._- in parts between slashes, so that it is safe in a path and in a URL.
bool is_hub_path(std::string_view name, std::size_t max_parts) {
  const auto parts = split(name, '/');
  return parts.size() <= max_parts && all(parts, [](std::string_view part) {
           return !part.empty() && part.front() != '.' && part.front() != '-' && !contains(part, "..") &&
                  all(part, [](char c) { return is_alphanumeric(c) || c == '.' || c == '_' || c == '-'; });
         });
}

std::optional<std::string> either_variable(const std::string& name, const std::string& older_name) {
  return os::variable(os::variable(name) ? name : older_name);
}

bool is_variable_true(const std::string& name) {
  return has(Strings{"1", "on", "yes", "true"}, lower(os::variable(name).value_or("")));
}

std::string hub_home() {
  return os::expand_home(
      os::variable("HF_HOME").value_or(os::xdg_folder("XDG_CACHE_HOME", ".cache") + "/huggingface"));
}

std::optional<std::string> cached_config(const std::string& name, const std::string& revision) {
  const std::string cache =
      os::expand_home(either_variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE").value_or(hub_home() + "/hub"));
  const std::string folder = fmt::format("{}/models--{}", cache, replace_all(name, "/", "--"));
  const std::string commit(trim(os::read_text(folder + "/refs/" + revision).value_or(revision)));
  const std::string path = fmt::format("{}/snapshots/{}/config.json", folder, commit);
  return os::exists(path) ? std::optional(path) : std::nullopt;
}

std::string hub_token() {
  if (is_variable_true("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
    return "";
  }
  if (const auto given = either_variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")) {
    return std::string(trim(*given));
  }
  const std::string path = os::expand_home(os::variable("HF_TOKEN_PATH").value_or(hub_home() + "/token"));
  return std::string(trim(os::read_text(path).value_or("")));
}

Result<ModelConfig> read_config_file(const std::string& path) {
  const std::string origin = input_name(path);
  constexpr std::uint64_t k_max_bytes = 16 << 20;
  if (os::file_size(path) > k_max_bytes) {
    return fail(
        "{path}: it is larger than {size}, which is too large for a config.json; name that file, or the "
        "model's folder",
        origin, format_bytes(k_max_bytes));
  }
  const auto text = os::read_input(path);
  if (!text) {
    return fail("{path}: {reason}", origin, text.error().message);
  }
  return ModelConfig{origin, *text};
}

std::string advice_for_status(int status, const std::string& token) {
  // The hub also answers 401 for a name that does not exist.
  if (status != 401 && status != 403) {
    return status == 404 ? tr("Check the name and the revision") : "";
  }
  return token.empty() ? tr("Check the name. For a gated or private model, accept its terms and set HF_TOKEN")
                       : tr("Check the name. For a gated or private model, accept its terms and check that "
                            "your token may read it");
}

Result<ModelConfig> fetch_config(const std::string& name, const std::string& revision) {
  std::string hub = os::variable("HF_ENDPOINT").value_or(std::string(k_public_hub));
  hub.erase(hub.find_last_not_of('/') + 1);
  if (!hub.starts_with("https://") && !hub.starts_with("http://")) {
    return fail("HF_ENDPOINT={url}: expected an address that starts with https:// or http://",
                without_credentials(hub));
  }
  const std::string token = hub_token();
  os::HttpRequest request{
      fmt::format("{}/{}/resolve/{}/config.json", hub, name, replace_all(revision, "/", "%2F"))};
  if (!token.empty()) {
    request.headers = {"Authorization: Bearer " + token};
  }
  request.certificates = os::variable("REQUESTS_CA_BUNDLE");
  request.timeout = os::Seconds(30);
  const auto answer = os::download(request);
  if (!answer) {
    return fail("{name} is no file or folder here, and the download failed: {reason}", name,
                answer.error().message);
  }
  if (answer->status == 200) {
    return ModelConfig{without_credentials(request.url), decode_text(answer->content)};
  }
  return fail(Error{join_sentences(
      {tr("{name} is no file or folder here, and {server} answered {status} for its config.json.", name,
          without_credentials(hub), answer->status),
       advice_for_status(answer->status, token)})});
}

}  // namespace

Result<ModelConfig> find_model_config(const std::string& model, const std::optional<std::string>& revision) {
  if (model == "-" || !os::is_absent(model)) {
    const std::string adapter = join_path(model, "adapter_config.json");
    const std::string path = os::is_folder(model) ? join_path(model, "config.json") : model;
    return read_config_file(os::is_folder(model) && !os::exists(path) && os::exists(adapter) ? adapter
                                                                                             : path);
  }
  std::string_view name = model;
  if (name.starts_with(fmt::format("{}/", k_public_hub))) {
    name.remove_prefix(k_public_hub.size() + 1);
  }
  // A mistyped path must not be sent to a server.
  if (!is_hub_path(name, 2) || name.ends_with(".json")) {
    return fail("{name}: there is no such file or folder, and it is no model's name, such as Qwen/Qwen3-8B",
                model);
  }
  const std::string branch = revision.value_or("main");
  if (!is_hub_path(branch, 8)) {
    return fail("--revision {name}: expected a branch, a tag or a commit", branch);
  }
  if (const auto path = cached_config(std::string(name), branch)) {
    return read_config_file(*path);
  }
  if (is_variable_true("HF_HUB_OFFLINE") || is_variable_true("TRANSFORMERS_OFFLINE")) {
    return fail(
        "{name}: it is no file or folder, it is not in Hugging Face's cache, and HF_HUB_OFFLINE or "
        "TRANSFORMERS_OFFLINE forbids fetching it",
        model);
  }
  return fetch_config(std::string(name), branch);
}

}  // namespace gpuready::workflow
