from plugin import before_compact
from tersely_sdk import Proceed
from tersely_sdk.testing import assistant, plan, user


def test_pins_only_what_a_person_asks_to_remember():
    decision = before_compact(plan(user("Hello"), user("Remember: use tabs"), assistant("Remembered.")))
    assert decision == Proceed(pins=["e2"])
