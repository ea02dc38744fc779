// Follows a process's launches, and profiles those that the request names.
//
// A request has these lines: its number, its kind and who replays; its metrics; and then one for each
// launch that is wanted, with the symbol, the grid and block, and an NVTX range or "*".
// Tabs divide them.
#include "profiler.h"

#include <cupti_callbacks.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_WANTED = 256, MOST_CALLBACK_IDS = 2048, LONGEST_PATH = 4200 };
typedef enum { IGNORED, LAUNCH, LAUNCH_EX, BEGIN_CAPTURE, END_CAPTURE } Role;
typedef enum { NOTHING, LIST = 'l', HARDWARE = 'h', INSTRUCTIONS = 'i' } Kind;
typedef struct { const char *symbol, *sizes, *range; bool is_done; } Wanted;

static const struct { const char* prefix; Role role; } ROLES[] = {
    {"cuLaunchKernelEx", LAUNCH_EX}, {"cuLaunchKernel", LAUNCH},
    {"cuLaunchCooperativeKernelMultiDevice", IGNORED}, {"cuLaunchCooperativeKernel", LAUNCH},
    {"cuStreamBeginCapture", BEGIN_CAPTURE}, {"cuStreamEndCapture", END_CAPTURE},
};
static Role roles[MOST_CALLBACK_IDS];

bool has_failed;
static void *cupti, *driver;
static int captures, trials;
static char failure[400];

static pthread_mutex_t launch_lock = PTHREAD_MUTEX_INITIALIZER;  // held for a whole profiled launch
static char* request;
static long request_number;
static Kind kind;
static const char* metrics[MOST_METRICS];
static Wanted wanted[MOST_WANTED], *replayed;  // `replayed` needs further passes
static size_t wanted_count;
static Job job = {.metrics = metrics};
static __thread Wanted* running;
static __thread uint32_t correlation;  // of the call that is running
static __thread bool is_busy;  // CUPTI's own launches must not be followed

// Python calls these, as it does the shim's.
EXPORT void kernelwatch_trial(int step) { __atomic_add_fetch(&trials, step, __ATOMIC_RELAXED); }
EXPORT void kernelwatch_finish(void) {}

void fail(const char* function, const char* reason) {
  if (!has_failed) snprintf(failure, sizeof failure, "%s: %s", function, reason);
  has_failed = true;
}

static void check(const char* function, CUptiResult result) {
  __typeof__(cuptiGetResultString)* describe = dlsym(cupti, "cuptiGetResultString");
  const char* text = "an unknown error";
  if (result) describe(result, &text), fail(function, text);
}

void call_cupti(const char* function, void* parameters) {
  if (has_failed) return;
  CUptiResult (*call)(void*) = dlsym(cupti, function);
  if (call) check(function, call(parameters));
  else fail(function, "missing");
}

static void begin_reply(void) {
  char path[LONGEST_PATH];
  snprintf(path, sizeof path, "%s/%ld-%d.jsonl", getenv("KERNELWATCH_COUNTERS"), request_number,
           getpid());
  lines = fopen(path, "ae") ?: fopen("/dev/null", "we");
  fprintf(lines, "{\"request\":%ld", request_number);
}

static void end_reply(void) {
  if (has_failed) write_text("error", failure);
  fputs("}\n", lines);
  fclose(lines);
}

static void parse_request(FILE* file) {
  size_t size = 0;
  job.metric_count = wanted_count = 0;
  if (getdelim(&request, &size, 0, file) < 0) return;
  char *rest = request, *names = strsep(&rest, "\n");
  while (names && job.metric_count < MOST_METRICS) metrics[job.metric_count++] = strsep(&names, "\t");
  for (char* line; wanted_count < MOST_WANTED && (line = strsep(&rest, "\n")) && *line;) {
    Wanted* next = &wanted[wanted_count++];
    next->symbol = strsep(&line, "\t"), next->sizes = strsep(&line, "\t");
    next->range = line, next->is_done = false;
  }
}

static void read_request(void) {
  char path[LONGEST_PATH], head[100], name[20], replayer[20];
  long number;
  snprintf(path, sizeof path, "%s/request", getenv("KERNELWATCH_COUNTERS"));
  FILE* file = fopen(path, "re");
  bool is_read = file && fgets(head, sizeof head, file) &&
                 sscanf(head, "%ld %19s %19s", &number, name, replayer) == 3;
  kind = is_read ? name[0] : NOTHING;
  if (is_read && number != request_number) {
    request_number = number, job.caller_replays = !strcmp(replayer, "caller");
    free(request), request = NULL;
    parse_request(file);
  }
  if (file) fclose(file);
}

static Wanted* find_wanted(const char* symbol, const char* sizes) {
  for (Wanted* each = wanted; each < wanted + wanted_count; each++) {
    bool is_in_range = !strcmp(each->range, "*") || !strcmp(each->range, current_range());
    bool is_same = !strcmp(each->symbol, symbol) && !strcmp(each->sizes, sizes);
    if (is_same && is_in_range && !each->is_done && (!replayed || replayed == each)) return each;
  }
  return NULL;
}

static void synchronize(void) {
  __typeof__(cuCtxSynchronize)* wait = dlsym(driver, "cuCtxSynchronize");
  if (!has_failed && wait()) fail("cuCtxSynchronize", "a kernel failed");
}

