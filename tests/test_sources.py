"""Each shipped source, on an invented page in its markup, saved on 1 March 2027."""

import json
from datetime import date, datetime

import markup
import pytest
from bots import pick, shipped
from markup import document, json_ld, node
from sites import moved


def tribe_event(title, category, **more):
    venue = [{"venue": "Teatro Colon", "city": "Bogotá", "country": "Colombia"}]
    times = {"start_date": "2027-03-12 19:30:00", "end_date": "2027-03-12 21:00:00"}
    return {"title": title, "categories": [{"name": category}], "venue": venue, **times, **more}


def ticketshop_event(name, kind="CONCIERTOS", **more):
    days = {
        "fecha_evento": "2027-03-12 00:00:00",
        "fecha_finalizacion_evento": "2027-03-13 00:00:00",
    }
    hours = {"hora_inicio": "19:00:00", "hora_finalizacion": "03:00:00"}
    facts = {
        "nombre": name,
        "slug": "luna",
        "codigo_pulep": "ABC123",
        "tipoevento": {"nombre": kind},
    }
    return {**days, **hours, **facts, **more}


def pair(template, music, other):
    """A card for a concert and one for something else."""
    return template.format("Luna Brava", music) + template.format("El avaro", other)


NEXT_EVENT = {"name": "Luna Brava", "url": "luna", "start": "2027-03-13T00:00:00.000Z"}
NEXT_EVENT |= {"locationName": "Sala Ceiba", "locationCity": "Bogota", "category": "concert"}
NEXT_DATA = json.dumps({"props": {"pageProps": {"events": [NEXT_EVENT, {"roto": 1}]}}})
ARENA = """<div class="evento"><a href="/evento/luna/"><div class="evento-title"><h3>{0}</h3></div>
    <div class="evento-title-date"><span>12</span><span>Marzo 2027</span></div></a></div>"""

