#include "shim/opencl/slice/twin.h"

#include <stdlib.h>

#include "client/client.h"

static cl_program with_prelude(cl_context context, const char *prelude, const char *text)
{
    const char *parts[] = {prelude, text};
    return gt_cl_driver(context)->clCreateProgramWithSource(context, 2, parts, NULL, NULL);
}

/* Returns the program, or releases it if `status` is an error. */
static cl_program keep_if(cl_int status, cl_program program)
{
    if (status != CL_SUCCESS && program) {
        gt_cl_driver(program)->clReleaseProgram(program);
        return NULL;
    }
    return program;
}

static cl_program make_unit(const struct gt_cl_source *source, size_t index, const char *prelude,
                            cl_context context, cl_device_id device)
{
    const cl_icd_dispatch *cl = gt_cl_driver(context);
    /* Some drivers print their warnings, which the program has had once. */
    struct gt_cl_text options = {0};
    gt_cl_text_put(&options, "-w ");
    gt_cl_text_put(&options, source->units[index].options);
    cl_program program =
        options.failed ? NULL : with_prelude(context, prelude, source->units[index].text);
    cl_int status = CL_OUT_OF_HOST_MEMORY;
    if (program && source->link_options) {
        status =
            cl->clCompileProgram(program, 1, &device, options.bytes, 0, NULL, NULL, NULL, NULL);
    } else if (program) {
        status = cl->clBuildProgram(program, 1, &device, options.bytes, NULL, NULL);
    }
    free(options.bytes);
    return keep_if(status, program);
}

static cl_program link_units(const struct gt_cl_source *source, const char *prelude,
                             cl_context context, cl_device_id device)
{
    const cl_icd_dispatch *cl = gt_cl_driver(context);
    cl_program parts[GT_CL_MOST_UNITS];
    cl_uint count = 0;
    while (count < source->unit_count &&
           (parts[count] = make_unit(source, count, prelude, context, device))) {
        count++;
    }
    cl_int status = CL_SUCCESS;
    cl_program program = count < source->unit_count
                             ? NULL
                             : cl->clLinkProgram(context, 1, &device, source->link_options, count,
                                                 parts, NULL, NULL, &status);
    while (count > 0) {
        cl->clReleaseProgram(parts[--count]);
    }
    return keep_if(status, program);
}

static cl_program build_twin(const struct gt_cl_source *source, cl_context context,
                             const struct gt_cl_twin *twin)
{
    struct gt_cl_text prelude = {0};
    gt_cl_encoding_write_prelude(&twin->encoding, &prelude);
    cl_program program = NULL;
    if (!prelude.failed) {
        program = source->link_options ? link_units(source, prelude.bytes, context, twin->device)
                                       : make_unit(source, 0, prelude.bytes, context, twin->device);
    }
    free(prelude.bytes);
    return program;
}

const struct gt_cl_twin *gt_cl_twin_for(struct gt_cl_source *source, cl_context context,
                                        cl_device_id device, const struct gt_cl_range *range,
                                        enum gt_cl_twin_need need)
{
    struct gt_cl_twin *twin = NULL;
    gt_client_lock();
    for (size_t i = 0; !twin && i < source->twin_count; i++) {
        struct gt_cl_twin *built = source->twins[i];
        twin =
            built->device == device && gt_cl_encoding_suits(&built->encoding, range) ? built : NULL;
    }
    const bool has_room = source->twin_count < GT_CL_MOST_TWINS;
    gt_client_unlock();
    if (twin || !has_room || need == GT_CL_TWIN_IF_BUILT) {
        return twin;
    }
    twin = malloc(sizeof *twin);
    if (!twin || !gt_cl_encoding_for(range, &twin->encoding)) {
        free(twin);
        return NULL;
    }
    twin->device = device;
    twin->program = build_twin(source, context, twin);
    gt_client_lock();
    const bool added = source->twin_count < GT_CL_MOST_TWINS;
    if (added) {
        source->twins[source->twin_count++] = twin;
    }
    gt_client_unlock();
    if (!added) {
        keep_if(CL_OUT_OF_HOST_MEMORY, twin->program);
        free(twin);
        return NULL;
    }
    return twin;
}

static size_t largest_group(cl_kernel kernel, cl_device_id device)
{
    size_t size = 0;
    gt_cl_driver(kernel)->clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE,
                                                   sizeof size, &size, NULL);
    return size;
}

static bool run_probe(cl_context context, cl_command_queue queue, cl_kernel probe,
                      struct gt_cl_range *range)
{
    const cl_icd_dispatch *cl = gt_cl_driver(context);
    cl_uint sizes[GT_CL_DIMENSIONS] = {0};
    cl_mem answer = cl->clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof sizes, NULL, NULL);
    if (!answer) {
        return false;
    }
    const bool answered =
        cl->clSetKernelArg(probe, 0, sizeof answer, &answer) == CL_SUCCESS &&
        cl->clEnqueueNDRangeKernel(queue, probe, range->dimensions, NULL, range->global, NULL, 0,
                                   NULL, NULL) == CL_SUCCESS &&
        cl->clEnqueueReadBuffer(queue, answer, CL_TRUE, 0, sizeof sizes, sizes, 0, NULL, NULL) ==
            CL_SUCCESS &&
        sizes[0] > 0 && sizes[1] > 0 && sizes[2] > 0;
    cl->clReleaseMemObject(answer);
    for (unsigned i = 0; answered && i < GT_CL_DIMENSIONS; i++) {
        range->local[i] = sizes[i];
    }
    return answered;
}

bool gt_cl_probe_local_size(cl_context context, cl_device_id device, cl_command_queue queue,
                            cl_kernel kernel, struct gt_cl_range *range)
{
    static const char text[] = "kernel void gputurn_probe(global uint *sizes) {\n"
                               "    if ((get_group_id(0) | get_group_id(1) | get_group_id(2)) ||\n"
                               "        (get_local_id(0) | get_local_id(1) | get_local_id(2)))\n"
                               "        return;\n"
                               "    sizes[0] = get_local_size(0);\n"
                               "    sizes[1] = get_local_size(1);\n"
                               "    sizes[2] = get_local_size(2);\n"
                               "}\n";
    const cl_icd_dispatch *cl = gt_cl_driver(context);
    cl_program program = with_prelude(context, "\n", text);
    if (!program || !keep_if(cl->clBuildProgram(program, 1, &device, NULL, NULL, NULL), program)) {
        return false;
    }
    cl_kernel probe = cl->clCreateKernel(program, "gputurn_probe", NULL);
    cl->clReleaseProgram(program);
    if (!probe) {
        return false;
    }
    const bool known = largest_group(probe, device) == largest_group(kernel, device) &&
                       run_probe(context, queue, probe, range);
    cl->clReleaseKernel(probe);
    return known;
}
