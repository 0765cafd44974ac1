/* slangc spends most of a run on making and destroying its global session. Its fork server starts
 * to serve once the first one is made, and each fork gets that session, which nothing has used. */
#define _GNU_SOURCE
#include "fork_server.h"

#include <dlfcn.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

#define CREATE_SESSION \
    "_Z29slang_createGlobalSessionImplPK22SlangGlobalSessionDescPKN5Slang25GlobalSessionInternalDescEPPN5slang14IGlobalSessionE"

/* The start of SlangGlobalSessionDesc. */
struct options {
    uint32_t size, api_version, language_version;
    bool enables_glsl;
};

struct session {
    const struct {
        void *query_interface;
        uint32_t (*add_reference)(struct session *);
    } *methods;
};

static struct session *shared_session;
static struct options shared_options;
static bool is_session_taken;

static bool are_equal(const struct options *a, const struct options *b) {
    return a->size == b->size && a->api_version == b->api_version && a->language_version == b->language_version &&
           a->enables_glsl == b->enables_glsl;
}

EXPORT int32_t create_session(const struct options *, const void *, struct session **) __asm__(CREATE_SESSION);

int32_t create_session(const struct options *options, const void *internal_options, struct session **session) {
    if (shared_session && !is_session_taken && are_equal(options, &shared_options)) {
        is_session_taken = true;
        /* With this reference it is never destroyed. */
        shared_session->methods->add_reference(shared_session);
        *session = shared_session;
        return 0;
    }
    __typeof__(create_session) *real_create = dlsym(RTLD_NEXT, CREATE_SESSION);
    const int32_t result = real_create(options, internal_options, session);
    if (result < 0 || !is_warming_up()) return result;
    shared_session = *session;
    shared_options = *options;
    serve_clients();
}
