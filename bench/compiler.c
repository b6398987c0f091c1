/* Stands in for a compiler that polls its standard input, without sleeping, until that ends. */
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(void)
{
    char source[4096];
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* so that `why` sees the same under Yama */
    while (poll(&input, 1, 0) == 0 || read(STDIN_FILENO, source, sizeof source) != 0) {
    }
    puts("compiled");
    return 0;
}
