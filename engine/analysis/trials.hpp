// Activity with the axes trial, time and unit, whether it was simulated or recorded.
#pragma once

#include <functional>

#include "engine/analysis/measures.hpp"

namespace hebbly {

using Indices = std::vector<i64>;
using Classes = std::vector<int>;  // numbered from 0

// The places at which `is_chosen` is true.
Indices where(const std::valarray<bool>& is_chosen);

// Along the first axis, or the last.
Array select_rows(const Array& array, const Indices& rows);
Array select_units(const Array& array, const Indices& units);
// Over all axes but the last.
Series unit_means(const Array& array);

// Trial, unit: the mean of the bins from `first` to `end` - 1.
Array window_means(const Array& trials, i64 first, i64 end);
// The first axis becomes the class.
Array class_means(const Array& array, const Classes& classes);

// The share of bins whose nearest template is their own or a neighbour's (Price). Both are bin,
// unit.
double soft_accuracy(const Array& trial, const Array& templates);
// That for each trial, against the mean of the others of its class, in units of each unit's noise.
Series decode_time(const Array& trials, const Classes& classes);
// The same for trials that are fetched a few at a time, given their classes' means.
Series decode_time(const std::function<Array(const Indices&)>& fetch, const Classes& classes,
                   const Array& means);

// 0 to `count` - 1, a few at a time.
std::vector<Indices> batches_of(i64 count);

}  // namespace hebbly
