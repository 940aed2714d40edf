"""What is read from titles and labels: artists, status, PULEP codes, places."""

import unicodedata

import pytest
from bots import pick, shipped
from markup import CARDS, calendar, card, cards, index, show

from oidobot import (
    artist_key,
    display_title,
    ends_abroad,
    read_city,
    read_pulep,
    read_status,
    title_artists,
    title_status,
)


@pytest.mark.parametrize(
    ("title", "artists"),
    [
        ("LUNA BRAVA | CENIZA - CALI", ["LUNA BRAVA"]),
        ("Luna Brava en Bogotá D.C.", ["Luna Brava"]),
        ("Luna Brava: Gira Ceniza", ["Luna Brava"]),
        ("Luna Brava - Ceniza World Tour 2027", ["Luna Brava"]),
        ("Entradas para Luna Brava en concierto", ["Luna Brava"]),
        ("Luna Brava regresa a Pasto", []),
        ("07 - Cuarteto Yarumo (Perú), cuerdas", ["Cuarteto Yarumo"]),
        ("Dúo Guadua y Trío Yarumo (Chile)", ["Dúo Guadua", "Trío Yarumo"]),
        ("Luna Brava + Niebla Fina + invitado sorpresa", ["Luna Brava", "Niebla Fina"]),
        ("Yarumo/Guadua/ Los Nogales", ["Yarumo", "Guadua", "Los Nogales"]),
        ("AC/DC en concierto", ["AC/DC"]),
        ("Sol & Luna en Cali", ["Sol & Luna"]),
        ("Pedro Totumo y Los Nogales - Gira Ceniza", ["Pedro Totumo y Los Nogales"]),
        ("Ceniza - Ana Totumo", ["Ana Totumo"]),
        ("Concierto de Navidad con la Orquesta Ceiba", ["Orquesta Ceiba"]),
        ("Festival del Río presenta a Niebla Fina", ["Niebla Fina"]),
        ("Yarumo presenta su disco: Ceniza", ["Yarumo"]),
        ("Coro Nogal. Director: Ivo Sauce, Chile", ["Coro Nogal", "Ivo Sauce"]),
        ("Tributo a Luna Brava por Yarumo", ["Yarumo"]),
        ("Ivo Sauce, piano (Chile)", ["Ivo Sauce"]),
        ("Coro Nogal - Director: Ivo Sauce", ["Coro Nogal", "Ivo Sauce"]),
        ("Ivo Sauce, piano: Nocturnos Tardíos", ["Ivo Sauce"]),
        ("Luna Brava en Colombia", ["Luna Brava"]),
        ("Of Rivers and Moss en Cali", ["Of Rivers and Moss"]),
        ("IVO, THE WILLOW | CENIZA", ["IVO, THE WILLOW"]),
        ("Luna Brava / Bogotá", []),
        ("Orquesta Ceiba presenta: Baile de diciembre", ["Orquesta Ceiba"]),
        ("Guadua presenta: Ceniza", []),
        ("Ana Totumo Llega Al Teatro Guadua", ["Ana Totumo"]),
        ("CENIZA | ANA TOTUMO", ["ANA TOTUMO"]),
        ("CENIZA | EL CONCIERTO", []),
        ("GUADUAFEST | CALI", []),
        ("Trío Yarumo + DJ Set", ["Trío Yarumo"]),
        ("Harry Potter en concierto", []),
        ("Techno / House", []),
        ("Ivo Sauce: 100 años", []),
        ("Café con Leche", []),
        ("Música con Sentido", []),
        ("La Magia Llega Al Parque", []),
        ("Veranos en Vivo 2027", []),
        ("Niebla Fina Fin de Gira Ceiba", []),
        ("Ana Salcedo en acústico", ["Ana Salcedo"]),
        ("Ana Salcedo & Her Foxes", ["Ana Salcedo & Her Foxes"]),
        ("Baile del domingo con Ana Sol y los Guácharos", []),
        ("Niebla Fina en vivo en Cali", ["Niebla Fina"]),
        ("Guadua presenta Ceniza", []),
        ("Ceniza Tour Latam", []),
        ("El arte urbano llega al parque", []),
        ("Noche de velitas con los mejores boleros", []),
        ("Cuarteto para el fin del invierno", []),
        ("Trío de Piano", []),
        ("Luna Brava", []),
        ("Luna y Sol en concierto", []),
        ("Luna Brava (Agotado)", []),
        ("CANCELADO | LUNA BRAVA", []),
        ("CENIZA TOUR | LUNA BRAVA", []),
        ("LUNA BRAVA | TRIBUTO", []),
        ("FESTIVAL GUADUA | LUNA BRAVA", []),
        ("CARMEN | ÓPERA", []),
        ("MEDELLÍN | LUNA BRAVA", []),
        ("Navidad en Medellín", []),
        ("Jueves de boleros en vivo", []),
        ("Lo mejor de Luna Brava en concierto", []),
        ("Los éxitos de Luna Brava en vivo", []),
        ("Orquesta en vivo", []),
        ("Mozart en Cartagena", []),
        ("Fuego lento | Obras del Caribe", []),
    ],
)
def test_artists(title, artists):
    assert list(title_artists(title)) == artists