# id: the first start page, its one concert (time, venue, city, end of its link), and what to follow
SOURCES = {
    "tuboleta": (
        markup.tuboleta_card("Luna Brava", "/es/eventos/luna", "", "Cali", date(2027, 3, 12))
        + markup.tuboleta_card("Luna", "/p", "PARQUEADERO NORTE", "Cali", date(2027, 3, 12)),
        (None, None, "Cali", "/es/eventos/luna"),
        ["/es/eventos/luna"],
    ),
    "latiquetera": (
        markup.latiquetera_card("Luna Brava", "/event/luna", "12 de marzo 2027", "Medellín, ANT")
        + markup.latiquetera_card("Festival Ja", "/event/ja", "12 de marzo", "Cali", "Teatro")
        + markup.latiquetera_card("Copa", "https://otro.example/c", "12/3", "Cali", "Ticketmaster"),
        (None, None, "Medellín", "/event/luna"),
        ["/event/luna"],
    ),
    "ticketshop": (
        json.dumps(
            {
                "data": {"current_page": 1, "last_page": 2}
                | {
                    "data": [
                        ticketshop_event("Luna Brava"),
                        ticketshop_event("Copa", "FÚTBOL", slug="c"),
                    ]
                }
            }
        ),
        ("19:00", None, None, "//ticketshop.com.co/eventos/luna"),
        ["/api/eventos_estado/1?page=2", "/api/evento/luna"],
    ),
    "ticketmaster": (
        """<div class="grid_element"><a href="../event/luna">
        <div class="item_title">Luna Brava</div>
        <div class="details"><strong>12 de Marzo 2027</strong><span>Bogotá</span></div>
        <div class="grid-label"><span class="sr-only">Lugar</span> Movistar Arena</div>
        </a></div>""",
        (None, "El Corazón de Bogotá - Arena", "Bogotá", "/event/luna"),
        ["/event/luna"],
    ),
    "teatromayor": (
        '<div class="view-content">'
        + pair(
            """<div class="views-row">
            <p class="views-field-field-event-title"><a href="/es/e">{0}</a></p>
            <p class="views-field-field-date">
            <span content="2027-03-12T20:00:00-05:00">Vie</span></p>
            <p class="views-field-field-event-field-section-name">{1}</p></div>""",
            "Música",
            "Teatro",
        )
        + '</div><li class="pager-next"><a href="?page=1">Más</a></li>',
        ("20:00", "Teatro Mayor Julio Mario Santo Domingo", "Bogotá", "/es/e"),
        ["/es/temporada/2027?page=1"],
    ),
    "idartes": (
        pair(
            """<div class="cajashomeeventos"><p class="ctg-ev-24">Arte</p>
            <p class="titulo_cajashomeeventos"><a href="/es/agenda/{1}/x">{0}</a></p>
            <p class="fecha_cajashomeeventos"><time datetime="2027-03-12T19:00:00Z"></time>
            <time datetime="2027-03-12T21:00:00Z"></time></p></div>""",
            "concierto",
            "obra-de-teatro",
        )
        + '<li class="pager__item--next"><a href="?page=1">Más</a></li>',
        ("19:00", None, "Bogotá", "/es/agenda/concierto/x"),
        ["/es/agenda?page=1", "/es/agenda/concierto/x"],
    ),
    "teatrocolon": (
        markup.calendar(
            [
                "SUMMARY:Luna Brava",
                "DTSTART;TZID=America/Bogota:20270312T193000",
                "DESCRIPTION:Duración: 90 minutos\\nLugar: Teatro Colon\\nPara todos",
                "CATEGORIES:Adultos,Música",
                "URL:https://www.eneldelia.gov.co/e/1",
            ],
            ["SUMMARY:El avaro", "DTSTART;VALUE=DATE:20270312", "CATEGORIES:Teatro"],
        ),
        ("19:30", "Teatro Colón", "Bogotá", "/e/1"),
        [],
    ),
    "ticketlive": (
        json_ld(
            node(
                "Luna Brava",
                "2027-03-12T08:00",
                "La Sucursal,Calle 59 13 32, Bogotá",
                url="/co/rave/l/",
            )
        )
        + markup.index("/co/teatro/el-avaro/", "/co/conciertos/page/2/"),
        (None, "La Sucursal", "Bogotá", "/co/rave/l/"),
        ["/co/rave/l/"],
    ),
    "visitbogota": (
        json_ld(node("Luna Brava", "2027-03-12", url="/es/agenda-de-eventos/luna"))
        + markup.index("?page=0%2C%2C1", "/es/hoteles"),
        (None, "Sala Ceiba", "Bogotá", "/luna"),
        ["/es/agenda-de-eventos?page=0%2C%2C1", "/es/agenda-de-eventos/luna"],
    ),
    "latinopower": (
        json_ld([node("Luna Brava", "2027-03-12T21:00:00-05:00", "Latino power", url="/evento/l/")])
        + '<a href="pagina/2/">Siguientes</a><a href="/carrito/">Carrito</a>'
        + markup.index("pagina/2/?ical=1", "?paged=2&outlook-ical=1"),
        ("21:00", "Latino Power Chapinero", "Bogotá", "/evento/l/"),
        ["/local/latino-power-chapinero/pagina/2/"],
    ),
    "arena": (
        ARENA.format("Luna Brava") + ARENA.format("Luna Brava"),
        (None, "El Corazón de Bogotá - Arena", "Bogotá", "/evento/luna/"),
        ["/evento/luna/"],
    ),
    "pablotobon": (
        pair(
            """<div class="card"><b class="chips__chip">{1}</b><b class="chips__chip">Concierto</b>
            <h2 class="card__title">{0}</h2>
            <p class="card__details">Viernes 12 de marzo<br>7:30 p.m.</p>
            <a href="/evento/x/">Ver</a></div>""",
            "Música",
            "Títeres",
        )
        + '<a href="?paged=2">2</a>',
        ("19:30", "Teatro Pablo Tobón Uribe", "Medellín", "/evento/x/"),
        ["/eventos/?paged=2"],
    ),
    "metropolitano": (
        pair(
            """<article class="event-card"><b class="event-card__tag">{1}</b>
            <h3 class="event-card__title">{0}</h3>
            <p class="event-card__date">12 Mar. 2027 8:00 pm</p>
            <a href="/programacion/eventos/x">Ver</a></article>""",
            "Concierto",
            "Danza",
        ),
        ("20:00", "Teatro Metropolitano de Medellín", "Medellín", "/programacion/eventos/x"),
        [],
    ),
    "bogota": (
        pair(
            """<a class="agenda-cultural-v2__tarjeta-basica" href="/x"><h3>{0}</h3>
            <p class="categoria-tarjeta"><span>{1}</span></p><p class="evento-detalle-fecha">
            <time datetime="2027-03-12T15:00:00Z">12 de marzo</time></p>
            <p class="evento-detalle-lugar"><span>Sala Ceiba</span></p></a>""",
            "Conciertos",
            "Cine",
        ),
        (None, "Sala Ceiba", "Bogotá", "/x"),
        [],
    ),
    "eticketablanca": (
        f'<script id="__NEXT_DATA__" type="application/json">{NEXT_DATA}</script>',
        ("19:00", "Sala Ceiba", "Bogotá", "/event/luna"),
        [],
    ),
}


