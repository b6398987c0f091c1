#include "os/meeting.h"

#include <link.h>
#include <stddef.h>
#include <string.h>

#define OWNER "gputurn"

__attribute__((used)) _Atomic uint32_t gt_meeting_point;

/*
 * Two distances from the note as it was linked, which need no relocation. Only their difference is
 * used, because tools such as patchelf move notes.
 */
struct note {
    ElfW(Nhdr) header;
    char owner[sizeof OWNER];
    int32_t to_point;
    int32_t to_elf_header; /* from four bytes further on */
};

__asm__(".pushsection .note.gputurn, \"a\", %note\n"
        ".balign 4\n"
        ".long 8, 8, 1\n"
        ".asciz \"" OWNER "\"\n"
        ".long gt_meeting_point - .\n"
        ".hidden __ehdr_start\n"
        ".long __ehdr_start - .\n"
        ".popsection");

/* NULL unless that much is loaded there, with that access. */
static char *loaded_at(const struct dl_phdr_info *object, uintptr_t place, size_t size,
                       uint32_t access)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & access) &&
            place >= segment->p_vaddr && place + size <= segment->p_vaddr + segment->p_memsz) {
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers */
            return (char *)(object->dlpi_addr + place);
        }
    }
    return NULL;
}

static _Atomic uint32_t *point_in(const struct dl_phdr_info *object, const ElfW(Phdr) * segment)
{
    const char *notes = loaded_at(object, segment->p_vaddr, segment->p_memsz, PF_R);
    struct note note;
    for (size_t at = 0; notes && at + sizeof note <= segment->p_memsz;) {
        memcpy(&note, notes + at, sizeof note);
        if (note.header.n_namesz == sizeof OWNER && note.header.n_type == 1 &&
            memcmp(note.owner, OWNER, sizeof OWNER) == 0) {
            /* A shared object's header is its address 0. */
            const intptr_t place = (intptr_t)note.to_point - note.to_elf_header - 4;
            return (void *)loaded_at(object, (uintptr_t)place, sizeof gt_meeting_point, PF_W);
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
        _Atomic uint32_t *theirs = segment->p_type == PT_NOTE ? point_in(object, segment) : NULL;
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
