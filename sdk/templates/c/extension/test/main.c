#include <assert.h>

#include "tersely_testing.h"

int main(void) {
    tersely_test_state = tersely_view("2");
    tersely_session_t session = {0};
    exports_extension_event_t event = {.tag = EXPORTS_EXTENSION_EVENT_AFTER_COMPACTION};
    exports_extension_list_custom_message_t messages;
    tersely_error_t error;
    assert(exports_extension_on_event(&session, &event, &messages, &error));
    assert(messages.len == 1 && tersely_test_equal(tersely_head(messages.ptr[0].text, 12), "Compaction 3"));
    assert(tersely_test_equal(tersely_test_state, "3"));
    puts("ok");
}
