// Reads the agents of a result as recordings.
#pragma once

#include <functional>

#include "engine/io/spike_list.hpp"
#include "hebbly/recording.hpp"

namespace hebbly {

// `agent_cache` starts empty. It saves reading a result's events again for each agent.
Recording read_recording(const std::filesystem::path& path, const ReadOptions& options,
                         std::vector<SpikeList>* agent_cache);
// `name` is the result's in error messages.
Recording read_recording(const Result& result, const std::string& name, const ReadOptions& options,
                         std::vector<SpikeList>* agent_cache);

}  // namespace hebbly
