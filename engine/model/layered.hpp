// Writes the model of a layered classifier, for one learning algorithm and any list of layer sizes.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "kernels/common/base.hpp"

namespace hebbly {

constexpr std::string_view kTemplateDirectory = "models/credit-assignment/";

// What is left empty is as the algorithm's template has it, on Fashion-MNIST.
struct LayeredNetwork {
  std::string algorithm;
  std::vector<i64> layers{};  // from the inputs to the classes
  std::string activation{};
  std::string optimiser{};
  // Without test files, a random sixth of the rows is held out.
  std::string inputs{}, labels{}, test_inputs{}, test_labels{};
  bool draws_its_data = false;        // noise with random labels, for timing
  std::filesystem::path directory{};  // of the model's file, from which its paths will count
};

// The algorithms that learn from labels, in the order of Beumer's thesis.
const std::vector<std::string>& credit_assignment_algorithms();
// Those, and generative predictive coding.
std::vector<std::string> layered_models();

std::string write_layered_model(const LayeredNetwork& network);

}  // namespace hebbly
