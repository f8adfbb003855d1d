#pragma once

#include <map>
#include <string>

#include "catalog/catalog.h"

// From data/hosts/systems.toml.
namespace gpuready::emit {

struct PackageManager {
  std::string install;
  std::string add_repository;
  std::string open_pin;
  std::string proprietary_pin;
  std::string open_driver;
  std::string proprietary_driver;
  std::string update_boot;
  std::string fabric_manager;
  GPUREADY_FIELDS(install, add_repository, open_pin, proprietary_pin, open_driver, proprietary_driver,
                  update_boot, fabric_manager)
};

struct HostSystem {
  std::string title;
  Strings aliases;
  std::string manager;
  std::string distro;
  std::string releases;
  std::string oldest_toolkit;
  std::string prepare;
  std::string kernel;
  GPUREADY_FIELDS(title, aliases, manager, distro, releases, oldest_toolkit, prepare, kernel)
};

struct HostSettings {
  std::string repository;
  int branch = 0;
  int open_from_capability = 0;
  std::string first_open_device;
  std::map<std::string, PackageManager> manager;
  std::map<std::string, HostSystem> system;
  GPUREADY_FIELDS(repository, branch, open_from_capability, first_open_device, manager, system)
};

struct BaseImages {
  std::string plain;
  std::map<std::string, std::string> with_toolkit;
  GPUREADY_FIELDS(plain, with_toolkit)
};

struct HostKnowledge {
  static Result<HostKnowledge> load(const catalog::Catalog& catalog);

  HostSettings host;
  BaseImages image;
  GPUREADY_FIELDS(host, image)
};

}  // namespace gpuready::emit
