#include "formats/packaging/requirement.h"

#include "support.h"

namespace gpuready {

TEST_CASE("versions sort as PEP 440 lists them") {
  const Strings ordered{
      "1.dev0",        "1.0.dev456", "1.0a1",    "1.0a2.dev456", "1.0a12",    "1.0b2", "1.0b2.post345.dev456",
      "1.0b2.post345", "1.0rc1",     "1.0",      "1.0+abc.5",    "1.0+abc.7", "1.0+5", "1.0.post456.dev34",
      "1.0.post456",   "1.0.15",     "1.1.dev1", "1!0.1"};
  for (std::size_t i = 1; i < ordered.size(); ++i) {
    CAPTURE(ordered[i]);
    CHECK(formats::is_older(ordered[i - 1], ordered[i]));
  }
  CHECK(formats::Version::parse("V1.0.0-RC.1") == formats::Version::parse("1.0c1"));
  CHECK_FALSE(formats::Version::parse("1.0 beta"));
  CHECK_FALSE(formats::Version::parse("1.0+"));
}

TEST_CASE("specifiers") {
  const auto accepts = [](std::string_view specifier, std::string_view version) {
    return formats::Specifier::parse(specifier)->accepts(version);
  };
  CHECK(accepts("==2.7.1", "2.7.1+cu126"));
  CHECK_FALSE(accepts("==2.7.1+cu128", "2.7.1+cu126"));
  CHECK(accepts("==2.7.*", "2.7.1"));
  CHECK_FALSE(accepts("==2.1.*", "2.10.0"));
  CHECK(accepts("~=3.8.0", "3.8.5"));
  CHECK_FALSE(accepts("~=3.8.0", "3.9"));
  CHECK_FALSE(accepts("<2.8", "2.8.0a0+git"));
  CHECK_FALSE(accepts(">2.8", "2.8.post1"));
  CHECK(accepts(">=2.6", "2.8.0a0+5228986c39.nv25.5"));
}

TEST_CASE("requirements in old and new spellings") {
  const auto old = formats::Requirement::parse("Foo_Bar[A, b_c] (>=1.0,<2) ; os_name == 'posix'");
  CHECK(old->unconditional() == "foo-bar[a,b-c]>=1.0,<2");
  CHECK(old->marker == "os_name == 'posix'");
  CHECK(formats::Requirement::parse("x @ https://host/x.whl;v=1 ; extra == 'y'")->url ==
        "https://host/x.whl;v=1");
  CHECK(contains(formats::Requirement::parse("torch=2.7").error().message,
                 "'=2.7' is not a version condition"));
  CHECK_FALSE(formats::Requirement::parse("./folder"));
}

TEST_CASE("markers") {
  const formats::MarkerValues values = formats::marker_values("3.10.4", "aarch64");
  CHECK(formats::evaluate_marker("python_version >= '3.9' and platform_machine != \"x86_64\"", values) ==
        true);
  CHECK(formats::evaluate_marker("python_version < '3.9' or (extra == 'cuda' and os_name == 'posix')",
                                 values) == false);
  CHECK(formats::evaluate_marker("'arch' not in platform_machine", values) == false);
  CHECK(formats::evaluate_marker("platform_release > '5' and sys_platform == 'win32'", values) == false);
  CHECK_FALSE(formats::evaluate_marker("platform_release > '5'", values).has_value());
  CHECK_FALSE(formats::evaluate_marker("(os_name == 'posix'", values).has_value());
  CHECK_FALSE(formats::evaluate_marker(std::string(100000, '('), values).has_value());
}

}  // namespace gpuready
