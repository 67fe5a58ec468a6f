// Hebbly's whole C++ API. docs/cpp-api.md has an example.
#pragma once

#include "analysis.hpp"
#include "compiled_run.hpp"
#include "matching.hpp"
#include "model.hpp"
#include "network_fit.hpp"
#include "population.hpp"
#include "recording.hpp"
#include "result.hpp"
#include "run.hpp"
#include "search.hpp"
#include "simulation.hpp"
#include "statistics.hpp"
#include "study.hpp"
