/* The lives of contexts and of processes, and looking calls up. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "legal.h"

static size_t most_of(CUdevice device)
{
    size_t total = 0;
    MUST(cu.DeviceTotalMem_v2(&total, device));
    return total / 10 * 6 / (4 * MIB) * (4 * MIB);
}

static void before_there_is_a_context(void)
{
    CUdeviceptr address = 0;
    size_t bytes = 0;
    unsigned flags = 0;
    int active = 0;
    find_driver();
    EXPECT(cu.MemAlloc_v2(&address, MIB), CUDA_ERROR_NOT_INITIALIZED);
    EXPECT(cu.DeviceTotalMem_v2(&bytes, 0), CUDA_ERROR_NOT_INITIALIZED);
    EXPECT(cu.Init(1), CUDA_ERROR_INVALID_VALUE);
    EXPECT(cu.Init(0), CUDA_SUCCESS);
    EXPECT(cu.MemAlloc_v2(&address, MIB), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT(cu.MemGetInfo_v2(&bytes, &bytes), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT(cu.MemsetD8Async(4096, 0, 1, NULL), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT(cu.DeviceTotalMem_v2(&bytes, 99), CUDA_ERROR_INVALID_DEVICE);
    MUST(cu.DevicePrimaryCtxGetState(0, &flags, &active));
    EXPECT(active, false);
    const struct lane lane = first_lane(0);
    show_state(&lane);
}

/* Each goes with its memory unfreed and its work unfinished, and the next gets its handles. */
static void destroyed_contexts(void)
{
    for (int i = 0; i < 4; i++) {
        const struct rig rig = open_private_rig(0);
        struct lane lane = new_lane(&rig, (unsigned)i % 2);
        CUdeviceptr address = 0;
        CUcontext current = NULL;
        EXPECT(cu.MemAlloc_v2(&address, most_of(rig.device)), CUDA_SUCCESS);
        pile_up(&lane);
        show_state(&lane);
        pile_up(&lane);
        stir(&lane.stirrer, NULL, 5, 1);
        MUST(cu.CtxDestroy_v2(rig.context));
        MUST(cu.CtxGetCurrent(&current));
        EXPECT(current == NULL, true);
    }
}

static void primary_context_ends(void)
{
    for (int i = 0; i < 4; i++) {
        struct lane lane = first_lane(0);
        CUdeviceptr address = 0;
        CUcontext again = NULL;
        unsigned flags = 0;
        int active = 0;
        EXPECT(cu.MemAlloc_v2(&address, most_of(lane.rig.device)), CUDA_SUCCESS);
        MUST(cu.DevicePrimaryCtxRetain(&again, lane.rig.device));
        MUST(cu.DevicePrimaryCtxRelease_v2(lane.rig.device));
        EXPECT(cu.MemAlloc_v2(&address, most_of(lane.rig.device)), CUDA_ERROR_OUT_OF_MEMORY);
        show_state(&lane);
        pile_up(&lane);
        if (i % 2) {
            MUST(
                (i == 1 ? cu.DevicePrimaryCtxReset : cu.DevicePrimaryCtxReset_v2)(lane.rig.device));
        }
        MUST((i < 2 ? cu.DevicePrimaryCtxRelease : cu.DevicePrimaryCtxRelease_v2)(lane.rig.device));
        MUST(cu.DevicePrimaryCtxGetState(lane.rig.device, &flags, &active));
        EXPECT(active, false);
    }
}