@pytest.fixture
def read(bot):
    bot.config.write_text(json.dumps(shipped()))

    def extract(source_id, page, url=None):
        [source] = [one for one in shipped()["sources"] if one["id"] == source_id]
        url = url or source["start"][0].replace("{year}", "2027")
        page = page if page.startswith(("{", "<!", "BEGIN")) else document(page)
        return bot.extract(page, "--source", source_id, "--today", "2027-03-01", url=url)

    return extract


@pytest.mark.parametrize("source", [one["id"] for one in shipped()["sources"]])
def test_a_source_s_listing(read, source):
    page, (*facts, link), follow = SOURCES[source]
    found = read(source, page)
    kept = [event for event in found["events"] if not event["dropped"]]
    fields = "name date end_date time venue city"
    assert pick(kept, fields) == [("Luna Brava", "2027-03-12", None, *facts)]
    assert kept[0]["url"].endswith(link)
    assert ["/" + url.split("/", 3)[3] for url in found["follow"]] == follow


def test_the_data_interfaces_ship_disabled_and_every_source_has_a_note():
    sources = shipped()["sources"]
    assert [one["id"] for one in sources if not one.get("enabled", True)] == ["ticketshop"]
    assert all(one["note"].strip() for one in sources)


def test_tuboleta_s_range_a_year_ahead(read):
    page = markup.tuboleta_card("Guadua", "/f", "", "Cali", date(2028, 3, 5), date(2028, 3, 7))
    assert pick(read("tuboleta", page)["events"], "date end_date") == [("2028-03-05", "2028-03-07")]


def test_tuboleta_s_performances_and_not_its_false_time(read):
    moments = datetime(2027, 3, 12, 17), datetime(2027, 3, 12, 21)
    page = markup.tuboleta_page("LUNA BRAVA | CENIZA", "Sala Ceiba", "Cali", "ABC123", *moments)
    url = "https://www.tuboleta.com/es/eventos/luna"
    assert pick(read("tuboleta", page, url)["events"], "time venue city pulep artists") == [
        (hour, "Sala Ceiba", "Cali", "ABC123", ["LUNA BRAVA"]) for hour in ("17:00", "21:00")
    ]
    page = page.replace("paragraph-performance-design", "otro")
    assert pick(read("tuboleta", page, url)["events"], "time venue city") == [(None, None, "Cali")]
    assert read("tuboleta", page, "https://eventos.tuboleta.com/l")["events"][0]["time"] == "07:00"


def test_la_tiquetera_s_dates(read):
    url, start = "https://latiquetera.com/event/luna", "2027-03-12T19:00:00-05:00"
    dates = [("Viernes, 12 de marzo de 2027, 07:00 pm", "ABC123", False)]
    dates += [("Sábado, 13 de marzo de 2027, 05:00 pm", "DEF456", True)]
    page = markup.latiquetera_page("Luna", start, "Sala Ceiba", dates, hour="Artista 10:00 pm")
    assert pick(read("latiquetera", page, url)["events"], "date time pulep status venue") == [
        ("2027-03-12", "19:00", "ABC123", "scheduled", "Sala Ceiba"),
        ("2027-03-13", "17:00", "DEF456", "sold_out", "Sala Ceiba"),
    ]
    page = markup.latiquetera_page(
        "Luna", start, "Sala", tips="12 y 13 de marzo", hour="Hora 2:00 pm"
    )
    assert pick(read("latiquetera", page, url)["events"], "time") == [("14:00",), ("14:00",)]


