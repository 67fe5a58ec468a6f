// Hebbly's C++ interface: load_model, run, and Result. docs/cpp-api.md has an example.
#pragma once

#include "engine/analysis/analyse.hpp"
#include "engine/analysis/summary.hpp"
#include "engine/fit/compare.hpp"
#include "engine/fit/fit.hpp"
#include "engine/io/result.hpp"
#include "engine/model/load.hpp"
#include "engine/run/run.hpp"
#include "engine/run/simulation.hpp"
#include "engine/run/throughput.hpp"
#include "engine/study/study.hpp"
