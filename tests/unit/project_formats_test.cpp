#include "formats/packaging/index_page.h"
#include "formats/packaging/requirements_file.h"
#include "formats/packaging/url_login.h"
#include "formats/packaging/version_ranges.h"
#include "support.h"
#include "util/line_diff.h"

namespace gpuready {

// The expected ranges are those in the tables of Poetry's "Dependency specification".
TEST_CASE("Poetry's ranges") {
  for (const auto& [range, expected] :
       std::vector<std::pair<std::string, std::string>>{{"^1.2.3", ">=1.2.3,<2"},
                                                        {"^0.2.3", ">=0.2.3,<0.3"},
                                                        {"^0.0.3", ">=0.0.3,<0.0.4"},
                                                        {"^0.0", ">=0.0,<0.1"},
                                                        {"^0", ">=0,<1"},
                                                        {"~1.2.3", ">=1.2.3,<1.3"},
                                                        {"~1", ">=1,<2"},
                                                        {"~=1.2", "~=1.2"},
                                                        {"*", ""},
                                                        {"1.2.*", "==1.2.*"},
                                                        {"1.2.3", "==1.2.3"},
                                                        {">= 1.2 < 1.5", ">=1.2,<1.5"},
                                                        {"^1.0 || ^3.1", ">=1.0,<4"}}) {
    CHECK(formats::from_poetry_range(range).value() == expected);
  }
  CHECK_FALSE(formats::from_poetry_range("latest"));
}

TEST_CASE("conda's ranges") {
  for (const auto& [range, expected] :
       std::vector<std::pair<std::string, std::string>>{{"=1.11", "==1.11.*"},
                                                        {"==1.11", "==1.11"},
                                                        {"1.11*", "==1.11.*"},
                                                        {">=1.8,<2", ">=1.8,<2"},
                                                        {">=1.8.*", ">=1.8"},
                                                        {"*", ""},
                                                        {"", ""},
                                                        {"=1.0rc1", "==1.0rc1"},
                                                        {"1.8|1.9", ">=1.8,<1.10"}}) {
    CHECK(formats::from_conda_range(range).value() == expected);
  }
}

TEST_CASE("every option on a line of a requirements file is read") {
  const auto parsed = formats::parse_requirements_file(
                          "-i A --extra-index=B\nx ; os_name == 'a -b' --hash sha256:1 --hash=sha256:2\n")
                          .value();
  const auto options_of = [](const formats::RequirementsLine& line) {
    std::string text;
    for (const formats::PipOption& option : line.options) {
      text += fmt::format("{}={};", option.name, option.value);
    }
    return text;
  };
  CHECK(options_of(parsed.at(0)) == "index-url=A;extra-index-url=B;");
  CHECK(parsed.at(1).requirement == "x ; os_name == 'a -b'");
  CHECK(options_of(parsed.at(1)) == "hash=sha256:1;hash=sha256:2;");
  CHECK(formats::parse_requirements_file("--unknown").error().message ==
        "line 1: --unknown is not an option of requirement files");
}

TEST_CASE("an index's page in JSON") {
  const auto links =
      formats::parse_index_page(R"({"files": [{"url": "../a-1-py3-none-any.whl", "hashes": {"sha256": "ab"}},
                                                    {"url": "a-2-py3-none-any.whl", "yanked": "why"}]})",
                                "https://example.org/simple/a/");
  REQUIRE(links.size() == 1);
  CHECK(links[0].url == "https://example.org/simple/a-1-py3-none-any.whl");
  CHECK(links[0].sha256 == "ab");
}

TEST_CASE("a login leaves its URL and comes back whole") {
  std::vector<formats::Login> logins;
  CHECK(formats::take_login("git+ssh://git@example.org/a", logins) == "git+ssh://git@example.org/a");
  CHECK(formats::take_login("git+https://me:p%40ss@example.org/a@main", logins) ==
        "git+https://example.org/a@main");
  REQUIRE(logins.size() == 1);
  CHECK(formats::with_login("https://example.org/a", logins[0]) == "https://me:p%40ss@example.org/a");
}

TEST_CASE("a difference shows only the changed lines, under the line before them") {
  CHECK(line_diff("a\n]\nb\n]\n", "a\nx\n]\nc\n]\n") == Strings{"  a", "+ x", "  ]", "- b", "+ c"});
}

}  // namespace gpuready
