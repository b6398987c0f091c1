/* The corners of the API: wrong arguments, functions fetched by name, unusual kernels. */
#include "legal.h"

#include <CL/cl_ext.h>

#define FETCH(platform, name) ((name##_fn)must_fetch(platform, #name))

static const size_t items = STATE_WORDS;
static const size_t group = 1;

static cl_int launch(const struct lane *lane, cl_uint wait_count, const cl_event *waits)
{
    return clEnqueueNDRangeKernel(lane->queue, lane->stirrer.kernel, 1, NULL, &items, &group,
                                  wait_count, waits, NULL);
}

static cl_int fill(const struct lane *lane, cl_uint wait_count, const cl_event *waits)
{
    return clEnqueueFillBuffer(lane->queue, lane->stirrer.state, &wait_count, sizeof wait_count, 0,
                               sizeof wait_count, wait_count, waits, NULL);
}

/* An interposer that adds its own event to a wait list could make a wrong list right. */
static void invalid_wait_lists(void)
{
    struct lane lane = first_lane(0);
    cl_event none = NULL;
    cl_event ready = new_user_event(lane.rig.context);
    MUST(clSetUserEventStatus(ready, CL_COMPLETE));
    for (int round = 0; round < 8; round++) {
        stir_many(&lane.stirrer, lane.queue, 1 + round, 1);
        SHOW(fill(&lane, 1, NULL));
        SHOW(fill(&lane, 0, &ready));
        SHOW(fill(&lane, 1, &none));
        SHOW(launch(&lane, 1, &ready));
        SHOW(clEnqueueMarkerWithWaitList(lane.queue, 2, NULL, NULL));
        SHOW(clEnqueueBarrierWithWaitList(lane.queue, 0, &ready, NULL));
    }
    SHOW(clWaitForEvents(0, NULL));
    SHOW(clSetUserEventStatus(ready, CL_COMPLETE));
    show_state(&lane);
}

