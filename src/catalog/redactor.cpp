#include "catalog/redactor.h"

#include <functional>

#include "catalog/secret_search.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::catalog {
namespace {

// A shorter secret would also match inside harmless text.
constexpr std::size_t k_shortest_known_secret = 6;
constexpr std::size_t k_most_known_secrets = 200;

// The lines of a drawing are visited as one text, because a private key spans several lines.
void for_each_text(report::Report& report, const std::function<void(std::string&)>& visit) {
  const auto visit_block = [&](Strings& block) {
    std::string text = join(block, "\n");
    const std::string before = text;
    visit(text);
    if (text != before) {
      block = mapped(split(text, '\n'), [](std::string_view line) { return std::string(line); });
    }
  };
  for (report::Section& section : report.sections) {
    visit(section.title);
    visit_block(section.drawing);
    for (report::Row& row : section.rows) {
      visit(row.label);
      visit(row.text);
    }
  }
  for (report::Finding& finding : report.findings) {
    visit(finding.subject);
    visit(finding.summary);
    if (finding.location) {
      visit(finding.location->file);
    }
    std::for_each(finding.evidence.begin(), finding.evidence.end(), visit);
    for (report::Fix& fix : finding.fix) {
      visit(fix.text);
      if (fix.command) {
        visit(*fix.command);
      }
    }
  }
  for (report::Skipped& skipped : report.skipped) {
    visit(skipped.reason);
  }
  visit(report.success);
  visit(report.failure);
}

}  // namespace

Redactor::Redactor(const Catalog& catalog, const std::map<std::string, std::string>& variables)
    : m_catalog(catalog) {
  for (const auto& [name, value] : variables) {
    if (is_named_secret(catalog.secrets, name, value)) {
      remember(value);
    }
  }
}

void Redactor::remember(std::string_view secret) {
  // Skip an ordinary word, as in PASSWORD=nvidia or "password: required". It would also match harmless text.
  constexpr std::size_t k_longest_ordinary_word = 10;
  const bool is_word = !secret.empty() && secret.size() <= k_longest_ordinary_word &&
                       all(secret, is_letter) && lower(secret.substr(1)) == secret.substr(1);
  if (secret.size() >= k_shortest_known_secret && m_known.size() < k_most_known_secrets && !is_word) {
    m_known.emplace(secret);
  }
}

std::string Redactor::text(std::string_view original) const {
  const std::string cleaned = without_credentials(original);
  const std::string_view text = cleaned;
  SecretParts secrets = find_secrets(m_catalog, text, SecretSearch::thorough);
  for (const std::string& known : m_known) {
    for (std::size_t at = text.find(known); at != std::string_view::npos;
         at = text.find(known, at + known.size())) {
      secrets.push_back(text.substr(at, known.size()));
    }
  }
  std::sort(secrets.begin(), secrets.end(),
            [](std::string_view a, std::string_view b) { return a.data() < b.data(); });
  std::string result;
  std::size_t done = 0;
  for (const std::string_view secret : secrets) {
    const auto start = static_cast<std::size_t>(secret.data() - text.data());
    if (start >= done) {
      result.append(text.substr(done, start - done)).append(report::k_withheld);
    }
    done = std::max(done, start + secret.size());
  }
  return result.append(text.substr(done));
}

report::Report Redactor::report(report::Report original) const {
  Redactor extended = *this;
  for_each_text(original, [&](const std::string& part) {
    for (const std::string_view secret : find_secrets(m_catalog, part, SecretSearch::thorough)) {
      extended.remember(secret);
    }
  });
  for_each_text(original, [&](std::string& part) { part = extended.text(part); });
  return original;
}

}  // namespace gpuready::catalog
