"""A status on a card that no selector names."""

import pytest
from markup import document

NAMES = ["Luna Brava", "Niebla Fina", "Los Guácharos", "Trío Ceiba", "Humo Azul"]
SELECT = {"card": "//article", "name": "h3", "date": ".//time"}
CARD = "<article><h3>{name}</h3><time>{day} de junio de 2029</time><p>Cali</p>{notice}</article>"
BOXED = f"<div><header><img src=i.png>{{notice}}</header>{CARD.replace('{notice}', '')}</div>"


@pytest.fixture
def statuses(kept_facts):
    """A function that gives the first cards a notice each, and reads the statuses by position."""

    def read(*notices, row=CARD, count=5, top=""):
        notices = [*notices, *[""] * count]
        rows = [row.format(name=NAMES[n], day=10 + n, notice=notices[n]) for n in range(count)]
        found = kept_facts(document(f"{top}<main>{''.join(rows)}</main>"), "status", select=SELECT)
        return {n: status for n, (status,) in enumerate(found) if status != "scheduled"}

    return read


@pytest.mark.parametrize("row", [CARD, BOXED])
@pytest.mark.parametrize(
    ("notice", "status"),
    [
        ("<em>Cancelado</em>", "cancelled"),
        ("<div><span><i class=icon></i> ¡AGOTADO!</span></div>", "sold_out"),
        ("<b><span>Evento</span> <span>aplazado</span></b>", "postponed"),
        ("<p>Estado: <b>Cancelado por lluvia</b></p>", "cancelled"),
        ("<a href=/b>Sold out</a>", "sold_out"),
        ("<i>Agotadas las boletas</i>", "sold_out"),
        ("<i>Este evento fue cancelado</i>", "cancelled"),
    ],
)
def test_a_badge_in_a_card_or_its_box_is_read(statuses, row, notice, status):
    assert statuses("", notice, row=row) == {1: status}


@pytest.mark.parametrize("row", [CARD, BOXED])
@pytest.mark.parametrize(
    "notice",
    [
        "<p>Vuelve tras haber <b>agotado</b> dos fechas</p>",
        "<p>Preventa: <b>agotada</b></p>",
        "<table><tr><td>Platea</td><td>$90.000</td><td>Agotado</td></tr></table>",
        "<span>VIP</span><span>Agotado</span>",
        "<b hidden>Cancelado</b>",
        "<div><b class=d-none>Cancelado</b></div>",
        "<div style='display: none'><i>Aviso</i><b>Cancelado</b></div>",
        "<b>No agotado</b>",
        "<p><i>Parqueadero</i><i>Agotado</i></p>",
        "<p><i>Occidental</i><b>Agotado</b></p><p><i>Oriental</i><b>Disponible</b></p>",
        "<select><option>Agotado</option></select>",
    ],
)
def test_a_word_that_is_hidden_or_about_something_else_is_no_badge(statuses, row, notice):
    assert statuses(notice, row=row) == {}


@pytest.mark.parametrize(
    "dates",
    [
        "<div><time>20 de junio de 2029</time><b>Agotado</b></div>",
        "<time>20 de junio de 2029</time><b>Agotado</b>",
    ],
)
def test_one_date_s_notice_is_not_the_whole_card_s(statuses, dates):
    assert statuses(dates) == {}


def test_what_every_card_has_or_a_sold_out_that_most_have_is_the_template_s(statuses):
    assert statuses(*["<b>Cancelado</b>"] * 5) == {}
    assert statuses(*["<b>Agotado</b>"] * 3) == {}
    assert statuses(*["<b>Agotado</b>"] * 2) == dict.fromkeys(range(2), "sold_out")
    assert statuses(*["<b>Cancelado</b>"] * 4) == dict.fromkeys(range(4), "cancelled")


def test_a_lone_card_s_box_does_not_take_in_the_page(statuses):
    assert statuses(count=1, top="<aside><b>Cancelado</b></aside>") == {}
    assert statuses("<b>Cancelado</b>", count=1) == {0: "cancelled"}
    featured = CARD.format(name="Río Manso", day=2, notice="")
    assert statuses(top=f"<header><i>Agotado</i><div>{featured}</div></header>") == {}


def test_an_act_may_be_called_like_a_status(kept_facts):
    rows = [CARD.format(name=name, day=9, notice="") for name in ("Los Agotados", "Luna Brava")]
    assert kept_facts(document("".join(rows)), "status", select=SELECT) == [("scheduled",)] * 2


def test_a_badge_is_read_where_the_date_s_selector_takes_other_texts_too(statuses):
    assert statuses("<time>Cali</time><b>Cancelado</b>") == {0: "cancelled"}
