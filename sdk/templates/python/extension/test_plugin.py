from plugin import remind
from tersely_sdk import Compacted
from tersely_sdk.testing import Host, session


def test_counts_compactions():
    with Host(state=2) as host:
        [message] = remind(session(), Compacted("A summary", "digest", 9000, 2000))
    assert message.text.startswith("Compaction 3 is done")
    assert host.state == 3
