/* NVIDIA's management library, loaded at run time so that nothing of NVIDIA's is needed to build.
 */
#include <dlfcn.h>
#include <stddef.h>

#include "base/text.h"
#include "device/memory.h"

#define NVML_SUCCESS 0
#define NVML_NOT_AVAILABLE ((unsigned long long)-1)
#define MOST_PROCESSES 1024

typedef struct nvml_device *nvml_device;

struct nvml_memory {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used;
};

struct nvml_process {
    unsigned pid;
    unsigned long long used;
    unsigned gpu_instance;
    unsigned compute_instance;
};

static struct {
    bool tried;
    bool ready;
    int (*by_uuid)(const char *uuid, nvml_device *device);
    int (*by_address)(const char *address, nvml_device *device);
    int (*memory)(nvml_device device, struct nvml_memory *memory);
    int (*processes)(nvml_device device, unsigned *count, struct nvml_process *processes);
} nvml;

#define LOAD(pointer, library, name) ((pointer) = (__typeof__(pointer))dlsym(library, name))

static bool load(void)
{
    if (!nvml.tried) {
        int (*init)(void) = NULL;
        void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
        nvml.tried = true;
        nvml.ready = library && LOAD(init, library, "nvmlInit_v2") &&
                     LOAD(nvml.by_uuid, library, "nvmlDeviceGetHandleByUUID") &&
                     LOAD(nvml.by_address, library, "nvmlDeviceGetHandleByPciBusId_v2") &&
                     LOAD(nvml.memory, library, "nvmlDeviceGetMemoryInfo") &&
                     init() == NVML_SUCCESS;
        if (nvml.ready) {
            LOAD(nvml.processes, library, "nvmlDeviceGetComputeRunningProcesses_v3");
        }
    }
    return nvml.ready;
}

static bool find(const struct gt_card *card, nvml_device *device)
{
    return (gt_starts_with(card->id, "GPU-") && nvml.by_uuid(card->id, device) == NVML_SUCCESS) ||
           (*card->pci && nvml.by_address(card->pci, device) == NVML_SUCCESS);
}

bool gt_nvml_sample(const struct gt_card *card, gt_sample_sink sink)
{
    static struct nvml_process processes[MOST_PROCESSES];
    nvml_device device = NULL;
    struct nvml_memory memory;
    if (!load() || !find(card, &device) || nvml.memory(device, &memory) != NVML_SUCCESS) {
        return false;
    }
    sink((struct gt_memory_sample){GT_SAMPLE_FREE, card->position, 0, memory.free});
    unsigned count = MOST_PROCESSES;
    if (nvml.processes && nvml.processes(device, &count, processes) == NVML_SUCCESS) {
        for (unsigned i = 0; i < count; i++) {
            if (processes[i].used != NVML_NOT_AVAILABLE) {
                sink((struct gt_memory_sample){GT_SAMPLE_PROCESS, card->position,
                                               (int32_t)processes[i].pid, processes[i].used});
            }
        }
    }
    return true;
}
