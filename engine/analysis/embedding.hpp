// Maps of samples in two dimensions.
#pragma once

#include "engine/analysis/trials.hpp"

namespace hebbly {

constexpr i64 kMaxEmbedded = 3000;

// Exact t-SNE (van der Maaten and Hinton 2008), from the first two principal components. Its time
// grows as the square of the samples.
Array tsne(const Array& samples, double perplexity = 30);

// The share of the points whose nearest neighbour is of their own class.
double neighbour_agreement(const Array& points, const Classes& classes);

}  // namespace hebbly
