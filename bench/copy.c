/* copy FROM TO: the least that any cache must do for a hit. */
#include <fcntl.h>
#include <unistd.h>

int main(int count, char **arguments) {
    static char buffer[1 << 16];
    if (count != 3) return 2;
    int from = open(arguments[1], O_RDONLY);
    int to = open(arguments[2], O_WRONLY | O_CREAT | O_TRUNC, 0666);
    ssize_t size;
    while ((size = read(from, buffer, sizeof buffer)) > 0) {
        if (write(to, buffer, (size_t)size) != size) return 1;
    }
    return size < 0;
}