@pytest.mark.parametrize(
    ("title", "status"),
    [
        ("CANCELADO - LUNA BRAVA", "cancelled"),
        ("Luna Brava [Evento aplazado]", "postponed"),
        ("¡Agotado! Luna Brava", "sold_out"),
        ("Luna Brava SOLD OUT", "sold_out"),
        ("CANCELADO Luna Brava", "cancelled"),
        ("Luna Brava - Cancelado por lluvia", "cancelled"),
        ("Luna Brava - Cancelado - Perú" + " y a" * 60 + "?", "cancelled"),
        ("CANCELADO LUNA BRAVA", "cancelled"),
        ("LUNA BRAVA EVENTO APLAZADO", "postponed"),
        ("Amor cancelado", None),
        ("LOS CANCELADOS", None),
        ("Luna Brava - Preventa (AGOTADO)", None),
    ],
)
def test_status_in_a_title(title, status):
    assert title_status(title) == status


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("02 - Trío Sur - MEDELLÍN", "Trío Sur"),
        ("Boletas Luna Brava en concierto: 27 noviembre 2027, Medellín", "Luna Brava en concierto"),
        ("Luna Brava en Envigado (AGOTADO)", "Luna Brava"),
        ("LUNA BRAVA | GIRA CENIZA 2027 - Preventa Banco Guadua", "LUNA BRAVA | GIRA CENIZA 2027"),
        ("Luna Brava - NUEVO LUGAR: Sala Ceiba", "Luna Brava"),
        ("CANCELADO CANCELADO ", "CANCELADO "),
        ("03. Luna Brava l Medellín", "Luna Brava"),
        ("Luna Brava en Medellín, Colombia", "Luna Brava"),
        ("Luna Brava (reprogramado para el 5 de mayo)", "Luna Brava"),
        ("Feria de la Uva 2 OCT 2027", "Feria de la Uva"),
        *[(name, name) for name in ("31 Lunas", "Medellín", "CANCELADO", "Navidad en Medellín")],
        *[(name, name) for name in ("Ceniza - Cali", "Coro de Medellín", "Fiesta del 7 de agosto")],
    ],
)
def test_the_title_for_display(name, title):
    assert display_title(name, "Medellín") == title


