#include <assert.h>

#include "tersely_testing.h"

int main(void) {
    tersely_entry_t entries[] = {tersely_test_user("e1", "Remember: use tabs"),
                                 tersely_test_assistant("e2", "Remembered.")};
    tersely_plan_t plan = tersely_test_plan(entries, 2);
    exports_hook_decision_t decision;
    tersely_error_t error;
    assert(exports_hook_session_before_compact(&plan, &decision, &error));
    assert(decision.val.proceed.pins.len == 1 && tersely_test_equal(decision.val.proceed.pins.ptr[0], "e1"));
    puts("ok");
}
