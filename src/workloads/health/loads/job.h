#pragma once

#include "results/health.h"

namespace bench {

class Device;
class Group;

/// Times each machine of a launched job, each pair of neighbours, and all of them together. Every rank calls
/// it.
JobSurvey survey_job(Device& device, Group& group);

}  // namespace bench
