/*
 * Drives a fuzz target without libFuzzer, so that any compiler can build it.
 *
 *   TARGET COUNT [SEED]     the examples, and then COUNT mutations of them
 *   TARGET --examples DIR   writes the examples, as a corpus for libFuzzer
 *   TARGET --replay FILE    one input, such as a crash that libFuzzer saved
 */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "fuzz.h"

#define MOST_EXAMPLES 32

static struct input examples[MOST_EXAMPLES];
static size_t example_count;
static unsigned short state[3];

static size_t below(size_t limit)
{
    return limit > 0 ? (size_t)nrand48(state) % limit : 0;
}

static void insert(struct input *input, size_t at, const void *bytes, size_t size)
{
    size = GT_MIN(size, sizeof input->bytes - input->size);
    memmove(input->bytes + at + size, input->bytes + at, input->size - at);
    memcpy(input->bytes + at, bytes, size);
    input->size += size;
}

static void mutate(struct input *input)
{
    static const uint64_t numbers[] = {
        0, 1, 31, 32, INT32_MAX, UINT32_MAX, INT64_MAX, (uint64_t)INT64_MIN, UINT64_MAX};
    static const char *const words[] = {"\n",     " ",    "\"",  ")",      "[",
                                        "\xff",   "-1",   "%s",  "1e999",  "99999999999999999999",
                                        "\x1b[H", "null", "0.0", "\\u0000"};
    const size_t at = below(input->size + 1);
    const size_t rest = input->size - at;
    const size_t length = below(GT_MIN(rest, 40) + 1);
    const struct input *other = &examples[below(example_count)];
    const size_t from = below(other->size);
    const char *word = words[below(GT_COUNT(words))];
    /* Most changes move nothing, since that would spoil all that follows in a binary input. */
    switch (below(10)) {
    case 0:
        insert(input, at, word, strlen(word));
        break;
    case 1:
        insert(input, at, other->bytes + from, below(other->size - from));
        break;
    case 2:
        memmove(input->bytes + at, input->bytes + at + length, rest - length);
        input->size -= length;
        break;
    case 3:
        memset(input->bytes + at, (int)below(256), below(GT_MIN(rest, 200) + 1));
        break;
    case 4:
    case 5:
        memcpy(input->bytes + at, word, GT_MIN(rest, strlen(word)));
        break;
    case 6:
    case 7:
        memcpy(input->bytes + at, &numbers[below(GT_COUNT(numbers))], GT_MIN(rest, 4U << below(2)));
        break;
    default:
        memset(input->bytes + at, (int)below(256), GT_MIN(rest, 1));
        break;
    }
}

static void run(const struct input *input)
{
    uint8_t *exact = malloc(GT_MAX(input->size, 1)); /* so that a sanitizer sees an overrun */
    CHECK(exact);
    LLVMFuzzerTestOneInput(memcpy(exact, input->bytes, input->size), input->size);
    free(exact);
}

static void write_examples(const char *folder)
{
    for (size_t i = 0; i < example_count; i++) {
        char path[PATH_MAX];
        gt_format(path, sizeof path, "%s/example-%zu", folder, i);
        GT_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
        CHECK(write(fd, examples[i].bytes, examples[i].size) == (ssize_t)examples[i].size);
    }
}

int main(int argc, char *argv[])
{
    static struct input input;
    CHECK(argc == 2 || argc == 3);
    while (make_example(example_count, &examples[example_count])) {
        CHECK(++example_count < MOST_EXAMPLES);
    }
    if (argc == 3 && strcmp(argv[1], "--examples") == 0) {
        write_examples(argv[2]);
        return EXIT_SUCCESS;
    }
    if (argc == 3 && strcmp(argv[1], "--replay") == 0) {
        GT_AUTO_CLOSE int fd = open(argv[2], O_RDONLY | O_CLOEXEC);
        const ssize_t size = read(fd, input.bytes, sizeof input.bytes);
        CHECK(size >= 0);
        input.size = (size_t)size;
        run(&input);
        return EXIT_SUCCESS;
    }
    const size_t count = strtoul(argv[1], NULL, 10);
    state[1] = (unsigned short)(argc == 3 ? strtoul(argv[2], NULL, 10) : 1);
    for (size_t i = 0; i < example_count + count; i++) {
        input = examples[i < example_count ? i : below(example_count)];
        for (size_t changes = i < example_count ? 0 : 1 + below(6); changes > 0; changes--) {
            mutate(&input);
        }
        run(&input);
    }
    printf("%zu inputs\n", example_count + count);
    return EXIT_SUCCESS;
}
