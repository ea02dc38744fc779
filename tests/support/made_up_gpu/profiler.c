// Stands in for CUPTI's profiler. Its counters are made up: every kernel is bound by its issue rate.
//
// $MADE_UP_COUNTERS is "granted", "nan", "hang" or "crash". Without it, there is no permission.
#include <cupti_profiler_target.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_sass_metrics.h>
#include <cupti_target.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern uint64_t made_up_last_ns;
extern const char* made_up_last_symbol;
static const char* known[] = {"gpu__time_duration", "sm__cycles_elapsed", "smsp__issue_active",
                              "smsp__inst_executed"};
static int metric_ids, configurations;

#define SUCCEEDS(function, type, statement) \
  CUptiResult function(type##_Params* p) { statement; return CUPTI_SUCCESS; }

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params* p) {
  const char* how = getenv("MADE_UP_COUNTERS");
  if (how && !strcmp(how, "hang")) sleep(600);
  if (how && !strcmp(how, "crash")) abort();
  return how ? CUPTI_SUCCESS : CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  int is_denied = result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  return *text = is_denied ? "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES" : "CUPTI_ERROR_UNKNOWN", 0;
}

CUresult cuCtxGetDevice(CUdevice* device) { return *device = 0; }
SUCCEEDS(cuptiDeviceGetChipName, CUpti_Device_GetChipName, p->pChipName = "GH100")
SUCCEEDS(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize, p->pHostObject = (void*)8)
SUCCEEDS(cuptiProfilerHostGetBaseMetrics, CUpti_Profiler_Host_GetBaseMetrics,
         (p->ppMetricNames = known, p->numMetrics = p->metricType ? 0 : 4))
SUCCEEDS(cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics, )
SUCCEEDS(cuptiProfilerHostGetConfigImageSize, CUpti_Profiler_Host_GetConfigImageSize, )
SUCCEEDS(cuptiProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage, )
SUCCEEDS(cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable, p->pRangeProfilerObject = (void*)8)
SUCCEEDS(cuptiRangeProfilerGetCounterDataSize, CUpti_RangeProfiler_GetCounterDataSize, )
SUCCEEDS(cuptiRangeProfilerCounterDataImageInitialize,
         CUpti_RangeProfiler_CounterDataImage_Initialize, )
SUCCEEDS(cuptiRangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig, )
SUCCEEDS(cuptiRangeProfilerStart, CUpti_RangeProfiler_Start, )
SUCCEEDS(cuptiRangeProfilerStop, CUpti_RangeProfiler_Stop, p->isAllPassSubmitted = 1)
SUCCEEDS(cuptiRangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData, )
SUCCEEDS(cuptiRangeProfilerDisable, CUpti_RangeProfiler_Disable, )
SUCCEEDS(cuptiSassMetricsGetProperties, CUpti_SassMetrics_GetProperties,
         p->metric.metricId = ++metric_ids)
SUCCEEDS(cuptiSassMetricsEnable, CUpti_SassMetricsEnable, )
SUCCEEDS(cuptiSassMetricsDisable, CUpti_SassMetricsDisable, )
SUCCEEDS(cuptiSassMetricsGetDataProperties, CUpti_SassMetricsGetDataProperties,
         (p->numOfPatchedInstructionRecords = 2, p->numOfInstances = 1))

// As CUPTI 13.0 does, this refuses a second configuration in one process.
CUptiResult cuptiSassMetricsSetConfig(CUpti_SassMetricsSetConfig_Params* p) {
  return configurations++ ? CUPTI_ERROR_OUT_OF_MEMORY : CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params* p) {
  for (size_t at = 0; at < p->numMetrics; at++) {
    p->pMetricValues[at] = strstr(p->ppMetricNames[at], "pct_of_peak") ? 95 : made_up_last_ns;
    if (!strcmp(getenv("MADE_UP_COUNTERS"), "nan")) p->pMetricValues[at] = NAN;
  }
  return CUPTI_SUCCESS;
}

// The kernel's first instruction runs once a nanosecond, in whole warps.
CUptiResult cuptiSassMetricsFlushData(CUpti_SassMetricsFlushData_Params* p) {
  for (int at = 0; at < 2; at++) {
    p->pMetricsData[at].functionName = made_up_last_symbol;
    p->pMetricsData[at].pInstanceValues->metricId = at + 1;
    p->pMetricsData[at].pInstanceValues->value = made_up_last_ns * (at ? 32 : 1);
  }
  return CUPTI_SUCCESS;
}
