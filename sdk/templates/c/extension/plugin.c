#include <stdio.h>

#include "tersely_sdk.h"

void exports_about_describe(exports_about_manifest_t *manifest) {
    *manifest = tersely_manifest("my-plugin", "my-plugin", "0.1.0");
}

// Tells the agent that the files it read have left its context.
bool exports_extension_on_event(tersely_session_t *session, exports_extension_event_t *event,
                                exports_extension_list_custom_message_t *messages, tersely_error_t *error) {
    *messages = (exports_extension_list_custom_message_t){0};
    if (event->tag != EXPORTS_EXTENSION_EVENT_AFTER_COMPACTION) return true;

    char text[100] = "0";
    tersely_string_t state;
    if (tersely_host_get_state(&state)) snprintf(text, sizeof text, "%.*s", (int)state.len, (char *)state.ptr);
    int count = atoi(text) + 1;
    snprintf(text, sizeof text, "%d", count);
    state = tersely_view(text);
    tersely_host_set_state(&state);

    snprintf(text, sizeof text, "Compaction %d is done. Read a file again before you edit it.", count);
    *messages = (exports_extension_list_custom_message_t){calloc(1, sizeof *messages->ptr), 1};
    messages->ptr[0].text = tersely_copy(tersely_view(text));
    return true;
}
