#pragma once

#include "fit/fit.h"

// The sections of fit's report. fit.cpp makes its findings and JSON.
namespace gpuready::fit {

std::string format_gib(double bytes);

report::Section summary_section(const FitRequest& request, Estimator& estimator, const Estimate& estimate);
report::Section memory_section(const FitRequest& request, const Estimate& estimate,
                               std::optional<std::int64_t> largest_batch);
// One for each currency.
std::vector<report::Section> offer_sections(const FitRequest& request, const Offers& offers);

}  // namespace gpuready::fit
