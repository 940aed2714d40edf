"""What venues' own agendas print: moved shows, closed nights, tickets, masks and translations."""

import pytest
from bots import pick
from markup import CARDS, card, cards, document, index, json_ld, node, show

from oidobot import artist_key, display_title, ends_abroad, read_status, title_artists


@pytest.fixture
def rows(bot, serve):
    def read(page, **settings):
        bot.configure(serve().source(**CARDS | settings))
        found = bot.extract(page, "--source", "sala", "--today", "2027-02-01")["events"]
        return [one for one in found if not one["dropped"]]

    return read


@pytest.mark.parametrize(
    ("text", "shows"),
    [
        ("23 de abril, 8 pm (reprogramado del 12 de marzo, 7 pm)", ["04-23 20:00 scheduled"]),
        ("23 de abril (aplazado desde el viernes 12 de marzo)", ["04-23 None scheduled"]),
        ("12 de marzo, pospuesto por lluvia para el 24 de abril", ["04-24 None scheduled"]),
        ("12/03/2027 - Se traslada al sábado 24/04/2027", ["04-24 None scheduled"]),
        ("Reprogramado: 23 y 24 de abril", ["04-23 None scheduled", "04-24 None scheduled"]),
        ("Reprogramado: 12 de marzo / 26 de abril", []),
        ("12 de marzo / 26 de abril (aplazado)", []),
        ("12 de marzo, aplazado hasta nuevo aviso", ["03-12 None postponed"]),
        ("Boletas a la venta. Viernes 5 de marzo 8 pm", ["03-05 20:00 scheduled"]),
        ("Preventa: 10 de febrero, 10:00. Viernes 5 de marzo", ["03-05 None scheduled"]),
        ("6 de marzo. Preventa: mié. 10 de feb. y 11 de feb.", ["03-06 None scheduled"]),
    ],
)
def test_an_old_date_or_a_sale_s_is_no_show(rows, text, shows):
    found = pick(rows(cards(card("Sol", text))), "date time status")
    assert [f"{day[5:]} {hour} {status}" for day, hour, status in found] == shows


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


def test_a_night_that_is_shut_is_no_concert(rows):
    names = ["Cerrado por evento privado", "Busy", "Fiesta privada - 9 pm", "Circuito Cerrado"]
    assert pick(rows(cards(*(card(name, "5/6/2029") for name in names))), "name") == [(names[-1],)]


def test_kinds_of_ticket_are_one_concert_that_none_of_them_sells_out(bot, serve):
    kinds = ["Entrada general", "Palco x 10 personas", "Abono 2 días", "Preventa"]
    shop = [
        card(f"Marea Alta - {kind}", "5/6/2029", f"/x/{kind}", status="Agotado") for kind in kinds
    ]
    shop.append(card("Combo Totumo | Segunda fecha", "5/6/2029", "/x/combo", status="Agotado"))
    bot.configure(serve({"/": cards(*shop)}).source(**CARDS)).run()
    assert pick(bot.events, "title status") == [
        ("Combo Totumo", "sold_out"),
        ("Marea Alta", "scheduled"),
    ]


def test_a_translation_is_no_second_concert_if_the_source_has_the_spanish_page(bot, serve):
    def page(name, spanish):
        return document(
            head=f'<link rel="alternate" hreflang="es-CO" href="{spanish}">' + json_ld(node(name))
        )

    pages = {"/e/noche": page("Noche", "/e/noche/"), "/e/night": page("Night", "/e/noche")}
    pages["/e/owls"] = page("Owls", "/e/buhos")
    bot.configure(serve({"/": index(*pages), **pages}).source()).run()
    assert bot.names == ["Noche", "Owls"] and "translation" in bot.run("why", "night").out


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


def test_cloudflare_s_mask_is_no_text_and_no_link(rows):
    mask = '<a href="/cdn-cgi/l/email-protection" data-cfemail="5a">[email&#160;protected]</a>'
    page = f'<article><h3>Sol {mask}</h3><time>5/6/2029</time>{mask}<a href="/x">Ver</a></article>'
    assert pick(rows(page), "name url") == [("Sol", "https://sala.example/x")]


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


def test_one_spelling_across_the_feed_but_for_an_edit_s(bot, serve):
    spellings = [
        ("ANA GARCÍA", "SALÓN DEL RÍO"),
        ("Ana García", "Salón del Río"),
        ("Ana Garcia", "Salon del Rio"),
    ]
    sources = [
        serve({"/": show("Canciones", f"2029-06-0{n}", venue, performer=artist)}).source(f"s{n}")
        for n, (artist, venue) in enumerate(spellings, start=1)
    ]
    bot.configure(*sources).run()
    assert pick(bot.events, "artists venue") == [(["Ana García"], "Salón del Río")] * 3
    edit = {"event": bot.events[0]["id"], "set": {"venue": "salón del río"}}
    assert "0 changed" in bot.configure(*sources, edits=[edit]).run("--offline").out
    assert [event["venue"] for event in bot.events][:2] == ["salón del río", "Salón del Río"]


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


def test_suggest_takes_only_the_site_s_links_for_pages_and_a_seller_s_for_tickets(bot):
    row = '<article><h3>{0}</h3><p>{1}/6/2029</p><a href="https://perfil.example/{1}">Oír</a>'
    row += '<a href="https://taquilla.example/{1}">Comprar boletas</a></article>'
    file = bot.folder / "page.html"
    file.write_text(
        "".join(row.format(name, n) for n, name in enumerate(["Sol Alto", "Río Claro"], 1))
    )
    select = bot.run("suggest", file, "--url", "sala.example", "--json").json["source"]["select"]
    assert "url" not in select and "Compra" in select["tickets"]
