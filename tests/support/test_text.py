"""Text files, as people save them."""

import pytest

from libclash.support.files import decode_text

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("lines_before", [0, 20_000])
def test_an_accent_is_read_wherever_it_comes(encoding, lines_before):
    text = "# a line of filler text\n" * lines_before + "--find-links Jörg\n"
    assert decode_text(text.encode(encoding)) == text


def test_an_empty_file():
    assert decode_text(b"") == ""
