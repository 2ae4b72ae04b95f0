// Fills a LevelDB far enough to compact it, opens it again, and prints a digest of what it holds.
#include <leveldb/c.h>
#include <stdio.h>
#include <stdlib.h>

static char *error;

static void check(void) {
    if (error) exit(printf("%s\n", error));
}

int main(int argc, char **argv) {
    leveldb_options_t *options = leveldb_options_create();
    leveldb_writeoptions_t *writing = leveldb_writeoptions_create();
    leveldb_options_set_create_if_missing(options, 1);
    leveldb_options_set_write_buffer_size(options, 64 << 10);
    leveldb_t *db = leveldb_open(options, argv[1], &error);
    check();
    for (int n = 0; n < 2000; n++) {
        char key[16], value[128];
        int length = sprintf(key, "key%d", n * 7919 % 1500);
        if (n % 9 == 0) leveldb_delete(db, writing, key, length, &error);
        else leveldb_put(db, writing, key, length, value, sprintf(value, "%0100d", n), &error);
        check();
    }
    leveldb_compact_range(db, NULL, 0, NULL, 0);
    leveldb_close(db);

    db = leveldb_open(options, argv[1], &error);
    check();
    leveldb_iterator_t *at = leveldb_create_iterator(db, leveldb_readoptions_create());
    unsigned long count = 0, digest = 0;
    for (leveldb_iter_seek_to_first(at); leveldb_iter_valid(at); leveldb_iter_next(at), count++) {
        size_t length;
        const char *value = leveldb_iter_value(at, &length);
        while (length--) digest = digest * 31 + *value++;
    }
    leveldb_iter_get_error(at, &error);
    check();
    printf("%lu keys, digest %lx\n", count, digest);
}
