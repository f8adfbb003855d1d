#pragma once

#include "fit/offers.h"

namespace gpuready::fit {

// Judges whether the work fits, and lists what it costs at the requested sites.
Result<report::Report> report_fit(const FitRequest& request, Estimator& estimator,
                                  const catalog::Sites& sites, const catalog::Catalog& catalog);

// The parts of that report, in fit_sections.cpp.
std::string format_gib(double bytes);
report::Section summary_section(const FitRequest& request, Estimator& estimator, const Estimate& estimate);
report::Section memory_section(const FitRequest& request, const Estimate& estimate,
                               std::optional<std::int64_t> largest_batch);
// One for each currency.
std::vector<report::Section> offer_sections(const FitRequest& request, const Offers& offers);

}  // namespace gpuready::fit
