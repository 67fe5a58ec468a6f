// Writes a trained network as an ordinary model file with its tables.
#pragma once

#include "engine/network_fit/training.hpp"

namespace hebbly::network_fit {

// The name of the table that holds the values of a trained variable, fit after fit.
std::string get_table_name(std::string variable);

// Writes model.json and its tables into `directory`. Every unit's noise is 1.
void write_fitted_model(NetworkDocument network, const TrainingResult& trained,
                        const ScaledRecording& data, const std::filesystem::path& directory);

// Replaces the noise of that model. `noise` has a row for each unit and a column for each fit.
void write_noise(const Frames& noise, const std::filesystem::path& directory);

// Throws std::runtime_error if the file cannot be written.
void write_document(const std::filesystem::path& path, const std::string& text);

}  // namespace hebbly::network_fit