@pytest.mark.parametrize(
    ("label", "status"),
    [
        ("Boletas agotadas", "sold_out"),
        ("Comprar entradas", "scheduled"),
        ("SOLD_OUT", "sold_out"),
        ("https://schema.org/EventCancelled", "cancelled"),
        ("No disponible", None),
        ("Casi agotado", None),
        ("Finalizado", None),
        ("Cancelaciones y cambios", None),
    ],
)
def test_status_in_a_field(label, status):
    assert read_status(label) == status


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("Código P.U.L.E.P. No. abc 123", "ABC123"),
        ("PULEP del evento: ABC-123.", "ABC123"),
        ("pulep#ABC123 y PULEP ABC123", "ABC123"),
        ("Placa ABC123", None),
        ("PULEP: ABC1234", None),
        ("PULEP Nro. 123", None),
        ("PULEP: ABC123 / PULEP: DEF456", None),
    ],
)
def test_pulep(text, code):
    assert read_pulep(text) == code


@pytest.mark.parametrize(
    ("text", "city"),
    [
        ("BOGOTA, D.C.", "Bogotá"),
        ("Santiago de Cali", "Cali"),
        ("Av. 3 # 1-20, Cartagena de Indias, BOL", "Cartagena"),
        ("Avenida Medellín 12", None),
    ],
)
def test_city(text, city):
    assert read_city(text) == city


def test_the_venues_table_gives_one_spelling_and_the_city(bot):
    spellings = [
        "MOVISTAR ARENA",
        "Teatro Cafam - Av Car 68 No 90",
        "davi arena",
        "Teatro Colón, Cali",
    ]
    source = {"id": "c", "name": "C", "start": ["https://c.example/"], "cap": 1, **CARDS}
    page = cards(*(card("Grupo", "5/6/2029", venue=venue) for venue in spellings))
    bot.configure(source, venues=shipped()["venues"])
    assert pick(bot.extract(page, "--source", "c")["events"], "venue city") == [
        ("El Corazón de Bogotá - Arena", "Bogotá"),
        ("Teatro Cafam", "Bogotá"),
        ("DAVIarena", "Sabaneta"),
        ("Teatro Colón, Cali", "Cali"),
    ]


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        (show("PARQUEADERO LUNA BRAVA"), "not music"),
        (show("Luna Brava | Transporte"), "not music"),
        (show("Experiencia Luna Brava (no incluye entrada)"), "not music"),
        (show("Luna Brava", eventStatus="https://schema.org/EventMovedOnline"), "not music"),
        (show("Luna Brava", venue="Estacionamiento Norte"), "not music"),
        (show("Luna Brava", **{"@type": "ComedyEvent"}), "not music"),
        (show("Luna Brava", location={"address": {"addressCountry": "EC"}}), "abroad"),
        (show("Luna Brava", location={"address": {"addressLocality": "Quito"}}), "abroad"),
        (show("Luna Brava", "2027-02-28"), "past"),
        (show("Luna Brava", "pronto"), "no date"),
        (show("Luna Brava", "2027-02-28", endDate="2027-03-01"), None),
        (show("Orquesta del Transporte", **{"@type": ["TheaterEvent", "MusicEvent"]}), None),
    ],
)
def test_what_is_left_out(bot, page, reason):
    assert [event["dropped"] for event in bot.extract(page)["events"]] == [reason]


def test_decomposed_accents_give_the_same_feed(bot, serve):
    def decomposed(text):
        return unicodedata.normalize("NFD", text)

    site = serve(
        {
            "/": index("/e/1", "/e/2"),
            "/e/1": show(decomposed("Dúo Frailejón en Medellín")),
            "/e/2": show("Cátedra de verano"),
        }
    )
    added = {"add": {"name": decomposed("Trío Ñandú - Bogotá"), "date": "2030-01-01"}}
    bot.configure(site.source(), exclude=[decomposed("cátedra")], edits=[added]).run()
    assert [(one["title"], one["city"], one["artists"]) for one in bot.events] == [
        ("Dúo Frailejón", "Medellín", ["Dúo Frailejón"]),
        ("Trío Ñandú", "Bogotá", ["Trío Ñandú"]),
    ]


