#pragma once

#include <string>

namespace gpuready::os {

std::string user_name();
std::string home_folder();
// Replaces a leading ~/.
std::string expand_home(const std::string& path);
// The XDG folder that the variable `name` sets, or `fallback` under the home folder.
std::string xdg_folder(const std::string& name, std::string_view fallback);
// This program's cache. It is never a folder that another user owns.
std::string cache_folder();

}  // namespace gpuready::os