static void start_job(CUcontext context) {
  if (!job.chip) {
    CALL(initialized, cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params);
    __typeof__(cuCtxGetDevice)* get_device = dlsym(driver, "cuCtxGetDevice");
    get_device(&job.device);
    CALL(named, cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params, .deviceIndex = job.device);
    job.chip = strdup(named.pChipName ?: "");
  }
  job.context = context, job.symbol = running->symbol;
  synchronize();
  kind == HARDWARE ? begin_hardware(&job) : begin_instructions(&job);
}

static void before_launch(const CUpti_CallbackData* data, const unsigned* n) {
  char sizes[80];
  snprintf(sizes, sizeof sizes, "%u,%u,%u,%u,%u,%u", n[0], n[1], n[2], n[3], n[4], n[5]);
  pthread_mutex_lock(&launch_lock);
  read_request();
  if (kind == LIST) {
    begin_reply();
    write_text("symbol", data->symbolName);
    fprintf(lines, ",\"sizes\":[%s]", sizes);
    end_reply();
  } else if (kind && (running = find_wanted(data->symbolName, sizes))) {
    correlation = data->correlationId;
    return start_job(data->context);
  }
  pthread_mutex_unlock(&launch_lock);
}

static void after_launch(void) {
  synchronize();
  begin_reply();
  fprintf(lines, ",\"wanted\":%d", (int)(running - wanted));
  running->is_done = kind == HARDWARE ? end_hardware(&job) : end_instructions(&job);
  end_reply();
  replayed = running->is_done || has_failed ? NULL : running;
  running = NULL;
  pthread_mutex_unlock(&launch_lock);
}

static void CUPTIAPI on_callback(void* unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                 const void* untyped) {
  const CUpti_CallbackData* data = untyped;
  if (is_busy || id >= MOST_CALLBACK_IDS) return;
  is_busy = true;
  Role role = roles[id];
  if (data->callbackSite == CUPTI_API_EXIT) {
    bool has_worked = *(CUresult*)data->functionReturnValue == CUDA_SUCCESS;
    if (role == BEGIN_CAPTURE && has_worked) __atomic_add_fetch(&captures, 1, __ATOMIC_RELAXED);
    if (role == END_CAPTURE && captures) __atomic_sub_fetch(&captures, 1, __ATOMIC_RELAXED);
    if (running && data->correlationId == correlation) after_launch();
  } else if (!running && !has_failed && !captures && !trials && data->symbolName) {
    // The sizes follow the function in the parameters of one call, and lead the other's settings.
    void* const* parameters = data->functionParams;
    if (role == LAUNCH) before_launch(data, (const unsigned*)&parameters[1]);
    if (role == LAUNCH_EX) before_launch(data, parameters[0]);
  }
  is_busy = false;
}

static void subscribe(void) {
  __typeof__(cuptiSubscribe)* start = dlsym(cupti, "cuptiSubscribe");
  __typeof__(cuptiGetCallbackName)* name_of = dlsym(cupti, "cuptiGetCallbackName");
  __typeof__(cuptiEnableCallback)* enable = dlsym(cupti, "cuptiEnableCallback");
  CUpti_SubscriberHandle subscriber;
  check("cuptiSubscribe", start(&subscriber, on_callback, NULL));
  for (uint32_t id = 1; !has_failed && id < MOST_CALLBACK_IDS; id++) {
    const char* name = NULL;
    if (name_of(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) || !name) continue;
    size_t at = 0, count = sizeof ROLES / sizeof *ROLES;
    while (at < count && strncmp(name, ROLES[at].prefix, strlen(ROLES[at].prefix))) at++;
    if (at < count && (roles[id] = ROLES[at].role)) enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
}

// The program's CUPTI serves only if it is of our major release: 12 reads nothing on a CUDA 13 driver.
static void* open_newest_cupti(void) {
  const char* path = getenv("KERNELWATCH_CUPTI") ?: "libcupti.so";
  return dlopen(basename(path), RTLD_LAZY | RTLD_NOLOAD) ?: dlopen(path, RTLD_LAZY);
}

// CUPTI opens these by name alone, and would take another release's from the search path.
static void load_cuptis_own_libraries(void) {
  static const char* const NAMES[] = {"libnvperf_host.so", "libnvperf_target.so"};
  char folder[LONGEST_PATH], path[2 * LONGEST_PATH];
  if (dlinfo(cupti, RTLD_DI_ORIGIN, folder)) return;
  for (size_t at = 0; at < sizeof NAMES / sizeof *NAMES; at++) {
    snprintf(path, sizeof path, "%s/%s", folder, NAMES[at]);
    dlopen(path, RTLD_LAZY);
  }
}

// The driver calls this in cuInit. After an error, the program runs on as it would without us.
EXPORT int InitializeInjection(void) {
  if (cupti || !getenv("KERNELWATCH_COUNTERS")) return 1;
  driver = (cupti = open_newest_cupti()) ? dlopen("libcuda.so.1", RTLD_LAZY) : NULL;
  if (driver) load_cuptis_own_libraries(), subscribe();
  else fail("dlopen", dlerror());
  if (has_failed) begin_reply(), end_reply();
  return 1;
}
