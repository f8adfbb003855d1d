// tests/cli/test_parsers.py generates the input of these cases, and runs them.
#include <random>

#include "../fuzz/targets.h"
#include "formats/packaging/requirement.h"
#include "os/files.h"
#include "os/variables.h"
#include "support.h"
#include "util/unicode.h"

namespace gpuready {
namespace {

std::string with_damage(std::string bytes, std::string_view donor, std::mt19937& random) {
  for (std::size_t changes = 1 + random() % 3; changes > 0 && !bytes.empty(); --changes) {
    const std::size_t at = random() % bytes.size();
    const std::size_t length = 1 + random() % 12;
    switch (random() % 5) {
      case 0:
        bytes[at] = static_cast<char>(random());
        break;
      case 1:
        bytes.replace(at, length, length, random() % 2 == 0 ? '9' : '\xFF');
        break;
      case 2:
        bytes.erase(at, length);
        break;
      case 3:
        bytes.insert(at, donor.substr(random() % donor.size(), length * length));
        break;
      default:
        bytes.resize(std::max(at, random() % bytes.size()));
    }
  }
  return bytes;
}

std::string answer_to(std::string_view kind, std::string_view left, std::string_view right) {
  const auto truth = [](bool value) { return value ? "True" : "False"; };
  if (kind == "order") {
    const auto a = formats::Version::parse(left);
    const auto b = formats::Version::parse(right);
    if (!a || !b) {
      return "invalid";
    }
    if (*a == *b) {
      return "==";
    }
    return *a < *b ? "<" : ">";
  }
  if (kind == "requirement") {
    const auto requirement = formats::Requirement::parse(left);
    return requirement ? fmt::format("{} {}", requirement->name, truth(requirement->accepts(right)))
                       : "invalid";
  }
  formats::MarkerValues values = formats::marker_values(split_once(right, " ").first, "x86_64");
  values["extra"] = split_once(right, " ").second;
  const auto holds = formats::evaluate_marker(left, values);
  return holds ? truth(*holds) : "unknown";
}

}  // namespace

TEST_CASE("a fuzz target keeps its promises on damaged seeds" * doctest::skip()) {
  const std::map<std::string, void (*)(std::string_view)> targets{{"elf", fuzz_elf},
                                                                  {"fatbin", fuzz_fatbin},
                                                                  {"ld_cache", fuzz_ld_cache},
                                                                  {"log", fuzz_log},
                                                                  {"metadata", fuzz_metadata},
                                                                  {"model_config", fuzz_model_config},
                                                                  {"pci_config", fuzz_pci_config},
                                                                  {"python_source", fuzz_python_source},
                                                                  {"shell", fuzz_shell},
                                                                  {"snapshot", fuzz_snapshot},
                                                                  {"toml", fuzz_toml},
                                                                  {"version", fuzz_version}};
  const auto target = targets.at(os::variable("TARGET").value());
  const Strings seeds =
      mapped(os::glob_paths("*"), [](const std::string& path) { return os::read_bytes(path).value(); });
  REQUIRE(!seeds.empty());
  std::mt19937 random(1);
  for (auto round = parse_integer(os::variable("ROUNDS").value()).value(); round > 0; --round) {
    const std::string& seed = seeds[random() % seeds.size()];
    const std::string input = with_damage(seed, seeds[random() % seeds.size()], random);
    INFO(printable(input));
    REQUIRE_NOTHROW(target(input));
  }
}

TEST_CASE("answers agree with those of Python's packaging" * doctest::skip()) {
  const std::string cases = os::read_input("-").value();
  for (const std::string_view line : lines(cases)) {
    const auto fields = split(line, '|');
    INFO(line);
    CHECK(answer_to(fields.at(0), fields.at(1), fields.at(2)) == fields.at(3));
  }
}

}  // namespace gpuready
