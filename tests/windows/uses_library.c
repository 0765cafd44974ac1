/* Gets a value through shadercache.dll, and puts it if it is missing. */
#include <shadercache.h>
#include <stdio.h>

int main(void) {
    shadercache_client *client = shadercache_open(true);
    shadercache_reply *reply = shadercache_get(client, "key", 3);
    if (reply->hit) {
        printf("hit %s", (const char *)reply->data);
    } else {
        shadercache_free(reply);
        reply = shadercache_put(client, "key", 3, "value", 5);
        printf("%s", reply->verdict == SHADERCACHE_OK ? "miss" : reply->log);
    }
    shadercache_free(reply);
    shadercache_close(client);
    return 0;
}
