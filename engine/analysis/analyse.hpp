// An include path of release 0.1, which programs may still use.
#pragma once

#include "../../include/hebbly/hebbly.hpp"