@pytest.mark.parametrize(
    ("hidden", "status"), [("event-date-1", "sold_out"), ("event-date-sold-out", "scheduled")]
)
def test_la_tiquetera_s_closed_tab_counts_but_not_a_hidden_badge(bot, hidden, status):
    dates = [("12 de marzo de 2027", "ABC123", False), ("13 de marzo de 2027", "ABC123", True)]
    page = markup.latiquetera_page("Luna Brava", "2027-03-12", "Sala Ceiba", dates)
    page = page.replace(f'class="{hidden}"', f'hidden class="{hidden}"')
    events = bot.extract(page, "--using", "latiquetera")["events"]
    assert pick(events, "status") == [("scheduled",), (status,)]


def test_la_tiquetera_cancels_by_redirecting(bot, serve):
    card = markup.latiquetera_card("Luna Brava", "/event/luna", "12 de marzo 2027", "Cali")
    site = serve({"/": document(card), "/event/luna": moved("/events/view_canceled/luna")})
    site.pages["/events/view_canceled/luna"] = document("Lo sentimos")
    bot.configure(site.source(extract="latiquetera")).run()
    assert pick(bot.events, "name date status") == [("Luna Brava", "2027-03-12", "cancelled")]


def test_ticketshop_s_record_improves_its_row(bot, serve):
    hall = {"nombre": "Sala Ceiba", "id_ciudad": "773"}
    site = serve({"/": json.dumps({"data": {"data": [ticketshop_event("Luna Brava")]}})})
    site.pages["/api/evento/luna"] = json.dumps(
        {"data": ticketshop_event("Luna Brava", auditorio=hall)}
    )
    bot.configure(site.source(extract="ticketshop")).run()
    link = {"seller": "Sala", "source": "sala", "url": "https://ticketshop.com.co/eventos/luna"}
    link |= {"date": "2027-03-12", "time": "19:00", "venue": "Sala Ceiba", "status": None}
    assert pick(bot.events, "venue city pulep links") == [
        ("Sala Ceiba", "Cúcuta", "ABC123", [link])
    ]


def test_ticketmaster_s_page_is_in_utc(read):
    page = markup.show("Luna Brava", "2027-03-13T00:00:00Z")
    found = read("ticketmaster", page, "https://www.ticketmaster.co/event/luna")
    assert pick(found["events"], "date time") == [("2027-03-12", "19:00")]


def test_tribe_s_pages(bot):
    events = [
        tribe_event("Luna&#32;Brava", "M&uacute;sica"),
        tribe_event(
            "El avaro", "Teatro", venue=[], all_day=True, description="<p>Lugar: Patio</p>Ven"
        ),
    ]
    found = bot.extract(json.dumps({"events": events, "next_rest_url": "/p2"}), "--using", "tribe")
    assert pick(found["events"], "name time venue categories") == [
        ("Luna Brava", "19:30", "Teatro Colon", ["Música"]),
        ("El avaro", None, "Patio", ["Teatro"]),
    ]
    assert found["follow"] == ["https://sala.example/p2"]


def test_la_tiquetera_s_acts_and_each_day_s_hours(read):
    hours = {"tips": "12 y 13 de marzo", "hour": "Hora 12 de marzo 3:00 pm y 5:00 pm"}
    more = '<div class="event-tips-open">Hora 13 de marzo 11:00 am</div>'
    more += '<div class="event-main-artists"><strong>Artistas</strong> Sol, Mar</div></body>'
    page = markup.latiquetera_page("Luna", "2027-03-12", "Sala", **hours).replace("</body>", more)
    events = read("latiquetera", page, "https://latiquetera.com/event/luna")["events"]
    assert pick(events, "date time") == [
        ("2027-03-12", "15:00"),
        ("2027-03-12", "17:00"),
        ("2027-03-13", "11:00"),
    ]
    assert events[0]["artists"] == ["Sol", "Mar"]


