#pragma once

// `Session` does all that the program does. The rest are its parts: see docs/development.md.

#include "gemmcast/app/session.hpp"
#include "gemmcast/core/error.hpp"
#include "gemmcast/data/catalogue.hpp"
#include "gemmcast/data/measurement_file.hpp"
#include "gemmcast/importers/import.hpp"
#include "gemmcast/model/evaluation.hpp"
#include "gemmcast/model/model_file.hpp"
#include "gemmcast/model/paper.hpp"
#include "gemmcast/model/predictor.hpp"
#include "gemmcast/model/training.hpp"
#include "gemmcast/report/sections.hpp"
#include "gemmcast/system/fitting.hpp"
#include "gemmcast/tune/advice.hpp"
#include "gemmcast/tune/emit.hpp"
#include "gemmcast/tune/power_settings.hpp"
#include "gemmcast/tune/ranking.hpp"