static void invalid_launches(void)
{
    struct lane lane = first_lane(0);
    cl_command_queue queue = lane.queue;
    cl_kernel kernel = lane.stirrer.kernel;
    cl_kernel no_arguments = new_kernel(lane.rig.program, "stir");
    cl_kernel foreign = first_lane(0).stirrer.kernel;
    const size_t sizes[4] = {1, 1, 1, 1};
    for (int round = 0; round < 2; round++) {
        pile_up(&lane);
        SHOW(clEnqueueNDRangeKernel(NULL, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
        SHOW(clEnqueueNDRangeKernel(queue, kernel, 0, NULL, &items, NULL, 0, NULL, NULL));
        SHOW(clEnqueueNDRangeKernel(queue, kernel, 4, NULL, sizes, NULL, 0, NULL, NULL));
        SHOW(clEnqueueNDRangeKernel(queue, kernel, ~0U, NULL, sizes, NULL, 0, NULL, NULL));
        SHOW(clEnqueueNDRangeKernel(queue, no_arguments, 1, NULL, &items, NULL, 0, NULL, NULL));
        SHOW(clEnqueueNDRangeKernel(queue, foreign, 1, NULL, &items, NULL, 0, NULL, NULL));
        SHOW(clSetKernelArg(kernel, 9, sizeof round, &round));
        SHOW(clSetKernelArg(kernel, 0, 1, &round));
    }
    show_state(&lane);
}

static void invalid_transfers(void)
{
    struct lane lane = first_lane(0);
    cl_command_queue queue = lane.queue;
    cl_mem state = lane.stirrer.state;
    cl_uint word = 0;
    const size_t corner[3] = {0};
    cl_int status = CL_SUCCESS;
    for (int round = 0; round < 2; round++) {
        pile_up(&lane);
        SHOW(clEnqueueReadBuffer(queue, state, CL_TRUE, STATE_BYTES, 4, &word, 0, NULL, NULL));
        SHOW(clEnqueueReadBuffer(queue, NULL, CL_TRUE, 0, 4, &word, 0, NULL, NULL));
        SHOW(clEnqueueWriteBuffer(queue, state, CL_FALSE, 0, 4, NULL, 0, NULL, NULL));
        SHOW(clEnqueueCopyBuffer(queue, state, state, 0, 4, 64, 0, NULL, NULL));
        SHOW(clEnqueueCopyBuffer(queue, state, state, 0, 4, SIZE_MAX / 2, 0, NULL, NULL));
        SHOW(clEnqueueFillBuffer(queue, state, &word, 3, 0, 12, 0, NULL, NULL));
        SHOW(clEnqueueCopyBufferRect(queue, state, state, corner, corner, NULL, 0, 0, 0, 0, 0, NULL,
                                     NULL));
        SHOW(clEnqueueUnmapMemObject(queue, state, &word, 0, NULL, NULL));
        SHOW(!clEnqueueMapBuffer(queue, state, CL_TRUE, CL_MAP_READ, 4, STATE_BYTES, 0, NULL, NULL,
                                 &status));
        SHOW(status);
        SHOW(!clEnqueueMapBuffer(queue, state, CL_TRUE, CL_MAP_READ, 0, 0, 0, NULL, NULL, NULL));
    }
    show_state(&lane);
}

static void invalid_objects(void)
{
    struct lane lane = first_lane(0);
    const struct rig rig = lane.rig;
    cl_int status = CL_SUCCESS;
    pile_up(&lane);
    SHOW(!clCreateCommandQueueWithProperties(rig.context, NULL, NULL, &status));
    SHOW(status);
    SHOW(!clCreateCommandQueueWithProperties(rig.context, rig.device,
                                             (cl_queue_properties[]){12345, 1, 0}, &status));
    SHOW(status);
    SHOW(!clCreateCommandQueue(rig.context, rig.device, 1 << 20, NULL));
    SHOW(!clCreateBuffer(rig.context, 0, 0, NULL, &status));
    SHOW(status);
    SHOW(!clCreateBuffer(rig.context, 0, SIZE_MAX / 2, NULL, &status));
    SHOW(status);
    SHOW(!clCreateBuffer(rig.context, CL_MEM_USE_HOST_PTR, 64, NULL, &status));
    SHOW(status);
    SHOW(!clCreateKernel(rig.program, "missing", &status));
    SHOW(status);
    SHOW(!clSVMAlloc(rig.context, 0, 0, 0));
    SHOW(clReleaseCommandQueue(NULL));
    SHOW(clReleaseMemObject(NULL));
    SHOW(clReleaseKernel(NULL));
    SHOW(clFinish(NULL));
    show_state(&lane);
}

static void *must_fetch(cl_platform_id platform, const char *name)
{
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    if (!function) {
        die("the platform has no %s", name);
    }
    return function;
}

static void command_buffers(void)
{
    struct lane lane = first_lane(0);
    cl_platform_id platform = platform_of(lane.rig.device);
    SHOW(!clGetExtensionFunctionAddressForPlatform(platform, "clNoSuchFunctionKHR"));
    cl_int status = CL_SUCCESS;
    cl_command_buffer_khr recording =
        FETCH(platform, clCreateCommandBufferKHR)(1, &lane.queue, NULL, &status);
    MUST(status);
    cl_sync_point_khr previous = 0;
    for (cl_uint i = 0; i < 10; i++) {
        cl_sync_point_khr next = 0;
        prepare_stir(&lane.stirrer, 0.5);
        MUST(FETCH(platform, clCommandNDRangeKernelKHR)(recording, NULL, NULL, lane.stirrer.kernel,
                                                        1, NULL, &items, &group, i ? 1 : 0,
                                                        i ? &previous : NULL, &next, NULL));
        previous = next;
    }
    const clEnqueueCommandBufferKHR_fn replay = FETCH(platform, clEnqueueCommandBufferKHR);
    SHOW(replay(0, NULL, recording, 0, NULL, NULL));
    SHOW(FETCH(platform, clFinalizeCommandBufferKHR)(recording));
    for (cl_uint round = 0; round < 4; round++) {
        pile_up(&lane);
        SHOW(replay(round % 2, round % 2 ? &lane.queue : NULL, recording, 0, NULL, NULL));
        show_state(&lane);
        MUST(clFinish(lane.queue));
    }
    SHOW(FETCH(platform, clReleaseCommandBufferKHR)(recording));
}

static void CL_CALLBACK sum_on_host(void *block)
{
    cl_uint *words = *(cl_uint **)block;
    for (int i = 1; i < STATE_WORDS; i++) {
        words[i] += words[i - 1];
    }
}

static void native_kernel(void)
{
    struct lane lane = first_lane(0);
    cl_mem block = lane.stirrer.state;
    const void *place = &block;
    for (int round = 0; round < 2; round++) {
        pile_up(&lane);
        SHOW(clEnqueueNativeKernel(lane.queue, sum_on_host, &block, sizeof block, 1,
                                   &lane.stirrer.state, &place, 0, NULL, NULL));
    }
    show_state(&lane);
}

static void kernels_made_other_ways(void)
{
    struct lane lane = first_lane(0);
    cl_int status = CL_SUCCESS;
    pile_up(&lane);
    lane.stirrer.kernel = clCloneKernel(lane.stirrer.kernel, &status);
    MUST(status);
    SHOW(launch(&lane, 0, NULL));
    pile_up(&lane);

    cl_program program = build_program(
        lane.rig.context,
        "kernel void a_name_that_is_a_good_deal_longer_than_any_buffer_that_was_meant_to_hold_the_"
        "name_of_a_kernel_would_be(global uint *state, uint salt, uint rounds) {\n"
        "    state[get_global_id(0)] ^= salt * get_group_id(0) + rounds * get_num_groups(0);\n"
        "}\n");
    MUST(clCreateKernelsInProgram(program, 1, &lane.stirrer.kernel, NULL));
    pile_up(&lane);
    show_state(&lane);
}

static void ranges(void)
{
    struct lane lane = first_lane(0);
    cl_kernel kernel = new_kernel(
        build_program(lane.rig.context,
                      "kernel void place(global uint *state) {\n"
                      "    uint x = get_work_dim();\n"
                      "    for (uint d = 0; d < 3; d++)\n"
                      "        x = x * 31 + get_global_id(d) + 3 * get_global_offset(d) +\n"
                      "            5 * get_group_id(d) + 7 * get_num_groups(d) +\n"
                      "            11 * get_local_id(d) + 13 * get_global_size(d);\n"
                      "    atomic_add(&state[x % 64], x);\n"
                      "}\n"),
        "place");
    MUST(clSetKernelArg(kernel, 0, sizeof(cl_mem), &lane.stirrer.state));
    const size_t offset[3] = {5, 0, 9};
    const size_t global[3] = {48, 10, 6};
    const size_t local[3] = {4, 1, 1};
    for (cl_uint dimensions = 1; dimensions <= 3; dimensions++) {
        pile_up(&lane);
        SHOW(clEnqueueNDRangeKernel(lane.queue, kernel, dimensions, offset, global, local, 0, NULL,
                                    NULL));
    }
    show_state(&lane);
}

const struct legal_case api_cases[] = {
    {"invalid-wait-lists", invalid_wait_lists},
    {"invalid-launches", invalid_launches},
    {"invalid-transfers", invalid_transfers},
    {"invalid-objects", invalid_objects},
    {"command-buffers", command_buffers},
    {"native-kernel", native_kernel},
    {"kernels-made-other-ways", kernels_made_other_ways},
    {"ranges", ranges},
    {0},
};