static void memory_that_outlives_its_context(void)
{
    const struct lane lane = first_lane(0);
    const size_t size = most_of(lane.rig.device);
    static const enum way ways[] = {VIRTUAL, POOL};
    for (size_t i = 0; i < COUNT(ways); i++) {
        const struct rig brief = open_private_rig(0);
        struct allocation memory;
        CUdeviceptr address = 0;
        EXPECT(acquire(&memory, ways[i], size, NULL), CUDA_SUCCESS);
        MUST(add_ramp(&brief, NULL, memory.address, 4096, 0, 1));
        MUST(cu.CtxSynchronize());
        MUST(cu.CtxDestroy_v2(brief.context));
        EXPECT(cu.MemAlloc_v2(&address, size), CUDA_ERROR_OUT_OF_MEMORY);
        show_memory(lane.stream, memory.address, 4096);
        release(&memory, lane.stream);
    }
}

/* On the last device and the first, which may be one. Stream 0 is another stream in each. */
static void two_contexts(void)
{
    struct lane lanes[2] = {first_lane(0)};
    int count = 0;
    MUST(cu.StreamSynchronize(lanes[0].stream));
    MUST(cu.DeviceGetCount(&count));
    const struct rig second = open_private_rig(count - 1);
    lanes[1] = new_lane(&second, 0);
    MUST(cu.CtxPopCurrent_v2(NULL));
    for (int i = 0; i < 10; i++) {
        struct lane *lane = &lanes[i % 2];
        CUcontext popped = NULL;
        lane->stream = NULL;
        MUST(cu.CtxPushCurrent_v2(lane->rig.context));
        stir(&lane->stirrer, NULL, 5, 0.5);
        if (i >= 8) {
            show_state(lane);
        }
        MUST(cu.CtxPopCurrent_v2(&popped));
        EXPECT(popped == lane->rig.context, true);
    }
}

static void show_end_of(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT(status, 0);
}

/* As a data loader does. The child may not use the driver, and is told so. */
static void fork_after_start(void)
{
    struct lane lane = first_lane(0);
    for (int i = 0; i < 5; i++) {
        const pid_t child = fork();
        if (child == 0) {
            CUdeviceptr address = 0;
            EXPECT(cu.Init(0), CUDA_ERROR_NOT_INITIALIZED);
            EXPECT(cu.MemAlloc_v2(&address, MIB), CUDA_ERROR_NOT_INITIALIZED);
            EXPECT(cu.MemsetD8Async(lane.stirrer.state, 0, 4, NULL), CUDA_ERROR_NOT_INITIALIZED);
            _exit(0);
        }
        pile_up(&lane);
        show_end_of(child);
    }
    show_state(&lane);
}

/* The child can use the driver only if nobody has started it behind the program's back. */
static void fork_before_start(void)
{
    int version = 0;
    find_driver();
    MUST(cu.DriverGetVersion(&version));
    const pid_t child = fork();
    if (child > 0) {
        show_end_of(child);
    }
    const struct lane lane = first_lane(0);
    show_state(&lane);
}

static void exec_with_work_and_memory(void)
{
    const struct lane lane = first_lane(0);
    CUdeviceptr address = 0;
    EXPECT(cu.MemAlloc_v2(&address, most_of(lane.rig.device)), CUDA_SUCCESS);
    execl("/proc/self/exe", "legal", "primary-context-ends", NULL);
    die("cannot execute itself");
}

static struct lane abandoned;

/* As the destructor of a static object does, once the driver has shut down. */
static void clean_up_too_late(void)
{
    EXPECT(cu.MemFree_v2(abandoned.stirrer.state), CUDA_ERROR_DEINITIALIZED);
    EXPECT(cu.StreamDestroy_v2(abandoned.stream), CUDA_ERROR_DEINITIALIZED);
    EXPECT(cu.DevicePrimaryCtxRelease_v2(abandoned.rig.device), CUDA_ERROR_DEINITIALIZED);
}

static void exit_with_work_queued(void)
{
    atexit(clean_up_too_late);
    abandoned = first_lane(0);
    stir(&abandoned.stirrer, abandoned.stream, 3, 5);
}

