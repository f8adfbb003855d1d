#include "formats/json.h"
#include "formats/toml_document.h"
#include "formats/toml_update.h"
#include "support.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

// The text after the value at `pointer` has become `value`.
std::string with_value(const std::string& text, const std::string& pointer, const formats::Json& value) {
  formats::Json wanted = formats::parse_toml(text).value();
  wanted[formats::Json::json_pointer(pointer)] = value;
  return formats::update_toml(text, wanted).value();
}

std::string with_dependency(const std::string& text) {
  Strings lines = formats::texts_in(formats::parse_toml(text).value(), "/project/dependencies");
  std::replace(lines.begin(), lines.end(), std::string("b"), std::string("b>2"));
  add_once(lines, "b>2");
  return with_value(text, "/project/dependencies", lines);
}

}  // namespace

TEST_CASE("arrays keep their layout and comments") {
  CHECK(with_dependency("[project]\ndependencies = [\"a\"] # 日本\n") ==
        "[project]\ndependencies = [\"a\", \"b>2\"] # 日本\n");
  CHECK(with_dependency("[project]\ndependencies = ['日本', 'b', 'c']") ==
        "[project]\ndependencies = ['日本', \"b>2\", 'c']");
  CHECK(with_dependency("[project]\r\ndependencies = [\r\n  \"a\" # why\r\n]\r\n") ==
        "[project]\r\ndependencies = [\r\n  \"a\", # why\r\n  \"b>2\",\r\n]\r\n");
  CHECK(with_dependency("\xEF\xBB\xBF[project]\nname = 'x' # c\n\n[tool.a]\n") ==
        "\xEF\xBB\xBF[project]\nname = 'x' # c\ndependencies = [\"b>2\"]\n\n[tool.a]\n");
}

TEST_CASE("a table that is only implied gets a header of its own") {
  CHECK(with_value("[tool.uv.sources]\ny = 1\n", "/tool/uv/package", false) ==
        "[tool.uv.sources]\ny = 1\n\n[tool.uv]\npackage = false\n");
}

TEST_CASE("a key is removed however its table is written") {
  const auto without_b = [](const std::string& text) { return with_value(text, "/t/u/b", formats::Json()); };
  CHECK(without_b("[t]\nu.a = 1\nu.b = 2\n") == "[t]\nu.a = 1\n");
  CHECK(without_b("t.u = { a = 1, b = [2, 3] }") == "t.u = { a = 1 }");
  CHECK(without_b("t = { u.b = 2, u.c = 3 }") == "t = { u = { c = 3 } }");
  CHECK(without_b("x = 1\n\n[t.u.b]\nc = 2\n\n[v]\nw = 3\n") == "x = 1\n\n[v]\nw = 3\n");
}

TEST_CASE("what toml++ takes to be impossible is read or refused") {
  for (const std::string_view text : {"[]", "[!]", "[[.]]", "é = 1", "a = あ", "a = 1 é", "a = [1,é]"}) {
    CHECK(formats::parse_toml(text).error().message.starts_with("line 1 is not valid TOML"));
  }
  CHECK(formats::parse_toml("a = \"\"\"\\\n  é\\\n あ\"\"\"")->at("a").get<std::string>() == "éあ");
  CHECK(formats::parse_toml("a = " + formats::toml_string("\x7F"))->at("a").get<std::string>() == "\x7F");
}

TEST_CASE("tables are appended in the style that the file has") {
  const formats::Json a = {{"name", "a"}};
  const formats::Json b = {{"name", "b"}};
  CHECK(with_value("[tool.uv]\nindex = [{ name = 'a' }]\n", "/tool/uv/index", formats::Json::array({a, b})) ==
        "[tool.uv]\nindex = [{ name = 'a' }, { name = \"b\" }]\n");
  CHECK(with_value("x = 1\n\n[[tool.uv.index]]\nname = 'a'\n", "/tool/uv/index", formats::Json::array({b})) ==
        "x = 1\n\n[[tool.uv.index]]\nname = \"b\"\n");
}

TEST_CASE("removing elements leaves the others and their comments") {
  CHECK(with_value("a = [\n  'x',\n  'y',  # why\n  'z',\n]\n", "/a", Strings{"y"}) ==
        "a = [\n  'y',  # why\n]\n");
  CHECK(with_value("a = ['x', 'y', 'z']", "/a", Strings{"x"}) == "a = ['x']");
  CHECK(with_value("a = ['x', 'y', 'z']", "/a", Strings{"z"}) == "a = ['z']");
}

}  // namespace gpuready
