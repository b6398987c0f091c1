#include "inspect/ranks/records.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/hash.h"
#include "inspect/grow.h"
#include "os/clock.h"

#define MARKER "gputurn-record "
#define LONGEST_PIECE ((size_t)900)
#define LONGEST_RECORD (16 * GT_MIB)
#define MOST_PARTS 65536

struct gt_record_part {
    uint64_t id;
    char *text;
    size_t length;
};

void gt_record_print(FILE *out, const json_t *record)
{
    uint64_t id = 0;
    if (getrandom(&id, sizeof id, GRND_NONBLOCK) != sizeof id) {
        id = gt_hash_mix((uint64_t)gt_wall_time(), (uint64_t)getpid());
    }
    char *text = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);
    const size_t length = text ? strlen(text) : 0;
    fflush(out);
    for (size_t at = 0; at < length; at += LONGEST_PIECE) {
        fprintf(out, MARKER "%" PRIx64 " %c %.*s\n", id, at + LONGEST_PIECE < length ? '+' : '.',
                (int)LONGEST_PIECE, text + at);
        fflush(out); /* a line is then one write, which a pipe keeps whole */
    }
    free(text);
}

static bool extend(struct gt_record_part *part, const char *piece, size_t length)
{
    char *text = part->length + length < LONGEST_RECORD
                     ? realloc(part->text, part->length + length + 1)
                     : NULL;
    if (text) {
        memcpy(text + part->length, piece, length);
        part->text = text;
        part->length += length;
    }
    return text != NULL;
}

static bool take_whole(struct gt_record_reader *reader, const struct gt_record_part *part)
{
    json_t *record = part->text ? json_loadb(part->text, part->length, 0, NULL) : NULL;
    if (!json_is_object(record)) {
        json_decref(record);
        return false;
    }
    reader->records = reader->records ? reader->records : json_array();
    return json_array_append_new(reader->records, record) == 0;
}

static struct gt_record_part *find_part(struct gt_record_reader *reader, uint64_t id)
{
    for (size_t i = reader->part_count; i-- > 0;) {
        if (reader->parts[i].id == id) {
            return &reader->parts[i];
        }
    }
    struct gt_record_part *parts = reader->part_count < MOST_PARTS
                                       ? gt_grow(reader->parts, reader->part_count, sizeof *parts)
                                       : NULL;
    if (!parts) {
        return NULL;
    }
    reader->parts = parts;
    parts[reader->part_count] = (struct gt_record_part){.id = id};
    return &parts[reader->part_count++];
}

bool gt_record_feed(struct gt_record_reader *reader, const char *line)
{
    const char *marker = strstr(line, MARKER);
    char *rest = NULL;
    const uint64_t id = marker ? strtoull(marker + strlen(MARKER), &rest, 16) : 0;
    if (!marker || (strncmp(rest, " + ", 3) != 0 && strncmp(rest, " . ", 3) != 0)) {
        return false;
    }
    struct gt_record_part *part = find_part(reader, id);
    const bool ok = part && extend(part, rest + 3, strcspn(rest + 3, "\r\n"));
    if (part && rest[1] == '.') {
        reader->damaged += !(ok && take_whole(reader, part));
        free(part->text);
        *part = reader->parts[--reader->part_count];
    }
    return true;
}

static const char *without_label(const char *line)
{
    const char *at = line + strspn(line, " ");
    const size_t digits = strspn(at, "0123456789");
    return digits > 0 && strncmp(at + digits, ": ", 2) == 0 ? at + digits + 2 : line;
}

/* A document is one line, or runs from a line with "{" to one with "}". */
static void feed_document(struct gt_record_reader *reader, const char *line,
                          struct gt_record_part *document)
{
    const size_t length = strcspn(line, "\r\n");
    if (*line == '{') {
        reader->damaged += document->length > 0;
        document->length = 0;
    } else if (document->length == 0) {
        return;
    }
    if (!extend(document, line, length) || *line == '}' || (*line == '{' && length > 1)) {
        reader->damaged += !take_whole(reader, document);
        document->length = 0;
    }
}

bool gt_records_read(struct gt_record_reader *reader, const char *path, struct gt_error *error)
{
    FILE *in = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    struct gt_record_part document = {0};
    char *line = NULL;
    size_t size = 0;
    while (in && getline(&line, &size, in) > 0) {
        if (!gt_record_feed(reader, line)) {
            feed_document(reader, without_label(line), &document);
        }
    }
    reader->damaged += document.length > 0;
    const bool ok = (in && !ferror(in)) || gt_fail_errno(error, "cannot read %s", path);
    free(line);
    free(document.text);
    if (in && in != stdin) {
        fclose(in);
    }
    return ok;
}

void gt_records_finish(struct gt_record_reader *reader)
{
    reader->damaged += reader->part_count;
    while (reader->part_count > 0) {
        free(reader->parts[--reader->part_count].text);
    }
}

void gt_records_free(struct gt_record_reader *reader)
{
    gt_records_finish(reader);
    free(reader->parts);
    json_decref(reader->records);
    *reader = (struct gt_record_reader){0};
}
