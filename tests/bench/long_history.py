"""Whether cost follows the live context: a session of 1,000,000 entries beside one of 1,000."""

import statistics

from measure import Caller, daemon, median_ms, memory_mib, rig_server
from support.chat import conversation, user

BATCH = 5000


def figures(model, entries):
    with daemon(model, 32_000) as tersely:
        call = Caller(tersely)
        # Both end with the same 1,000 entries, and so with live contexts of about the same size.
        for start in [*range(0, entries - 1000, BATCH * 4), None]:
            turns = 250 if start is None else min(BATCH, (entries - 1000 - start) // 4)
            call("sessions/s/entries", {"messages": conversation(turns, start=start or 0, words=10)})
            call("sessions/s/compact", {"provider": "digest"})
        call("sessions/s/entries", {"messages": conversation(20)})
        call("search?q=module")

        def restart():
            tersely.stop()
            return median_ms(lambda: Caller(tersely.launch())("sessions/s/context", {}), 1)

        measured = {"restart and first context, ms": statistics.median(restart() for _ in range(9))}
        call = Caller(tersely)
        measured["context, ms"] = median_ms(lambda: call("sessions/s/context", {}), 200)
        measured["first page, ms"] = median_ms(lambda: call("sessions/s/history?limit=50"), 200)
        measured["append, ms"] = median_ms(lambda: call("sessions/s/entries", {"messages": [user("Hello")]}), 200)
        return {**measured, "memory, MiB": memory_mib(tersely)}


if __name__ == "__main__":
    with rig_server("model", 0) as url:
        small, large = figures(url, 1000), figures(url, 1_000_000)
    print(f"{'':32}{'1,000':>10}{'1,000,000':>12}{'ratio':>8}")
    for name in small:
        print(f"{name:32}{small[name]:10.2f}{large[name]:12.2f}{large[name] / small[name]:8.2f}")
