#include "os/meeting.h"

#include <link.h>
#include <stddef.h>
#include <string.h>

#define OWNER "gputurn"

__attribute__((used)) _Atomic uint32_t gt_meeting_point;

struct note {
    ElfW(Nhdr) header;
    char owner[sizeof OWNER];
    int32_t distance; /* from here to the meeting point, so that it needs no relocation */
};

__asm__(".pushsection .note.gputurn, \"a\", %note\n"
        ".balign 4\n"
        ".long 8, 4, 1\n"
        ".asciz \"" OWNER "\"\n"
        ".long gt_meeting_point - .\n"
        ".popsection");

static _Atomic uint32_t *point_in(const char *notes, size_t size)
{
    struct note note;
    for (size_t at = 0; at + sizeof note <= size;) {
        memcpy(&note, notes + at, sizeof note);
        if (note.header.n_namesz == sizeof OWNER && note.header.n_type == 1 &&
            memcmp(note.owner, OWNER, sizeof OWNER) == 0) {
            return (void *)(notes + at + offsetof(struct note, distance) + note.distance);
        }
        at += sizeof note.header + ((size_t)note.header.n_namesz + 3) / 4 * 4 +
              ((size_t)note.header.n_descsz + 3) / 4 * 4;
    }
    return NULL;
}

static void pass_on(_Atomic uint32_t *from, _Atomic uint32_t *to)
{
    uint32_t none = 0;
    atomic_compare_exchange_strong(to, &none, atomic_load(from));
}

static int meet(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers */
        const char *notes = (const char *)(object->dlpi_addr + segment->p_vaddr);
        _Atomic uint32_t *theirs = segment->p_type == PT_NOTE && segment->p_align <= 4
                                       ? point_in(notes, segment->p_memsz)
                                       : NULL;
        if (theirs) {
            pass_on(theirs, &gt_meeting_point);
            pass_on(&gt_meeting_point, theirs);
        }
    }
    return 0;
}

void gt_meeting_join(void)
{
    dl_iterate_phdr(meet, NULL);
}

void gt_meeting_announce(pthread_key_t key)
{
    _Atomic uint32_t point = key + 1;
    pass_on(&point, &gt_meeting_point);
    gt_meeting_join();
}
