#pragma once

#include "inspect/facts.h"
#include "inspect/report.h"

/* Pure: the same facts give the same report. False for lack of memory. */
bool gt_diagnose(const struct gt_facts *facts, struct gt_report *report);
