// Maps each file in three ways, and prints its first byte or why that failed.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static void map(const char *before, int file, int access, int sharing) {
    char *page = mmap(NULL, 1, access, sharing, file, 0);
    if (page == MAP_FAILED) printf("%s %s", before, strerror(errno));
    else printf("%s %c", before, *page);
}

int main(int argc, char **argv) {
    while (*++argv) {
        int file = open(*argv, O_RDWR);
        printf("%s", *argv);
        map(": read", file, PROT_READ, MAP_SHARED);
        map(", private", file, PROT_READ | PROT_WRITE, MAP_PRIVATE);
        map(", shared", file, PROT_READ | PROT_WRITE, MAP_SHARED);
        puts("");
    }
}