/* Each rank's kernel spins on the card until the other's has started. */
static void ranks_meet_in(enum kernel kernel)
{
    enum {
        PAGE = 4096
    };
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const pid_t child = fork();
    const size_t mine = child == 0 ? sizeof(uint32_t) : 0;
    struct lane lane = first_lane(0);
    CUdeviceptr words = 0;
    MUST(cu.MemHostRegister_v2(page, PAGE, CU_MEMHOSTREGISTER_DEVICEMAP));
    MUST(cu.MemHostGetDevicePointer_v2(&words, page, 0));
    for (uint32_t round = 1; round <= 20; round++) {
        stir(&lane.stirrer, lane.stream, (round + (child == 0)) % 2 ? 4 : 1, 0.5);
        MUST(launch(lane.rig.kernels[kernel], 1, lane.stream,
                    (struct kernel_arguments){words + mine, words + sizeof(uint32_t) - mine,
                                              .seed = round}));
    }
    if (child > 0) {
        show_end_of(child);
    }
    show_state(&lane);
}

static void ranks(void)
{
    ranks_meet_in(NCCL_MEET);
}

static void ranks_without_nccl(void)
{
    ranks_meet_in(MEET);
}

static void *look_up(const char *name, int version, uint64_t flags,
                     CUdriverProcAddressQueryResult documented)
{
    void *function = &function;
    CUdriverProcAddressQueryResult verdict = CU_GET_PROC_ADDRESS_SUCCESS;
    MUST(cu.GetProcAddress_v2(name, &function, version, flags, &verdict));
    printf("'%s' at %d: ", name, version);
    EXPECT(verdict, documented);
    EXPECT(function != NULL, documented == CU_GET_PROC_ADDRESS_SUCCESS);
    return function;
}

static void *found(const char *name, int version, uint64_t flags)
{
    return look_up(name, version, flags, CU_GET_PROC_ADDRESS_SUCCESS);
}

static void looking_up(void)
{
    const uint64_t own = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    const struct lane lane = first_lane(0);
    void *function = NULL;
    look_up("", 0, 0, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    look_up("cuNoSuchCall", 12000, 0, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    look_up("cuMemAlloc_v2", 12000, 0, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    look_up("cuMemAllocAsync", 11010, 0, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
    EXPECT(cu.GetProcAddress_v2("cuInit", &function, 99000, 0, NULL), CUDA_ERROR_INVALID_VALUE);
    EXPECT(cu.GetProcAddress("cuNoSuchCall", &function, 11030, 0), CUDA_ERROR_NOT_FOUND);
    EXPECT(found("cuMemAlloc", 3020, 0) == found("cuMemAlloc", 12000, own), true);
    EXPECT(found("cuMemAlloc", 2000, 0) == found("cuMemAlloc", 3020, 0), false);
    EXPECT(found("cuLaunchKernel", 4000, 0) == found("cuLaunchKernel", 12000, 1), true);
    EXPECT(found("cuLaunchKernel", 7000, 0) == found("cuLaunchKernel", 7000, own), false);
    EXPECT(found("cuGetProcAddress", 11030, 0) == found("cuGetProcAddress", 12000, 0), false);
    EXPECT(found("cuStreamBeginCapture", 10000, 0) == found("cuStreamBeginCapture", 10010, 0),
           false);
    show_state(&lane);
}

const struct legal_case process_cases[] = {
    {"before-there-is-a-context", before_there_is_a_context},
    {"destroyed-contexts", destroyed_contexts},
    {"primary-context-ends", primary_context_ends},
    {"memory-that-outlives-its-context", memory_that_outlives_its_context},
    {"two-contexts", two_contexts},
    {"fork-after-start", fork_after_start},
    {"fork-before-start", fork_before_start},
    {"exec-with-work-and-memory", exec_with_work_and_memory},
    {"exit-with-work-queued", exit_with_work_queued},
    {"ranks", ranks},
    {"ranks-without-nccl", ranks_without_nccl},
    {"looking-up", looking_up},
    {NULL, NULL},
};
