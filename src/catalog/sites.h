#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "catalog/catalog.h"

// From data/sites/. docs/emit.md explains each field.
namespace gpuready::catalog {

struct QueueLimit {
  int nodes = 1;
  double hours = 0;
  GPUREADY_FIELDS(nodes, hours)
};

// A queue, or a cloud's machine type.
struct Resource {
  std::string gpu;
  std::string gpu_title;
  std::optional<double> gpu_mib;
  int gpus = 1;
  std::optional<int> cpus;
  std::optional<double> price;
  std::optional<double> spot_price;
  std::string priced;
  std::string spot_priced;
  bool ranked = true;
  bool spot_only = false;
  std::vector<QueueLimit> limits;
  std::optional<double> most_node_hours;
  std::string machine;
  std::string accelerator;
  GPUREADY_FIELDS(gpu, gpu_title, gpu_mib, gpus, cpus, price, spot_price, priced, spot_priced, ranked,
                  spot_only, limits, most_node_hours, machine, accelerator)

  // Nothing when no limit is known.
  std::optional<int> most_nodes() const;
  std::optional<double> most_hours(int nodes) const;
};

// What a cloud's machine types of one series have in common.
struct MachineSeries {
  Strings names;
  std::string disk;
  std::string quota;
  std::string spot_quota;
  std::string zone;
  std::string note;
  GPUREADY_FIELDS(names, disk, quota, spot_quota, zone, note)
};

enum class Tariff { regular, spot };

// The cost of a number of node-hours: in the site's own unit, in money, or in both.
struct Cost {
  std::optional<double> units;
  std::string unit;
  std::optional<double> money;
  std::string currency;
  std::string priced;

  // "48 points (10,560 JPY)"
  std::string describe() const;
  // "price of 2026-07-05"
  std::string describe_date() const;
};

struct Site {
  std::string title;
  std::map<std::string, Resource> resource;
  std::string unit;
  std::string currency;
  std::optional<double> unit_price;
  std::string priced;
  std::string spot_priced;

  std::string scheduler;
  Strings directives;
  std::string submit_flags;
  Strings default_resources;
  Strings prologue;
  Strings modules;
  Strings cuda_modules;
  std::string default_cuda;
  Strings mpi_modules;
  std::string container_program = "apptainer";
  Strings container_modules;
  std::map<std::string, std::string> variables;

  std::string terraform;
  std::string region;
  std::string zone;
  std::string image;
  std::string plain_image;
  std::string plain_system;
  std::vector<MachineSeries> series;
  GPUREADY_FIELDS(title, resource, unit, currency, unit_price, priced, spot_priced, scheduler, directives,
                  submit_flags, default_resources, prologue, modules, cuda_modules, default_cuda, mpi_modules,
                  container_program, container_modules, variables, terraform, region, zone, image,
                  plain_image, plain_system, series)

  // Nothing where no price is known.
  std::optional<Cost> cost(const Resource& offered, Tariff tariff, double node_hours) const;
};

struct Scheduler {
  std::string prefix;
  std::string submit;
  std::string folder;
  std::string job_id;
  std::string first_host;
  std::string launcher;
  bool uses_mpi = false;
  bool sets_threads = false;
  GPUREADY_FIELDS(prefix, submit, folder, job_id, first_host, launcher, uses_mpi, sets_threads)
};

struct Sites {
  static Result<Sites> load(const Catalog& catalog);

  std::map<std::string, Site> site;
  std::map<std::string, Scheduler> scheduler;
  GPUREADY_FIELDS(site, scheduler)

  // Adds a user's file, and returns the names of its sites. An error names the file and the key.
  Result<Strings> add_file(const DataFile& file);
};

}  // namespace gpuready::catalog
