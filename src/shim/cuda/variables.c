#include "shim/cuda/variables.h"

#include <link.h>
#include <stdint.h>
#include <string.h>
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
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    uintptr_t sealed_from; /* what the loader has made read-only */
    uintptr_t sealed_to;
};

static void *at(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): the loader gives numbers */
}

/* Returns whether it holds `code`. */
static bool read_object(const struct dl_phdr_info *info, const void *code, struct object *read)
{
    struct object object = {.base = info->dlpi_addr};
    bool found = false;
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        const uintptr_t start = object.base + part->p_vaddr;
        if (part->p_type == PT_LOAD) {
            found = found || (uintptr_t)code - start < part->p_memsz;
        } else if (part->p_type == PT_DYNAMIC) {
            object.dynamic = at(start);
        } else if (part->p_type == PT_GNU_RELRO) {
            object.sealed_from = start & -(uintptr_t)getpagesize();
            object.sealed_to = (start + part->p_memsz) & -(uintptr_t)getpagesize();
        }
    }
    *read = object;
    return object.dynamic && (found || !code);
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

struct search {
    const void *code;
    gt_cu_name_test is_wrapped;
    const char *name;
    void *found;
};

/* The linker's bounds of our own code. dladdr would take the loader's locks in the wrong order. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

static bool is_our_code(uintptr_t address)
{
    return address >= (uintptr_t)__ehdr_start && address < (uintptr_t)__etext;
}

/* The loader's lock keeps two threads from opening and sealing one page at once. */
static int restore(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    const struct search *search = context;
    struct object object;
    if (!read_object(info, search->code, &object)) {
        return 0;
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
            is_our_code(*(uintptr_t *)at(slot)) && search->is_wrapped(names + symbol->st_name)) {
            store(&object, slot,
                  at(object.base + symbol->st_value + (uintptr_t)relocation->r_addend));
        }
    }
    return search->code != NULL;
}

void gt_cu_restore_variables(const void *code, gt_cu_name_test is_wrapped)
{
    dl_iterate_phdr(restore, &(struct search){.code = code, .is_wrapped = is_wrapped});
}

/* Linkers put the names straight after the symbols. */
static int find_exported(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    struct object object;
    if (!read_object(info, search->code, &object)) {
        return 0;
    }
    const char *names = table(&object, DT_STRTAB);
    for (const Elf64_Sym *symbol = table(&object, DT_SYMTAB);
         !search->found && (const char *)symbol < names; symbol++) {
        if (symbol->st_shndx != SHN_UNDEF && strcmp(names + symbol->st_name, search->name) == 0) {
            search->found = at(object.base + symbol->st_value);
        }
    }
    return 1;
}

void *gt_cu_find_exported(const void *code, const char *name)
{
    struct search search = {.code = code, .name = name};
    dl_iterate_phdr(find_exported, &search);
    return search.found;
}
