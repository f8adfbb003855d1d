#include "formats/python/imports.h"
#include "support.h"

namespace gpuready {
namespace {

Strings required_imports(std::string_view text) {
  const formats::PythonSource source(text);
  const std::vector<bool> unconditional = formats::unconditional_statements(source);
  Strings names;
  for (std::size_t i = 0; i < unconditional.size(); ++i) {
    for (const formats::PythonImport& import : formats::parse_import(source.statements()[i], "pkg.sub")) {
      if (unconditional[i]) {
        names.push_back(import.module + ":" + import.member);
      }
    }
  }
  return names;
}

}  // namespace

TEST_CASE("imports are found in code, and not in comments or strings") {
  CHECK(required_imports(
            "# import a\n'''\nimport b\n'''\nx = f\"{d[\"import c\"]!r:>{w}}\"; import d.e as f, g\r\n"
            "from .. import (h,\n  i)\nfrom .j \\\n import *") ==
        Strings{"d.e:", "g:", "pkg:h", "pkg:i", "pkg.sub.j:*"});
}

TEST_CASE("an import is required unless something can survive its failure") {
  CHECK(
      required_imports("try:\n  import a\nexcept ImportError:\n  pass\nif x: import b\ndef f():\n\timport c\n"
                       "try:\n  import d\nexcept ImportError as e:\n  log(e)\n  raise\n") == Strings{"d:"});
}

TEST_CASE("assigned strings, with or without an annotation") {
  const formats::PythonSource source(
      "__version__ = '2.7.1+cu126'\ncuda: Optional[str] = \"12.6\"\nhip = None\n");
  CHECK(formats::assigned_string(source, "cuda") == "12.6");
  CHECK_FALSE(formats::assigned_string(source, "hip"));
}

}  // namespace gpuready
