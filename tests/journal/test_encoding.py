"""What the journal does with text that UTF-8 cannot hold."""

from tilldone.journal import log
from tilldone.rules import events as ev


def test_a_file_name_that_is_not_utf8_is_stored_with_a_mark_for_the_bad_byte():
    name = b"caf\xe9.txt".decode(errors="surrogateescape")
    event = ev.Checkpointed(ev.Version("commit", "tree"), (name, "café.txt"), (f"{name} is big.",))
    stored = log.decode(log.encode(event))
    assert stored.files_changed == ("caf\ufffd.txt", "café.txt")
    assert stored.warnings == ("caf\ufffd.txt is big.",)
