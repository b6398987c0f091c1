/*
 * Each process has an account, and a lock on the byte of that number to show that it lives. The
 * lock belongs to an open file that only a mapping keeps open. So it lasts exactly as long as the
 * address space, as device memory does: until exit or exec, whichever descriptors get closed.
 */
#include "finite_tally.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "insist.h"

struct tally {
    struct usage devices[TALLY_DEVICES];
    struct account {
        bool open;
        pid_t pid;
        uint64_t held[TALLY_DEVICES];
    } accounts[TALLY_ACCOUNTS];
};

static int own_account;
static pid_t owner;

static int open_file(const char *path)
{
    const int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    insist(fd >= 0, "open the tally");
    return fd;
}

static struct flock life_sign(int account)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = account, .l_len = 1};
}

static bool lives(int fd, int account)
{
    struct flock sign = life_sign(account);
    insist(fcntl(fd, F_OFD_GETLK, &sign) == 0, "test a lock");
    return sign.l_type != F_UNLCK;
}

/* Locks and reads the file, and takes back what the dead held. */
static int check_out(const char *path, struct tally *tally)
{
    const int fd = open_file(path);
    insist(TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) == 0, "lock the tally");
    *tally = (struct tally){0};
    insist(pread(fd, tally, sizeof *tally, 0) >= 0, "read the tally");
    for (int i = 0; i < TALLY_ACCOUNTS; i++) {
        if (tally->accounts[i].open && !lives(fd, i)) {
            tally->accounts[i] = (struct account){0};
        }
    }
    for (int device = 0; device < TALLY_DEVICES; device++) {
        tally->devices[device].used = 0;
        for (int i = 0; i < TALLY_ACCOUNTS; i++) {
            tally->devices[device].used += tally->accounts[i].held[device];
        }
    }
    return fd;
}

static void check_in(int fd, const struct tally *tally)
{
    insist(pwrite(fd, tally, sizeof *tally, 0) == sizeof *tally, "write the tally");
    /* Closing would not be enough if another thread had just forked. */
    flock(fd, LOCK_UN);
    close(fd);
}

static void open_account(const char *path, struct tally *tally)
{
    const int fd = open_file(path);
    for (own_account = 0;; own_account++) {
        insist(own_account < TALLY_ACCOUNTS, "find a free account");
        struct flock sign = life_sign(own_account);
        if (!tally->accounts[own_account].open && fcntl(fd, F_OFD_SETLK, &sign) == 0) {
            break;
        }
    }
    void *anchor = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
    insist(anchor != MAP_FAILED && madvise(anchor, 1, MADV_DONTFORK) == 0, "map the tally");
    close(fd);
    tally->accounts[own_account].open = true;
    owner = tally->accounts[own_account].pid = getpid();
}

bool tally_charge(const char *path, device_set devices, uint64_t bytes, uint64_t total)
{
    struct tally tally;
    const int fd = check_out(path, &tally);
    if (owner != getpid()) {
        open_account(path, &tally);
    }
    bool fits = true;
    for (int i = 0; i < TALLY_DEVICES; i++) {
        if (devices >> i & 1 && tally.devices[i].used + bytes > total) {
            tally.devices[i].refusals++;
            fits = false;
        }
    }
    for (int i = 0; fits && i < TALLY_DEVICES; i++) {
        struct usage *usage = &tally.devices[i];
        if (devices >> i & 1) {
            tally.accounts[own_account].held[i] += bytes;
            usage->used += bytes;
            usage->peak = usage->used > usage->peak ? usage->used : usage->peak;
        }
    }
    check_in(fd, &tally);
    return fits;
}

void tally_refund(const char *path, device_set devices, uint64_t bytes)
{
    if (owner != getpid()) {
        return;
    }
    struct tally tally;
    const int fd = check_out(path, &tally);
    for (int i = 0; i < TALLY_DEVICES; i++) {
        if (devices >> i & 1) {
            tally.accounts[own_account].held[i] -= bytes;
        }
    }
    check_in(fd, &tally);
}

void tally_read(const char *path, struct usage usage[TALLY_DEVICES])
{
    struct tally tally;
    check_in(check_out(path, &tally), &tally);
    memcpy(usage, tally.devices, sizeof tally.devices);
}

unsigned tally_holders(const char *path, int device, struct holder holders[TALLY_ACCOUNTS])
{
    struct tally tally;
    check_in(check_out(path, &tally), &tally);
    unsigned count = 0;
    for (int i = 0; i < TALLY_ACCOUNTS; i++) {
        if (tally.accounts[i].held[device] > 0) {
            holders[count++] =
                (struct holder){tally.accounts[i].pid, tally.accounts[i].held[device]};
        }
    }
    return count;
}
