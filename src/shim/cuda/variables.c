#include "shim/cuda/variables.h"

#include <link.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
#define ADDRESS_IN_TABLE R_X86_64_GLOB_DAT
#define ADDRESS_IN_DATA R_X86_64_64
#else
#define ADDRESS_IN_TABLE R_AARCH64_GLOB_DAT
#define ADDRESS_IN_DATA R_AARCH64_ABS64
#endif

struct object {
    uintptr_t code;
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    uintptr_t sealed_from; /* what the loader has made read-only */
    uintptr_t sealed_to;
};

static void *at(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): the loader gives numbers */
}

static int find_object(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct object *wanted = context;
    struct object object = {.code = wanted->code, .base = info->dlpi_addr};
    bool found = false;
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        const uintptr_t start = object.base + part->p_vaddr;
        if (part->p_type == PT_LOAD) {
            found = found || object.code - start < part->p_memsz;
        } else if (part->p_type == PT_DYNAMIC) {
            object.dynamic = at(start);
        } else if (part->p_type == PT_GNU_RELRO) {
            object.sealed_from = start & -(uintptr_t)getpagesize();
            object.sealed_to = (start + part->p_memsz) & -(uintptr_t)getpagesize();
        }
    }
    if (found) {
        *wanted = object;
    }
    return found;
}

static uintptr_t number(const struct object *object, Elf64_Sxword tag)
{
    const Elf64_Dyn *entry = object->dynamic;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) {
        entry++;
    }
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* The loader has usually added the base already. */
static const void *table(const struct object *object, Elf64_Sxword tag)
{
    const uintptr_t address = number(object, tag);
    return at(address < object->base ? object->base + address : address);
}

static void store(const struct object *object, uintptr_t slot, void *value)
{
    const size_t page = (size_t)getpagesize();
    const bool sealed = slot >= object->sealed_from && slot < object->sealed_to;
    if (!sealed || mprotect(at(slot & -page), page, PROT_READ | PROT_WRITE) == 0) {
        *(void **)at(slot) = value;
    }
    if (sealed) {
        mprotect(at(slot & -page), page, PROT_READ);
    }
}

void gt_cu_restore_variables(const void *code, bool (*is_taken)(const char *name, const void *now))
{
    struct object object = {.code = (uintptr_t)code};
    if (!dl_iterate_phdr(find_object, &object) || !object.dynamic) {
        return;
    }
    const Elf64_Rela *relocations = table(&object, DT_RELA);
    const Elf64_Sym *symbols = table(&object, DT_SYMTAB);
    const char *names = table(&object, DT_STRTAB);
    const size_t count = number(&object, DT_RELASZ) / sizeof *relocations;
    for (size_t i = number(&object, DT_RELACOUNT); i < count; i++) {
        const Elf64_Rela *relocation = &relocations[i];
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocation->r_info)];
        const uint64_t type = ELF64_R_TYPE(relocation->r_info);
        const uintptr_t slot = object.base + relocation->r_offset;
        if ((type == ADDRESS_IN_TABLE || type == ADDRESS_IN_DATA) &&
            ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT && symbol->st_shndx != SHN_UNDEF &&
            is_taken(names + symbol->st_name, *(void **)at(slot))) {
            store(&object, slot,
                  at(object.base + symbol->st_value + (uintptr_t)relocation->r_addend));
        }
    }
}