@pytest.mark.parametrize("date", [" / 6 de marzo", " el 6 de marzo", " @ 8 pm", " a las 8:00 pm"])
def test_a_title_keeps_no_loose_end(date):
    assert display_title(f"Rock Ceiba{date}", None) == "Rock Ceiba"


VENUES = [
    {"name": "Sala de Conciertos del Museo Nogal", "city": "Cali"},
    {"name": "Teatro Guadua", "city": "Cali", "aliases": ["El Guadual"]},
    {"name": "Sala Ceiba", "city": "Cali"},
]


@pytest.mark.parametrize(
    ("when", "statuses"),
    [
        ("5/6/2029 CANCELADO", ["cancelled"]),
        ("5/6/2029. Aplazado, nueva fecha por confirmar", ["postponed"]),
        ("Aplazado para el 5/6/2029", ["scheduled"]),
        ("Aplazado del 5 de mayo al 5 de junio de 2029", ["scheduled"]),
        ("5/6/2029 <span hidden><i></i>Cancelado</span>", ["scheduled"]),
        ("<del>5/6/2029</del> Cancelado", ["cancelled"]),
        ("5/6/2029 (agotado) y 6/6/2029", ["scheduled"] * 2),
    ],
)
def test_a_notice_in_the_date_s_field(kept_facts, when, statuses):
    assert kept_facts(cards(card("Sol", when)), "status") == [(status,) for status in statuses]


@pytest.mark.parametrize(
    ("name", "printed", "venues"),
    [
        ("Sol", "Lugar: Sala Nogal", ["Sala Nogal"]),
        ("Sol", "Lugar por confirmar", ["Sala Ceiba"]),
        ("Sol", "undefined", ["Sala Ceiba"]),
        ("Sol", "Sala Nogal y online", ["Sala Nogal y online"]),
        ("Sol", "La Línea", ["La Línea"]),
        ("Sol", "Transmisión en vivo por Facebook", []),
        ("Sol", "https://us02.zoom.us/j/1", []),
        ("Sol (Concierto en línea)", "", []),
        ("Sol - Streaming", "Sala Nogal", ["Sala Nogal"]),
        ("Virtual", "", ["Sala Ceiba"]),
        ("Sol - Cartagena, España", "", []),
    ],
)
def test_what_stands_in_a_hall_s_place(kept_facts, name, printed, venues):
    page = cards(card(name, "5/6/2029", venue=printed))
    assert kept_facts(page, "venue", venue="Sala Ceiba") == [(venue,) for venue in venues]


@pytest.mark.parametrize(
    ("address", "city"),
    [
        ({"addressLocality": "Guatapé, Antioquia"}, "Guatapé"),
        ({"addressLocality": "Chapinero", "addressRegion": "Bogotá D.C."}, "Bogotá"),
        ({"addressLocality": "Chía", "addressRegion": "Bogotá"}, "Chía"),
        ({"addressLocality": "Colombia"}, None),
    ],
)
def test_what_stands_in_a_city_s_place(kept_facts, address, city):
    assert kept_facts(show("Sol", location={"name": "Sala", "address": address}), "city") == [
        (city,)
    ]


@pytest.mark.parametrize(
    ("name", "printed", "venue", "city"),
    [
        ("Sol", "Museo Nogal, Sala de conciertos", VENUES[0]["name"], "Cali"),
        ("Sol", "El Guadual (Feria 2029)", "Teatro Guadua", "Cali"),
        ("Sol", "Teatro Guadua - Sala Alterna", "Teatro Guadua - Sala Alterna", None),
        ("Sol", "Teatro Guadua | Sala Ceiba", "Teatro Guadua | Sala Ceiba", None),
        ("Sol en Neiva", "Teatro Guadua", "Teatro Guadua", "Neiva"),
        ("Sol - Yumbo - Agotado", "el guadual", "Teatro Guadua", "Cali"),
        ("Sol - Se traslada al Teatro Guadua", "Sala Ceiba", None, None),
        ("Sol - Se traslada de la Sala Ceiba a El Guadual", "Sala Ceiba", None, None),
        ("Sol (cambio de lugar: El Guadual)", "Teatro Guadua", "Teatro Guadua", "Cali"),
    ],
)
def test_the_hall_and_the_city(kept_facts, name, printed, venue, city):
    page = cards(card(name, "5/6/2029", venue=printed))
    assert kept_facts(page, "venue city", {"venues": VENUES}) == [(venue, city)]


