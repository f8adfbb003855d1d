#pragma once

#include <map>

#include "util/fields.h"
#include "util/text.h"

// From data/jobs/, which explains each field.
namespace gpuready::jobs {

GPUREADY_ENUM(Role, other, submit, srun, mpirun, remote_shell, remote, torchrun, accelerate, deepspeed,
              python, shell, container, env, project_runner, conda_runner, wrapper)
GPUREADY_ENUM(OptionSyntax, getopt, argparse, words)

struct Program {
  Strings commands;
  Role role = Role::other;
  OptionSyntax syntax = OptionSyntax::getopt;
  Strings options;
  Strings tables;
  bool checks_options = false;
  bool accepts_hyphens = false;
  std::size_t operands = 0;
  Strings gpu_options;
  bool clears_variables = false;
  GPUREADY_FIELDS(commands, role, syntax, options, tables, checks_options, accepts_hyphens, operands,
                  gpu_options, clears_variables)
};

struct SlurmKnowledge {
  std::vector<Strings> exclusive_options;
  Strings variables;
  GPUREADY_FIELDS(exclusive_options, variables)
};

struct MpiVariables {
  Strings ranks;
  Strings local_ranks;
  Strings sizes;
  GPUREADY_FIELDS(ranks, local_ranks, sizes)
};

struct AccelerateKnowledge {
  Strings keys;
  Strings distributed_types;
  Strings exclusive_options;
  Strings replaced_by_file;
  GPUREADY_FIELDS(keys, distributed_types, exclusive_options, replaced_by_file)
};

struct TrainerKnowledge {
  Strings class_names;
  std::map<std::string, std::string> matched_arguments;
  std::map<std::string, std::string> defaults;
  GPUREADY_FIELDS(class_names, matched_arguments, defaults)
};

GPUREADY_ENUM(Framework, trainer, megatron)
GPUREADY_ENUM(Relation, multiple_of, at_least, excludes)

struct ArgumentRule {
  Framework framework = Framework::trainer;
  std::string argument;
  Relation relation = Relation::multiple_of;
  std::string other;
  Strings only_with;
  Strings unless;
  GPUREADY_FIELDS(framework, argument, relation, other, only_with, unless)
};

struct ArgumentNames {
  Strings model_split;
  Strings other_splits;
  Strings nodes;
  Strings gpus;
  std::map<std::string, std::string> batch_sizes;
  std::map<std::string, std::string> megatron_settings;
  std::vector<ArgumentRule> rules;
  GPUREADY_FIELDS(model_split, other_splits, nodes, gpus, batch_sizes, megatron_settings, rules)
};

struct CodeSigns {
  Strings joins_group;
  Strings finds_own_peers;
  Strings finds_own_rank;
  Strings starts_processes;
  Strings reaches_nodes;
  Strings lightning;
  GPUREADY_FIELDS(joins_group, finds_own_peers, finds_own_rank, starts_processes, reaches_nodes, lightning)
};

struct Knowledge {
  std::map<std::string, Program> program;
  std::map<std::string, Strings> options;
  Strings helpers;
  Strings shell_only_commands;
  Strings setup_files;
  Strings login_variables;
  Strings settings_variables;
  SlurmKnowledge slurm;
  std::map<std::string, int> node_resources;
  MpiVariables mpi;
  std::map<std::string, Strings> deepspeed_keys;
  AccelerateKnowledge accelerate;
  TrainerKnowledge trainer;
  ArgumentNames arguments;
  CodeSigns code;
  std::map<std::string, Strings> choices;
  Strings chunk_resources;
  Strings job_resources;
  Strings submit_folder_signs;
  GPUREADY_FIELDS(program, options, helpers, shell_only_commands, setup_files, login_variables,
                  settings_variables, slurm, node_resources, mpi, deepspeed_keys, accelerate, trainer,
                  arguments, code, choices, chunk_resources, job_resources, submit_folder_signs)
};

struct JobData {
  Knowledge jobs;
  GPUREADY_FIELDS(jobs)
};

}  // namespace gpuready::jobs
