"""Invented shows in the markup that sites use."""

import json
from datetime import date, timedelta
from html import escape

MONTHS = "Ene Feb Mar Abr May Jun Jul Ago Sep Oct Nov Dic".split()
WEEKDAYS = "Lun Mar Mié Jue Vie Sáb Dom".split()
NEXT_YEAR = date.today().year + 1  # for the tests that run on the real clock
SELECT = {
    "card": "//article",
    "name": "h3",
    "date": "time",
    "url": "a/@href",
    "venue": "address",
    "status": "b",
    "category": "i",
    "next": "//a[has-class('more')]/@href",
}
CARDS = {"extract": "cards", "select": SELECT}


def document(body="", head=""):
    return f'<!doctype html><html lang="es"><head>{head}</head><body>{body}</body></html>'


def json_ld(data):
    text = json.dumps(data).replace("</", "<\\/")
    return f'<script type="application/ld+json">{text}</script>'


def node(name, start="2029-06-09T20:00:00-05:00", venue="Sala Ceiba", **more):
    place = {"@type": "Place", "name": venue}
    return {"@type": "MusicEvent", "name": name, "startDate": start, "location": place, **more}


def show(*args, body="", **more):
    return document(body, json_ld(node(*args, **more)))


def index(*urls):
    return document("".join(f'<a href="{url}">Más</a>' for url in urls))


def programme(count, name="Grupo", year=2029):
    """A listing and its pages, each with a show on a day of its own."""
    days = [date(year, 6, 1) + timedelta(n) for n in range(count)]
    pages = {f"/e/{n}": show(f"{name} {n}", f"{day}T20:00") for n, day in enumerate(days)}
    return {"/": index(*pages), **pages}


def card(name, when, url=None, venue="", status="", category=""):
    link = f'<a href="{url}">Más</a>' if url else ""
    facts = f"<address>{venue}</address><b>{status}</b><i>{category}</i>"
    return f"<article><h3>{escape(name)}</h3><time>{when}</time>{link}{facts}</article>"


def cards(*items):
    return document("".join(items))


def sitemap(*urls, tag="url"):
    outer = {"url": "urlset", "sitemap": "sitemapindex"}[tag]
    entries = "".join(f"<{tag}><loc>{url}</loc></{tag}>" for url in urls)
    return f'<{outer} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{outer}>'


def calendar(*events):
    """Each event is a list of lines."""
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0"]
    for event in events:
        lines += ["BEGIN:VEVENT", *event, "END:VEVENT"]
    return "\r\n".join([*lines, "END:VCALENDAR", ""])


def tuboleta_card(name, path, venue, city, *days):
    def printed(day):
        parts = day.day, MONTHS[day.month - 1], WEEKDAYS[day.weekday()]
        spans = [*parts, f"{parts[0]} {parts[1]}"]
        return f'<div class="content-date">{"".join(f"<span>{s}</span>" for s in spans)}</div>'

    info = "".join(f"<div><span>{escape(text)}</span></div>" for text in (name, venue, city))
    return (
        f'<article><a class="content-link-container" href="{path}">'
        f'<div class="content-info">{info}</div>{"".join(map(printed, days))}</a>'
        f'<div class="modal">{printed(date(2027, 1, 2))}</div></article>'
    )


def tuboleta_page(name, venue, city, code, *moments):
    false_time = f"{moments[0]:%Y-%m-%d}T07:00:00-0500"
    data = {"@type": "Event", "name": name, "startDate": false_time}
    data["location"] = {"@type": "City", "name": city}
    blocks = "".join(
        f'<div class="{size} paragraph-performance-design" '
        f'data-date="{WEEKDAYS[moment.weekday()]}, {moment:%d/%m/%Y - %H:%M}">'
        f'<div class="location"><div>{city}</div><div>{venue}</div></div>'
        '<div class="buy-button"><a href="/checkout/1">Comprar</a></div></div>'
        for moment in moments
        for size in ("desk", "mob")
    )
    body = f"<h1>{escape(name)}</h1>{blocks}<p><strong>Pulep:&nbsp;</strong><br>{code}</p>"
    return document(body, json_ld({"@graph": [data]}))


def latiquetera_card(name, path, when, city, kind="Concierto"):
    return (
        f'<div class="item-box item-box-event"><div class="item-box-tags"><span>{city}</span></div>'
        f'<span class="item-box-balloon-extra">{kind}</span>'
        f'<h3 class="item-box-content-title">{escape(name)}</h3>'
        f'<div class="item-box-content-subtitle">{when}</div>'
        f'<a class="cover" href="{path}"></a></div>'
    )


def latiquetera_page(name, start, venue, dates=(), tips="", hour="", **more):
    """`dates` holds the text, the PULEP code and whether it is sold out, for each date."""
    blocks = "".join(
        f'<div class="event-date-details event-date-{n}">'
        f'<div class="event-date-details-date">{when}</div><div>PULEP: {code}</div>'
        "<table><tr><td>Finalizado</td><td>Desde Enero 05 2027</td></tr></table></div>"
        + f'<div class="event-date-{n}"><p class="event-date-sold-out">Agotado</p></div>'
        * gone
        for n, (when, code, gone) in enumerate(dates)
    )
    body = f'<div class="event-tips-place">{venue}</div><div class="event-tip-date">{tips}</div>'
    body += f'<div class="event-tips-hour">{hour}</div>{blocks}<a>Cancelaciones y cambios</a>'
    return show(name, start, venue.upper(), body=body, **more)


def titled(title, body="", description="Música en vivo."):
    return document(
        body, f'<title>{title}</title><meta name="description" content="{description}">'
    )


def page_in(title, body="", head="", lang="es"):
    return document(body, f"<title>{title}</title>{head}").replace('"es"', f'"{lang}"')


def group_cards(count, folder="x"):
    return [card(f"Grupo {n}", f"{n + 1}/6/2029", f"/{folder}/{n}") for n in range(count)]


def more_link(number):
    return f'<a class="more" href="/{number}">Más</a>'


ACTS = "Norte Ceiba Fuego Lluvia Cobre Niebla".split()


def band_cards(url=None):
    return [card(f"Banda {act}", f"{n}/6/2029", url or f"/x/{n}") for n, act in enumerate(ACTS, 1)]