def test_known_artists_name_bare_titles_and_set_the_spelling(kept_facts):
    names = ["NIEBLA FINA", "Rock a la Niebla - Cali", "Tributo a Niebla Fina", "Bajo niebla fina"]
    page = cards(*(card(name, "5/6/2029") for name in names))
    assert kept_facts(page, "artists", {"artists": ["Niebla Fina", "Rock a la Niebla"]}) == [
        (["Niebla Fina"],),
        (["Rock a la Niebla"],),
        ([],),
        ([],),
    ]


@pytest.mark.parametrize(
    ("label", "status"),
    [
        ("CANCELADO - reembolsos de preventa", "cancelled"),
        ("Aplazado: la preventa sigue siendo válida", "postponed"),
        ("Evento cancelado. En caso de haber comprado, escríbanos", "cancelled"),
        ("En caso de ser cancelado, hay reembolso", None),
        ("Preventa aplazada", None),
        ("Agotado - preventa", None),
        ("No agotado", None),
    ],
)
def test_a_word_about_the_sale_undoes_a_cancellation_only_in_its_clause(label, status):
    assert read_status(label) == status


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("Marea Alta — Casa Totumo", "Marea Alta"),
        ("Marea Alta | SALA CEIBA - Cali", "Marea Alta"),
        ("Marea Alta (Casa Totumo)", "Marea Alta"),
        ("Casa Totumo", "Casa Totumo"),
        ("Casa Totumo - Marea Alta", "Casa Totumo - Marea Alta"),
        ("Marea Alta - Festival Guadua", "Marea Alta - Festival Guadua"),
    ],
)
def test_the_site_s_name_is_no_part_of_a_title(name, title):
    assert display_title(name, "Cali", "Sala Ceiba", "Casa Totumo", "Festival Guadua") == title


@pytest.mark.parametrize(
    ("place", "is_abroad"),
    [
        ("Parque del Guadual, Cuba", False),
        ("Sala Ceiba, Calle 70 # 25-10, Cuba", False),
        ("Sala Ceiba, Pereira, Cuba", False),
        ("Sala Ceiba, Zaragoza, España", True),
        ("Madrid, España", True),
    ],
)
def test_one_foreign_name_is_a_district_of_the_source_s_city(place, is_abroad):
    assert ends_abroad(place, "Pereira") == is_abroad and ends_abroad(place)


KNOWN = {artist_key(name): name for name in ["Yarumo", "Marea Alta", "Sol & Luna", "Nogal"]}


@pytest.mark.parametrize(
    ("title", "artists"),
    [
        ("YARUMO", ["Yarumo"]),
        ("Yarumo Sinfónico", []),
        ("Yarumo 20 años", ["Yarumo"]),
        ("Yarumo en Sala Ceiba", ["Yarumo"]),
        ("Marea Alta Desenchufada", []),
        ("YARUMO Y NOGAL | CALI", ["Yarumo", "Nogal"]),
        ("Niebla Fina + Nogal + invitados", ["Niebla Fina", "Nogal"]),
        ("Noche de jazz con Marea Alta", ["Marea Alta"]),
        ("Marea Alta Quiroga en concierto", ["Marea Alta Quiroga"]),
        ("Lo mejor de Marea Alta y Nogal", []),
        ("Lo mejor de: Marea Alta", []),
        ("Especial Marea Alta y Nogal", []),
        ("RITA CANTA A MAREA ALTA Y NOGAL", []),
        ("Karaoke: Marea Alta", []),
        ("After Party - Marea Alta", []),
        ("Marea Alta & Leyendas Experience", []),
        ("Sol & Luna x Yarumo", ["Sol & Luna", "Yarumo"]),
        ("Yarumo Eléctrico", []),
        ("Marea Alta de Verano", []),
        ("Yarumo y los Vientos", []),
        ("Tributo: Yarumo", []),
        ("LA CEIBA | MEDELLÍN", []),
        ("Niebla Fina en Sala Ceiba", []),
    ],
)
def test_a_known_artist_and_an_unknown_name(title, artists):
    assert list(title_artists(title, known=KNOWN)) == artists


