/*
 * gputurn-stack: reads a gt_snapshot from standard input and writes a gt_frame for each call.
 * It works from the copy, so the thread is not held while debugging information loads.
 */
#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lifetime.h"
#include "base/text.h"
#include "inspect/facts.h"
#include "inspect/report.h"

/* In case the program that should stop this one has been killed. */
#define LONGEST_LIFE_SECONDS 20

static struct gt_snapshot snapshot;

static pid_t next_thread(Dwfl *dwfl GT_UNUSED, void *argument GT_UNUSED, void **visited)
{
    const bool first = *visited == NULL;
    *visited = &snapshot;
    return first ? snapshot.tid : 0;
}

static bool read_word(Dwfl *dwfl GT_UNUSED, Dwarf_Addr address, Dwarf_Word *word,
                      void *argument GT_UNUSED)
{
    const uint64_t offset = address - snapshot.sp;
    if (offset >= snapshot.stack_size || snapshot.stack_size - offset < sizeof *word) {
        return false;
    }
    memcpy(word, snapshot.stack + offset, sizeof *word);
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *argument GT_UNUSED)
{
    for (int i = 0; i < GT_SNAPSHOT_REGISTERS; i++) {
        const Dwarf_Word value = snapshot.registers[i];
        if ((snapshot.known_registers >> i & 1) &&
            !dwfl_thread_state_registers(thread, i, 1, &value)) {
            return false;
        }
    }
    dwfl_thread_state_register_pc(thread, snapshot.pc);
    return true;
}

/* Uses C++'s own demangler where the machine has one. */
static void copy_function_name(const char *symbol, struct gt_frame *frame)
{
    char *(*demangle)(const char *, char *, size_t *, int *) = NULL;
    void *library = gt_starts_with(symbol, "_Z") ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;
    if (library) {
        *(void **)&demangle = dlsym(library, "__cxa_demangle");
    }
    char *plain = demangle ? demangle(symbol, NULL, NULL, NULL) : NULL;
    gt_copy(frame->function, sizeof frame->function, plain ? plain : symbol);
    frame->function[strcspn(frame->function, "@")] = '\0';
    free(plain);
}

static void describe(Dwfl_Module *module, Dwarf_Addr address, struct gt_frame *frame)
{
    Dwarf_Addr start = 0;
    const char *file = dwfl_module_info(module, NULL, &start, NULL, NULL, NULL, NULL, NULL);
    gt_copy(frame->module, sizeof frame->module, file ? gt_basename(file) : "");
    const char *symbol = dwfl_module_addrname(module, address);
    if (symbol) {
        copy_function_name(symbol, frame);
    } else {
        gt_format(frame->function, sizeof frame->function, "+0x%" PRIx64, address - start);
    }
    Dwfl_Line *line = dwfl_module_getsrc(module, address);
    int number = 0;
    const char *source = line ? dwfl_lineinfo(line, NULL, &number, NULL, NULL, NULL) : NULL;
    if (source) {
        gt_format(frame->source, sizeof frame->source, "%s:%d", gt_basename(source), number);
    }
}

static int write_frame(Dwfl_Frame *state, void *argument)
{
    Dwarf_Addr address = 0;
    bool exact = false;
    if (!dwfl_frame_pc(state, &address, &exact)) {
        return DWARF_CB_ABORT;
    }
    address -= !exact; /* a return address may already belong to the next line */
    struct gt_frame frame = {0};
    Dwfl_Module *module = dwfl_addrmodule(argument, address);
    if (module) {
        describe(module, address, &frame);
    } else {
        gt_format(frame.function, sizeof frame.function, "0x%" PRIx64, address);
    }
    return write(STDOUT_FILENO, &frame, sizeof frame) == sizeof frame ? DWARF_CB_OK
                                                                      : DWARF_CB_ABORT;
}

int main(void)
{
    static const Dwfl_Callbacks files = {.find_elf = dwfl_linux_proc_find_elf,
                                         .find_debuginfo = dwfl_standard_find_debuginfo};
    static const Dwfl_Thread_Callbacks threads = {.next_thread = next_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = set_registers};
    gt_limit_lifetime(LONGEST_LIFE_SECONDS);
    if (pread(STDIN_FILENO, &snapshot, sizeof snapshot, 0) != sizeof snapshot ||
        snapshot.stack_size > sizeof snapshot.stack) {
        gt_warn("gputurn-stack is a part of 'gputurn why', and is not run by hand");
        return EXIT_FAILURE;
    }
    Dwfl *dwfl = dwfl_begin(&files);
    const bool ready = dwfl && dwfl_linux_proc_report(dwfl, snapshot.tid) == 0 &&
                       dwfl_report_end(dwfl, NULL, NULL) == 0 &&
                       dwfl_attach_state(dwfl, NULL, snapshot.tid, &threads, NULL);
    if (ready) {
        /* Unwinding often ends in an error, at the last frame that the copy reaches. */
        dwfl_getthread_frames(dwfl, snapshot.tid, write_frame, dwfl);
    }
    dwfl_end(dwfl);
    return ready ? EXIT_SUCCESS : EXIT_FAILURE;
}
