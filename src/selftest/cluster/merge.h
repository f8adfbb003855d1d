#pragma once

// Many nodes' results as one report, whose length depends on what is wrong and not on how many nodes there
// are.

#include "selftest/stages/stages.h"

namespace gpuready::selftest {

// What a node tells rank 0.
struct NodeReport {
  std::string name;
  int rank = 0;
  std::string gpu_model;
  int gpus = 0;
  std::vector<report::FindingRecord> findings;
  std::vector<report::Skipped> skipped;
  std::vector<Measurement> figures;  // the worst of each name
  std::string traits;                // lines of "label\tvalue"; as one text, equal nodes are quick to spot
  int nccl_ranks = 0;
  Strings remedies;  // that would apply here, were NCCL to fail between nodes
  GPUREADY_FIELDS(name, rank, gpu_model, gpus, findings, skipped, figures, traits, nccl_ranks, remedies)
};

std::vector<Measurement> worst_of_each(const std::vector<Measurement>& measurements);

// Adds the nodes' findings and figures, and names those that are slower than the rest or differ from them.
void merge_nodes(const std::vector<NodeReport>& nodes, const Knowledge& known, Results& results);

// The upper one, if there are two.
double median_of(std::vector<double> values);

}  // namespace gpuready::selftest
