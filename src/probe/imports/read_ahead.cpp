#include "probe/imports/read_ahead.h"

#include "formats/python/imports.h"
#include "os/files.h"
#include "util/ranges.h"

namespace gpuready::probe::imports {
namespace {

constexpr std::size_t k_reading_threads = 2;
constexpr std::size_t k_most_bytes_ahead = 14U << 20;

// Functions are read again by their offsets, so a package's text is not converted.
LexedFile read_installed_file(const std::string& path) {
  constexpr std::string_view k_byte_order_mark = "\xef\xbb\xbf";
  std::string text = TRY(os::read_bytes(path));
  const std::size_t offset = text.starts_with(k_byte_order_mark) ? k_byte_order_mark.size() : 0;
  text.erase(0, offset);
  auto code = std::make_shared<Code>(std::move(text), formats::FunctionBodies::skipped);
  code->offset = offset;
  return code;
}

}  // namespace

LexedFile read_users_file(const std::string& path) {
  std::string text = TRY(os::read_text(path));
  return std::make_shared<Code>(std::move(text), formats::FunctionBodies::skipped);
}

ReadAhead::ReadAhead(const SiteContents& site) : m_site(site) {
  // The loader's simulation and the scan of calls already use a second core.
  const bool has_spare_cores = std::thread::hardware_concurrency() > 2;
  try {
    while (has_spare_cores && m_threads.size() < k_reading_threads) {
      m_threads.emplace_back([this] { work(); });
    }
  } catch (const std::system_error&) {
    return;  // Login nodes limit threads. take() then reads the files itself.
  }
}

ReadAhead::~ReadAhead() {
  {
    const std::lock_guard lock(m_mutex);
    m_is_closing = true;
  }
  m_has_work.notify_all();
  for (std::thread& thread : m_threads) {
    thread.join();
  }
}

LexedFile ReadAhead::take(const std::string& module, const std::string& path) {
  std::unique_lock lock(m_mutex);
  File& file = m_files[path];
  m_has_read.wait(lock, [&] { return file.state != State::reading; });
  file.state = State::taken;
  if (file.code != nullptr) {
    const bool was_full = m_ready_bytes > k_most_bytes_ahead / 2;
    m_ready_bytes -= file.code->bytes();
    if (was_full && m_ready_bytes <= k_most_bytes_ahead / 2) {
      m_has_work.notify_all();
    }
    return std::exchange(file.code, nullptr);
  }
  lock.unlock();
  LexedFile code = read_installed_file(path);
  lock.lock();
  if (code && !m_threads.empty() && m_ready_bytes < k_most_bytes_ahead) {
    m_jobs.push_back({module, path, *code});
    m_has_work.notify_one();
  }
  return code;
}

// In the order in which they run.
std::vector<ReadAhead::Job> ReadAhead::imports_of(const Job& job) const {
  const formats::PythonSource& source = job.code->source;
  const std::string package = formats::package_of(job.module, job.path);
  std::vector<Job> found;
  const auto add = [&](std::string_view module) {
    if (auto path = m_site.source_of(module)) {
      found.push_back({std::string(module), std::move(*path)});
    }
  };
  for (const formats::PythonStatement& statement : source.statements()) {
    if (statement.depth > 0 || (!statement.starts_with("from") && !statement.starts_with("import"))) {
      continue;
    }
    std::string last_module;
    for (const formats::PythonImport& import : formats::parse_import(statement, package)) {
      if (import.module != last_module) {
        last_module = import.module;
        add(formats::parent_module(import.module));
        add(import.module);
      }
      if (!import.member.empty() && m_site.source_folders.contains(import.module)) {
        add(import.target());
      }
    }
  }
  return found;
}

void ReadAhead::work() {
  std::unique_lock lock(m_mutex);
  for (;;) {
    m_has_work.wait(lock,
                    [&] { return m_is_closing || (!m_jobs.empty() && m_ready_bytes < k_most_bytes_ahead); });
    if (m_is_closing) {
      return;
    }
    Job job = std::move(m_jobs.back());
    m_jobs.pop_back();
    if (File& file = m_files[job.path]; job.code == nullptr && file.state == State::queued) {
      file.state = State::reading;
      lock.unlock();
      std::shared_ptr<Code> code = read_installed_file(job.path).value_or(nullptr);
      lock.lock();
      m_ready_bytes += code != nullptr ? code->bytes() : 0;
      job.code = code;
      file = {State::ready, std::move(code)};
      m_has_read.notify_one();
    }
    if (job.code == nullptr) {
      continue;
    }
    lock.unlock();
    std::vector<Job> imports = imports_of(job);
    std::reverse(imports.begin(), imports.end());
    job.code.reset();
    lock.lock();
    for (Job& import : imports) {
      if (m_files[import.path].state == State::queued) {
        m_jobs.push_back(std::move(import));
      }
    }
    if (m_jobs.size() > 1) {
      m_has_work.notify_one();
    }
  }
}

}  // namespace gpuready::probe::imports
