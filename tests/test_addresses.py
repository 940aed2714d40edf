"""Addresses and their guards, as pure functions."""

import pytest

from oidobot import PageError, is_private, is_public, is_under, normalise, read_place, typed_url


@pytest.mark.parametrize(
    "address",
    """127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 240.0.0.1
    192.0.0.9 192.0.0.100 198.18.0.1 :: ::1 fe80::1 fc00::1 fec0::1 ff0e::1 ::127.0.0.1
    ::ffff:10.0.0.1 ::ffff:100.64.0.1 64:ff9b::a00:1 2002:a00:1::1 3fff::1 2001:db8::1
    2001::1""".split(),
)
def test_an_internal_address(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["190.24.1.1", "2800:480::1", "::ffff:190.24.1.1"])
def test_a_public_address(address):
    assert is_public(address)


@pytest.mark.parametrize(
    ("url", "normal"),
    [
        ("HTTP://Sala.Example.:80", "http://sala.example/"),
        ("https://música.example/a ñ?q=é#x", "https://xn--msica-7ua.example/a%20%C3%B1?q=%C3%A9"),
        ("http://a.example/x/../y/./%2e%2E/z/..", "http://a.example/"),
        ("http://a.example/%7Eb/100%/%2F\\", "http://a.example/~b/100%25/%2F%5C"),
        ("http://a.example/x\r\ny", "http://a.example/xy"),
        ("http://[::1]:8080/", "http://[::1]:8080/"),
    ],
)
def test_one_spelling(url, normal):
    assert normalise(url) == normal


@pytest.mark.parametrize(
    "url",
    """ftp://a.example/ file:///x javascript:x http://u@a.example/ http://a%2eb/ http://[x/ http://
    http://a.example:99999/ http://a..b/ http://a\\b/ http://a.example:0/ /solo""".split(),
)
def test_a_refused_address(url):
    with pytest.raises(PageError):
        normalise(url)


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" Sala.Example/Música en vivo ", "https://sala.example/M%C3%BAsica%20en%20vivo"),
        ("HTTP://sala.example", "http://sala.example/"),
        ("sala.example:8080/x", "http://sala.example:8080/x"),
        ("<//sala.example>", "https://sala.example/"),
    ],
)
def test_a_typed_address(typed, url):
    assert typed_url(typed) == url


@pytest.mark.parametrize(
    ("place", "url", "under"),
    [
        ("Sala.example", "https://a.b.sala.example/x", True),
        ("*.sala.example", "https://sala.example/", True),
        ("https://sala.example/", "http://www.sala.example/x", True),
        ("www.sala.example", "https://sala.example/", True),
        ("sala.example", "https://otrasala.example/", False),
        ("http://sala.example/año", "https://www.sala.example/a%c3%b1o/2", True),
        ("sala.example/a", "https://sala.example/b", False),
    ],
)
def test_never(place, url, under):
    assert is_under(url, [read_place(place)]) == under


@pytest.mark.parametrize("path", ["/cartagena", "/buy-me-a-song", "/e?from=login", "/accounting"])
def test_a_word_that_only_contains_a_private_one(path):
    assert not is_private(f"https://sala.example{path}")
