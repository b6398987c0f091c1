/* Quick hashes for tables and fingerprints. Not for anything that must resist an adversary. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint64_t gt_hash_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U + 1;
    return hash ^ hash >> 29;
}

static inline uint64_t gt_hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    const unsigned char *at = bytes;
    uint64_t word = 0;
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = gt_hash_mix(hash, word);
    }
    word = 0;
    for (size_t i = 0; i < size; i++) {
        word = word << 8 | at[i];
    }
    return gt_hash_mix(hash, word);
}

static inline uint64_t gt_hash_text(uint64_t hash, const char *text)
{
    return gt_hash_bytes(hash, text, strlen(text));
}
