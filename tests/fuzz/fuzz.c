#include "fuzz.h"

#include <ftw.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "os/file.h"

static char scratch[64];

void fail_check(const char *condition, const char *file, int line)
{
    printf("%s:%d: not true: %s\n", file, line, condition);
    fflush(stdout);
    abort();
}

void input_add(struct input *input, const void *bytes, size_t size)
{
    CHECK(size <= sizeof input->bytes - input->size);
    memcpy(input->bytes + input->size, bytes, size);
    input->size += size;
}

bool example_from(const char *const texts[], size_t count, size_t index, struct input *input)
{
    if (index < count) {
        input_add(input, texts[index], strlen(texts[index]));
    }
    return index < count;
}

char *as_text(const uint8_t *data, size_t size)
{
    char *text = strndup(size > 0 ? (const char *)data : "", size);
    CHECK(text);
    return text;
}

static int remove_entry(const char *path, const struct stat *status GT_UNUSED, int kind GT_UNUSED,
                        struct FTW *walk)
{
    return walk->level > 0 ? remove(path) : 0;
}

void empty_scratch(void)
{
    CHECK(nftw(scratch_path(""), remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0);
}

static void remove_scratch(void)
{
    empty_scratch();
    rmdir(scratch);
}

const char *scratch_path(const char *name)
{
    static char path[PATH_MAX];
    if (!*scratch) {
        /* In memory if it can be, since the daemon waits for the disk whenever it starts. */
        gt_format(scratch, sizeof scratch, "%s/gputurn-fuzz-XXXXXX",
                  access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
        CHECK(mkdtemp(scratch) && atexit(remove_scratch) == 0);
    }
    gt_format(path, sizeof path, "%s/%.*s", scratch, (int)(gt_basename(name) - name), name);
    CHECK(gt_make_folders(path));
    gt_format(path, sizeof path, "%s/%s", scratch, name);
    return path;
}

const char *write_scratch(const char *name, const void *bytes, size_t size)
{
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "we");
    CHECK(file && (size == 0 || fwrite(bytes, 1, size, file) == size) && fclose(file) == 0);
    return path;
}
