"""Replies that plain urllib gets wrong. A bad one costs its page, and yesterday's event stays."""

import gzip
import ssl
import time
from email.message import Message

import pytest
import trustme
from markup import index, programme, show
from sites import Answer, moved

import oidobot

NEW = show("Cambiado").encode()
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
GZIP = {"Content-Encoding": "gzip"}


def raw(*pieces, pause=0.0):
    def write(handler):
        for piece in pieces:
            handler.wfile.write(piece)
            time.sleep(pause)

    return write


BAD = {
    "no answer": (raw(), "connection failed"),
    "not HTTP": (raw(b"\x1b[2Jhola\r\n"), "malformed"),
    "cut in the headers": (raw(OK + b"Server: x\r\n"), "cut short"),
    "cut after an odd header": (raw(OK + b"x\r\nContent-Length: 9999\r\n\r\n" + NEW), "cut short"),
    "endless headers": (raw(OK + b"X: y\r\n" * 50_000), "over 256 KiB"),
    "cut in the body": (raw(OK + b"Content-Length: 9999\r\n\r\n" + NEW), "cut short"),
    "cut in a chunk": (raw(CHUNKED + b"fff\r\n" + NEW), "cut short"),
    "a negative chunk": (raw(CHUNKED + b"-1\r\n", *[b"x" * 10**6] * 11), "too large|cut short"),
    "dripped headers": (raw(OK, *[b"X: y\r\n"] * 90, pause=0.1), "timed out"),
    "a dripped body": (raw(OK + b"\r\n" + NEW, *[b" "] * 90, pause=0.1), "timed out"),
    "endless hints": (raw(*[b"HTTP/1.1 103 Hints\r\n\r\n"] * 90, pause=0.1), "timed out"),
    "oversized": (NEW + b" " * 10**7, "10 MB"),
    "a gzip bomb": (Answer(200, gzip.compress(NEW + b" " * 11**7), GZIP), "10 MB"),
    "cut gzip": (Answer(200, gzip.compress(NEW)[:-9], GZIP), "cut short"),
    "damaged gzip": (Answer(200, gzip.compress(NEW)[:12] + b"x" * 99, GZIP), "gzip"),
    "false gzip": (Answer(200, NEW, GZIP), "not gzip"),
    "another encoding": (Answer(200, b"\x8b\x01", {"Content-Encoding": "br"}), "marked as br"),
    "a challenge": (Answer(202, NEW), "HTTP 202"),
    "a loop": (moved("/e/0"), "too many redirects"),
    "to ftp": (moved("ftp://127.0.0.1/x"), "only http"),
    "to a file": (moved("file:///etc/hostname"), "only http"),
    "to no address": (moved("http://[x/"), "bad address"),
    "to nowhere": (Answer(302), "HTTP 302"),
    "an empty page": ("", "gives nothing"),
    "a waiting room": ("<title>Sala de espera</title>", "gives nothing"),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_reply_costs_only_its_page(bot, serve, kind):
    site = serve(programme(2))
    bot.configure(site.source(), timeout=1.5).run()
    site.pages |= {"/e/0": BAD[kind][0], "/e/1": show("Otro")}
    result = bot.run(day=1)
    assert any(cause in result.err for cause in BAD[kind][1].split("|")), result.err
    assert (result.status, bot.names) == (0, ["Grupo 0", "Otro"])


def titled(head=""):
    return head + show("NAME").replace("NAME", "Ángel “Ñu”")


GOOD = {
    "early hints": raw(b"HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n", OK, b"\r\n", titled().encode()),
    "chunks": raw(CHUNKED, *(b"1\r\n%c\r\n" % byte for byte in titled().encode()), b"0\r\n\r\n"),
    "chunks under an untidy header": raw(
        CHUNKED.replace(b"chunked", b"chunked, Chunked "),
        *(b"1\r\n%c\r\n" % byte for byte in titled().encode()),
        b"0\r\n\r\n",
    ),
    "a blank line first": raw(b"\r\n", OK, b"\r\n", titled().encode()),
    "gzip in two members": Answer(
        200, gzip.compress(b"<!-- -->") + gzip.compress(titled().encode()), GZIP
    ),
    "odd headers": raw(
        OK, b"Server Name: a\r\nX : b\r\n", b"X: y\r\n" * 300, b"\r\n", titled().encode()
    ),
    "bytes after the gzip": Answer(200, gzip.compress(titled().encode()) + b"\n<!-- -->", GZIP),
    "UTF-8 with no label": titled(),
    "UTF-8 labelled Windows-1252": titled('<meta charset="windows-1252">'),
    "Windows-1252 labelled UTF-8": titled('<meta charset="utf-8">').encode("cp1252"),
    "Windows-1252 labelled Latin-1": titled('<meta charset="iso-8859-1">').encode("cp1252"),
    "an unknown label": titled('<meta charset="hex">').encode("cp1252"),
    "a stray byte in UTF-8": b"<!-- \xe9 -->" + titled().encode(),
    "UTF-16": titled().encode("utf-16"),
    "a NUL": titled("<p>\0</p>"),
    "very deep": titled("<div>" * 900),
    "after the end": titled("<html><body></body></html>"),
}


@pytest.mark.parametrize("kind", GOOD)
def test_an_odd_but_whole_reply_is_read(bot, serve, kind):
    bot.configure(serve({"/": GOOD[kind]}).source()).run()
    assert bot.names == ["Ángel “Ñu”"]


@pytest.mark.parametrize("cut", [OK + b"A: b\r\n", OK + b"Content-Length: 99\r\n\r\nUser-agent"])
def test_a_cut_robots_txt_does_not_allow_everything(bot, serve, cut):
    site = serve(programme(1) | {"/robots.txt": raw(cut)})
    bot.configure(site.source()).run()
    assert site.paths == ["/robots.txt"] and bot.report()["state"] == "failed"


@pytest.mark.parametrize(
    "reply",
    [
        raw(b"HTTP/1.1 403 No\r\nContent-Length: 9\r\n\r\n"),
        raw(b"HTTP/1.1 403 No\r\nSer"),
        raw(b"HTTP/1.1 403 No\r\n", b"X", pause=3),
    ],
)
def test_a_refusal_counts_even_if_it_is_cut(bot, serve, reply):
    site = serve(programme(2) | {"/e/0": reply})
    bot.configure(site.source(), timeout=1.5).run()
    assert site.paths[-1] == "/e/0" and bot.report()["state"] == "refused"


@pytest.mark.parametrize(
    "headers", [b"Server Name: a\r\nRetry-After : 9000", b"Retry-After: 5, 9000"]
)
def test_an_odd_header_hides_no_retry_after(bot, serve, headers):
    busy = raw(b"HTTP/1.1 429 No\r\n" + headers + b"\r\n\r\n")
    site = serve({"/": busy})
    bot.configure(site.source()).run()
    assert site.paths == ["/robots.txt", "/"] and bot.report()["state"] == "waiting"


def test_a_304_may_say_chunked(bot, serve):
    site = serve({"/": show("Grupo")})
    bot.configure(site.source()).run()
    site.pages["/"] = raw(b"HTTP/1.1 304 No\r\nTransfer-Encoding: chunked\r\n\r\n")
    assert bot.run(day=1).status == 0 and bot.names == ["Grupo"]


def test_accents_and_spaces_in_links_and_redirects(bot, serve):
    site = serve({"/": index("/e/a ñ"), "/e/a%20%C3%B1": moved("/e/../e/canción")})
    site.pages["/e/canci%C3%B3n"] = show("Grupo")
    bot.configure(site.source()).run()
    assert bot.events[0]["links"][0]["url"] == f"{site.url}/e/canci%C3%B3n"


@pytest.mark.parametrize(
    ("tag", "sent"), [('"a"', '"a"'), ('"a-gzip"', None), ('"a"\r\n X: 1', None), ('"a\0"', None)]
)
def test_the_etag_that_is_sent_back(bot, serve, tag, sent):
    site = serve({"/": Answer(200, show("Grupo"), {"ETag": tag})})
    bot.configure(site.source()).run()
    bot.run(day=1)
    assert site.log[-1].headers["If-None-Match"] == sent and "X" not in site.log[-1].headers


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        *[(text, 10) for text in ("", "nan", "inf", "-5", "²", "1e3", "1.5", "pronto")],
        ("0", 0),
        (" 120 ", 120),
        ("1803899200", 4000),
        ("1803891200", 10),
        ("9" * 5000, 1e10),
        ("Mon, 01 Mar 2027 10:01:00 GMT", 60),
        ("Mon Mar  1 10:01:00 2027", 60),
        ("Mon, 01 Mar 2027 09:00:00 GMT", 10),
        ("Mon, 01 Mar 99999999999999 10:01:00 GMT", 10),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after(value, seconds):
    headers = Message()
    headers["Date"], headers["Retry-After"] = "Mon, 01 Mar 2027 10:00:00 GMT", value
    assert oidobot.retry_after(headers, now=0) == seconds


def test_tls_checks_the_name_on_the_pinned_address(bot, serve, dns, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("sala.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    oidobot.tls.cache_clear()
    site = serve({"/": show("Grupo")}, tls=context)
    dns["sala.test"] = dns["otra.test"] = [site.address]
    assert bot.run("read", f"https://sala.test:{site.port}/").status == 0
    assert "certificate" in bot.run("read", f"https://otra.test:{site.port}/").err
    assert len(site.log) == 1
    oidobot.tls.cache_clear()


def test_the_next_address_is_tried_when_one_refuses(bot, serve, dns):
    site = serve({"/": show("Grupo")})
    dns["sala.test"] = ["127.0.0.77", site.address]
    assert bot.run("read", f"http://sala.test:{site.port}/").status == 0
