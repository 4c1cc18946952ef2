"""Send a notification through Apprise, in a process of its own that ends itself in time.

So a service that hangs holds nothing up, and the runner never pays for importing Apprise.
"""

import json
import signal
import subprocess
import sys
import tempfile

LIFETIME_SECONDS = 60
# Exit statuses of that process.
NOT_DELIVERED = 1
NOT_UNDERSTOOD = 2


def send(url: str, title: str, body: str, kind: str) -> "subprocess.Popen[bytes]":
    """Start the process that sends a message, and do not wait for it."""
    with tempfile.TemporaryFile() as message:  # not arguments, which every user can see
        message.write(json.dumps([url, title, body, kind]).encode())
        message.seek(0)
        return subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=message,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )


def _main() -> int:
    """Send the message that is on stdin. This is what the other process runs."""
    signal.alarm(LIFETIME_SECONDS)
    import apprise

    url, title, body, kind = json.load(sys.stdin)
    services = apprise.Apprise()
    if not services.add(url):
        return NOT_UNDERSTOOD
    if not services.notify(body, title, kind, body_format="text"):
        return NOT_DELIVERED
    return 0


if __name__ == "__main__":
    sys.exit(_main())
