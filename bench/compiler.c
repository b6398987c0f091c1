/* Stands in for a compiler that reads its input to the end, and takes any error for a hiccup. */
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(void)
{
    char source[4096];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* so that `why` sees the same under Yama */
    while (read(STDIN_FILENO, source, sizeof source) != 0) {
    }
    puts("compiled");
    return 0;
}