def test_a_place_that_repeats_the_show_s_name_is_no_venue(kept_facts):
    page = cards(card("Luna Brava en vivo", "9/6/2029", venue="LUNA BRAVA - EN VIVO"))
    assert kept_facts(page, "venue") == [(None,)]


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("<b>Luna</b> Brava", "Luna Brava"),
        ("<P><span style='color: rgb(1, 2, 3)'>Luna Brava</span><br /></P>", "Luna Brava"),
        ("Te <3 Salsa", "Te <3 Salsa"),
        ("Luna <A Capella>", "Luna <A Capella>"),
    ],
)
def test_common_tags_are_no_part_of_a_name_or_a_place(kept_facts, written, name):
    hall = written.replace("Luna", "Sala").replace("Te", "Bar")
    event = [f"SUMMARY:{written}", "DTSTART:20290609", f"LOCATION:{hall}"]
    expected = [(name, name.replace("Luna", "Sala").replace("Te", "Bar"))]
    assert kept_facts(calendar(event), "name venue", extract="ical") == expected
    assert kept_facts(show(written, venue=hall), "name venue", extract="schema") == expected


@pytest.mark.parametrize(
    ("name", "is_kept"),
    [
        ("Programación musical de junio", False),
        ("Sala Ceiba – Cartelera junio 2029", False),
        ("Programación del Festival Guadua", True),
        ("Temporada de junio", True),
        ("Conciertos de junio", False),
        ("Conciertos de temporada", True),
        ("Luna Brava: conciertos de junio", True),
    ],
)
def test_a_period_s_programme_is_no_concert(kept_facts, name, is_kept):
    page = cards(card(name, "1 al 30 de junio de 2029", venue="Sala Ceiba"))
    assert len(kept_facts(page, "name")) == is_kept


@pytest.mark.parametrize("has", ["Parqueadero gratis", "Transporte incluido"])
def test_a_show_that_says_it_has_an_add_on_is_kept(kept_facts, has):
    assert kept_facts(cards(card(f"Niebla Fina - {has}", "9/6/2029")), "date") == [("2029-06-09",)]


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("Festival 7 de Agosto", "Festival 7 de Agosto"),
        ("Gran Concierto 20 de Julio - Cali", "Gran Concierto 20 de Julio"),
        ("Festival Guadua 7 de Agosto", "Festival Guadua"),
        ("Noche de Jazz - 9 de junio", "Noche de Jazz"),
    ],
)
def test_a_date_stays_in_a_title_after_only_generic_words(kept_facts, name, title):
    assert kept_facts(cards(card(name, "9/6/2029")), "title") == [(title,)]


@pytest.mark.parametrize(
    ("title", "artists"),
    [
        ("Simón Yarumo & Big Band", ("Simón Yarumo",)),
        ("Simón Yarumo + Orquesta Sinfónica", ("Simón Yarumo",)),
        ("DESCUBRIENDO LA ORQUESTA", ()),
        ("Yarumo Big Band", ("Yarumo Big Band",)),
        ("Orquesta La Ceiba", ("Orquesta La Ceiba",)),
    ],
)
def test_a_bare_kind_of_ensemble_is_no_artist(title, artists):
    assert title_artists(title) == artists