def test_teatro_mayor_s_whole_title_and_its_end_time(read):
    end = '<span class="date-display-end" content="2027-03-12T22:00:00-05:00"></span>'
    page = SOURCES["teatromayor"][0].replace(
        "Vie</span></p>", f'{end}</span></p><picture title="Entero">', 1
    )
    assert pick(read("teatromayor", page)["events"], "name time")[:2] == [
        ("Entero", "20:00"),
        ("El avaro", "20:00"),
    ]


def test_bogota_s_second_kind_of_card(read):
    page = SOURCES["bogota"][0].replace("tarjeta-basica", "tarjeta-item-evento__link")
    assert pick(read("bogota", page)["events"], "name") == [("Luna Brava",), ("El avaro",)]


def as_shipped(source_id, site):
    [source] = [one for one in shipped()["sources"] if one["id"] == source_id]
    return source | {"start": [site.url + "/"]}


def test_idartes_s_hall_and_seller_come_from_the_event_s_page(bot, serve):
    page = '<div class="field--name-field-evento-escenario"><p class="field__label">Escenario</p>'
    page += '<p>Sala Ceiba</p></div><p class="field--name-field-link-sitio-de-compra">'
    page += '<a href="https://taquilla.example/1">Boletas</a></p>'
    site = serve({"/": SOURCES["idartes"][0], "/es/agenda/concierto/x": page, "/?page=1": ""})
    bot.configure(as_shipped("idartes", site)).run()
    [event] = bot.events
    assert (event["time"], event["venue"], len(event["links"])) == ("19:00", "Sala Ceiba", 2)


def test_visit_bogota_s_category_comes_from_the_event_s_page(bot, serve):
    tags = '<div class="AllTagContainer"><a>Cultura</a><a>{}</a></div>'
    pages = {
        f"/es/agenda-de-eventos/{n}": markup.show(name, body=tags.format(tag), **{"@type": "Event"})
        for n, (name, tag) in enumerate([("Luna Brava", "Música"), ("Maratón", "Deporte")])
    }
    bot.configure(as_shipped("visitbogota", serve({"/": markup.index(*pages), **pages}))).run()
    assert bot.names == ["Luna Brava"]


def test_ticketlive_s_fillers_are_no_facts(read):
    fillers = ["Artista por confirmar", "Boletas, fechas y conciertos en Colombia"]
    page = markup.show("Boletas Luna Brava en concierto: 12 marzo 2027, Cali", performer=fillers)
    [event] = read("ticketlive", page, "https://ticketlive.com.co/co/conciertos/luna/")["events"]
    assert (event["time"], event["artists"], event["city"]) == (None, ["Luna Brava"], "Cali")


def test_ticketmaster_s_date_is_in_a_paragraph_where_a_card_has_no_strong(read):
    row = """<div class="grid_element"><a href="/event/{0}"><div class="item_title">{0}</div>
        <div class="details">{1}</div></a></div>"""
    page = row.format("Luna", "<p>12 de Marzo 2027</p>")
    page += row.format("Niebla", "<strong>13 de Marzo 2027</strong><p>Venta: 2 de Marzo</p>")
    assert pick(read("ticketmaster", page)["events"], "date") == [("2027-03-12",), ("2027-03-13",)]


def test_eticketablanca_s_list_may_be_under_its_seller_page(read):
    data = json.dumps({"props": {"pageProps": {"sellerPage": {"events": [NEXT_EVENT]}}}})
    found = read("eticketablanca", f'<script id="__NEXT_DATA__">{data}</script>')
    assert pick(found["events"], "name date time") == [("Luna Brava", "2027-03-12", "19:00")]


def test_tuboleta_s_performance_with_no_name_is_a_warning(read):
    page = '<div class="paragraph-performance-design" data-date="2027-03-06T20:00:00"></div>'
    [warning] = read("tuboleta", page)["warnings"]
    assert "has no name" in warning
