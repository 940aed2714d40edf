from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pytest
from bots import pick
from hypothesis import given
from hypothesis import strategies as st
from markup import CARDS, card, cards

from oidobot import read_dates

TODAY = date(2027, 3, 1)


def read(text, today=TODAY, times="offset"):
    shows = read_dates(text, today, ZoneInfo("America/Bogota"), times)
    parts = ([one.date, one.time, one.end_date and f"to {one.end_date}"] for one in shows)
    return ", ".join(" ".join(filter(None, part)) for part in parts).replace("2027-", "")


def table(text):
    return [tuple(cell.strip() for cell in line.split("=>")) for line in text.strip().splitlines()]


@pytest.mark.parametrize(
    ("text", "shows"),
    table("""
    VIERNES 12 DE MARZO DEL 2027                            => 03-12
    vie. 12 mar. 2027, 20:30 h                              => 03-12 20:30
    12-mar-27                                               => 03-12
    12/Mar/2027 8PM                                         => 03-12 20:00
    12-03-2027 20h30                                        => 03-12 20:30
    12.03.27 8.30 p.m.                                      => 03-12 20:30
    12 / 03 / 2027                                          => 03-12
    12.03                                                   => 03-12
    12 de marzo 19.30                                       => 03-12 19:30
    12 de marzo 8.10 pm                                     => 03-12 20:10
    2028, 12 de marzo                                       => 2028-03-12
    Viernes 12 (8 pm) y sábado 13 (6 pm) de marzo           => 03-12 20:00, 03-13 18:00
    12 . 03 . 2027                                          => 03-12
    Jueves a sábado, del 4 al 27 de marzo                   => 03-04 to 03-27
    Viernes y sábado 5 y 6 de marzo                         => 03-05, 03-06
    Aplazado del 5 de marzo al 13 de mayo                   => 05-13
    Reprogramado del viernes 5 de marzo para el 13 de mayo  => 05-13
    13 de mayo (boletas desde el 5 de marzo)                => 05-13
    Boletas desde $50.000, 13 de mayo                       => 05-13
    13 de marzo, Plaza 20 de Julio, 4 pm                    => 03-13 16:00
    Salsa al Parque 7 de agosto                             => 08-07
    20270312                                                => 03-12
    Sábado, Sáb 9 de enero                                  => 01-09
    12MAR                                                   => 03-12
    12 - Marzo - 2027                                       => 03-12
    2027/03/12                                              => 03-12
    12 de marzo de 2.027                                    => 03-12
    1° de mayo                                              => 05-01
    1.º de mayo                                             => 05-01
    1ro de mayo a las ocho y media de la noche              => 05-01 20:30
    primero de mayo, 7 de la noche                          => 05-01 19:00
    Marzo 12 de 2027 - 8:00 P. M.                           => 03-12 20:00
    Marzo 12 - 8 pm                                         => 03-12 20:00
    Marzo 12, 18 años                                       => 03-12
    Friday, March 12th, 2027 7:30 PM                        => 03-12 19:30
    Fri, 12 Mar 2027 01:00:00 GMT                           => 03-11 20:00
    Sept. 4                                                 => 09-04
    Mar 9                                                   => 03-09
    Mar 9 Mar                                               => 03-09
    9 Mar Mar 9 Mar                                         => 03-09
    Mar, Mar 9                                              => 03-09
    Mar. 6 de abril                                         => 04-06
    Mar 06/04                                               => 04-06
    Mar 6 y Mié 7 de abril                                  => 04-06, 04-07
    Mar 9 - Mar 11                                          => 03-09 to 03-11
    Mar 28 - Abr 2                                          => 03-28 to 04-02
    9 Mar Mar 9 Mar hasta 11 Mar Jue 11 Mar                 => 03-09 to 03-11
    12 Mar Vie 14 Mar Dom                                   => 03-12, 03-14
    Mañana 02/03 Miércoles 03/03 Jueves 04/03               => 03-02, 03-03, 03-04
    12 de marzo (viernes)                                   => 03-12
    12 de marzo, sábado 13 de marzo                         => 03-12, 03-13
    Marzo 12, 13 y 14 de 2027                               => 03-12, 03-13, 03-14
    Marzo 31 y abril 1                                      => 03-31, 04-01
    12 - 13 - 14 de marzo                                   => 03-12, 03-13, 03-14
    12/13 de marzo                                          => 03-12, 03-13
    12, 13 de marzo y 2, 3 de abril                         => 03-12, 03-13, 04-02, 04-03
    12 y 13/03/2027                                         => 03-12, 03-13
    12-14 marzo                                             => 03-12 to 03-14
    Marzo 12 al 14                                          => 03-12 to 03-14
    del viernes 12 al domingo 14 de marzo, 8 pm             => 03-12 20:00 to 03-14
    del 30 al 2 de mayo                                     => 04-30 to 05-02
    Desde el 12 de marzo hasta el 3 de abril                => 03-12 to 04-03
    Entre el 12 y el 14 de marzo                            => 03-12 to 03-14
    12/03 - 14/03                                           => 03-12 to 03-14
    12/03/2027-14/03/2027                                   => 03-12 to 03-14
    Del 1 al 30 de abril, viernes y sábados                 => 04-01 to 04-30
    12 al 14 y 19 al 21 de marzo                            => 03-12 to 03-14, 03-19 to 03-21
    28 de diciembre al 3 de enero de 2028                   => 12-28 to 2028-01-03
    10 de noviembre al 20 de marzo                          => 2026-11-10 to 03-20
    31 de diciembre de 2027 y 1 de enero                    => 12-31, 2028-01-01
    15 de enero y 20 de marzo                               => 01-15, 03-20
    12 de marzo 9 pm - 13 de marzo 3 am                     => 03-12 21:00
    12 de marzo 9 pm - 13 de marzo 6 am                     => 03-12 21:00
    12 de marzo, 3:00 pm y 8:00 pm                          => 03-12 15:00, 03-12 20:00
    12 de marzo, 5 y 8 p. m.                                => 03-12 17:00, 03-12 20:00
    12 de marzo 11 am, 3 pm y 6 pm                          => 03-12 11:00, 03-12 15:00, 03-12 18:00
    12 y 13 de marzo, 8 pm                                  => 03-12 20:00, 03-13 20:00
    viernes 12, 8 pm y sábado 13 de marzo, 6 pm             => 03-12 20:00, 03-13 18:00
    12 de marzo 8 pm / 13 de marzo 6 pm                     => 03-12 20:00, 03-13 18:00
    marzo 12 @ 8:00 pm - marzo 14 @ 11:00 pm                => 03-12 20:00 to 03-14
    8:00 p. m. | 12 de marzo                                => 03-12 20:00
    8:00 p. m. - 12 de marzo                                => 03-12 20:00
    12 de marzo de 7 a 9 pm                                 => 03-12 19:00
    12 de marzo, 10:00 - 1:00 pm                            => 03-12 10:00
    12 de marzo, de 8 pm a 2 am                             => 03-12 20:00
    12 de marzo hasta las 2 am                              => 03-12
    12 de marzo, entre las 2 pm y las 7 pm                  => 03-12 14:00
    12 de marzo, 8 pm (puertas 6 pm)                        => 03-12 20:00
    12 de marzo, 6 pm puertas / 8 pm show                   => 03-12 20:00
    12 de marzo. Show: 9 pm. Apertura: 7 pm                 => 03-12 21:00
    12 de marzo, ingreso al evento 6 pm, inicio 8 pm        => 03-12 20:00
    12 de marzo, puertas 7 pm                               => 03-12 19:00
    12 de marzo, 12 del mediodía                            => 03-12 12:00
    12 de marzo, 12:30 m                                    => 03-12 12:30
    12 de marzo, 12 de la noche                             => 03-12
    12 de marzo 00:00                                       => 03-12
    12 de marzo 8:00                                        => 03-12
    12 de marzo a las 8                                     => 03-12
    12 de marzo 25:00                                       => 03-12
    12 de marzo, duración 2 horas                           => 03-12
    12 de marzo, 8 pm, duración 1h30                        => 03-12 20:00
    Sala 2, 12 de marzo                                     => 03-12
    12 de marzo · Calle 10 # 5-32 · $50.000                 => 03-12
    Teatro Julio Mario Santo Domingo 12 de marzo            => 03-12
    12 de marzo, 8 pm. Preventa: 2 de marzo 10 am           => 03-12 20:00
    12 de marzo, nueva fecha: 9 de abril                    => 04-09
    Antes 12 de marzo, ahora 9 de abril                     => 04-09
    30 de enero                                             => 01-30
    29 de enero                                             => 2028-01-29
    29 de febrero                                           => 2028-02-29
    jueves 12 de marzo                                      => 2026-03-12
    domingo 12 de marzo                                     => 2028-03-12
    lunes 12 de marzo                                       =>
    Hasta el 12 de marzo                                    =>
    Preventa: martes 2 de marzo                             =>
    03/25/2027                                              =>
    marzo de 2027                                           =>
    Todos los viernes 8 pm                                  =>
    Mañana                                                  => 03-02
    ¡Hoy! 8:00 p. m.                                        => 03-01 20:00
    Esta noche a las 9 pm                                   => 03-01 21:00
    10 de la mañana                                         =>
    Hoy, 12 de marzo                                        => 03-12
    12 y 13 de marzo. Viernes 8 pm, sábado 6 pm             => 03-12 20:00, 03-13 18:00
    11, 12 y 14 de marzo, jueves a sábado 8 pm              => 03-11 20:00, 03-12 20:00, 03-14
    1 y 2 de mayo. Hora 1 de mayo 3 pm                      => 05-02, 05-01 15:00
    1 y 2 de mayo. 1 de mayo 3 pm, 2 de mayo 11 am          => 05-01 15:00, 05-02 11:00
    12 de marzo 2 pm - 13 de marzo 12 m                     => 03-12 14:00
    12 de marzo 1 pm - 13 de marzo 6 am                     => 03-12 13:00 to 03-13
    """),
)
def test_a_printed_date(text, shows):
    assert read(text) == shows


@pytest.mark.parametrize(
    ("times", "text", "shows"),
    table("""
    offset => 2027-03-13T01:00:00.000Z      => 03-12 20:00
    offset => 2027-03-12T20:00              => 03-12 20:00
    offset => 2027-03-12 20:00:00 -0500     => 03-12 20:00
    offset => 2027-03-12 8:00 pm            => 03-12 20:00
    offset => 2027-03-12 20:00-22:00        => 03-12 20:00
    offset => 2027-3-12T20:00+1:00          => 03-12 14:00
    offset => 20270312T200000               => 03-12 20:00
    offset => 2027-03-12T00:00:00Z          => 03-12
    offset => 2027-03-12T05:00:00Z          => 03-12
    offset => 2027-3-12T10-10-00-00         => 03-12
    offset => 2027-03-12T20:00+5.5:00       => 03-12
    offset => 2027-03-12T31:00              => 03-12
    offset => 2027-02-30T20:00              =>
    offset => 0001-01-01T00:00:00           =>
    offset => 1970-01-01T00:00:00Z          => 1970-01-01
    local  => 2027-03-12T20:00:00Z          => 03-12 20:00
    utc    => 2027-03-13T01:00              => 03-12 20:00
    utc    => 2027-03-13T00:00:00Z          => 03-12 19:00
    utc    => 2027-03-13                    => 03-13
    none   => 2027-03-12T20:00:00Z          => 03-12
    none   => 2027-03-12 , 8 pm             => 03-12 20:00
    none   => 2027-03-12T01:00Z , 8 pm      => 03-12 20:00
    """),
)
def test_a_machine_date(times, text, shows):
    assert read(text, times=times) == shows


@pytest.mark.parametrize(
    ("field", "times"),
    [
        ("Hora 1 de mayo 3:00 pm y 5:00 pm", ["15:00", "17:00", None]),
        ("Sábado 8 pm, domingo 6 pm", ["20:00", "18:00"]),
        ("8 pm sábado / 6 pm domingo", ["20:00", "18:00"]),
        ("Sábado 5 y 8 pm", ["17:00", "20:00", None]),
        ("1 y 2 de mayo, 8 pm", ["20:00", "20:00"]),
    ],
)
def test_a_time_field_that_names_its_days(field, times):
    shows = read_dates("1 y 2 de mayo", TODAY, ZoneInfo("America/Bogota"), "offset", field)
    assert [show.time for show in shows] == times


MONTHS = """enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre
    diciembre""".split()
WEEKDAYS = "lunes martes miércoles jueves viernes sábado domingo".split()
DAY_FORMS = [
    "{weekday}, {d.day} de {month} de {d.year}",
    "{weekday:.3}. {d.day} {month:.3}. {d.year}",
    "{weekday:.3} {d:%d/%m/%Y}",
    "{d:%d.%m.%y}",
    "{d:%Y-%m-%d}",
    "{month} {d.day} de {d.year}",
    "{weekday} {month} {d.day}",
    "{d.day} {month:.3} {weekday:.3}",
    "{d:%a, %b %d, %Y}",
    "{d.day} de {month}",
    "{d:%d/%m}",
]
TIME_FORMS = [
    ", {t:%H:%M}",
    " - {t:%I:%M %p}",
    " a las {hour}:{t:%M} {half}.\xa0m.",
    " | {t:%Hh%M}",
]
DAYS = st.dates(TODAY - timedelta(30), TODAY + timedelta(330))
CASES = st.sampled_from([str, str.upper, str.title])


def write(form, day):
    return form.format(d=day, weekday=WEEKDAYS[day.weekday()], month=MONTHS[day.month - 1])


def short(day):
    return str(day).replace("2027-", "")


@given(DAYS, st.times(), st.sampled_from(DAY_FORMS), st.sampled_from(TIME_FORMS), CASES)
def test_any_form_of_a_date_reads_back(day, clock, day_form, time_form, case):
    hour = time_form.format(t=clock, hour=clock.hour % 12 or 12, half="ap"[clock.hour >= 12])
    expected = f"{short(day)} {clock:%H:%M}".removesuffix(" 00:00")
    assert read(case(write(day_form, day) + hour)) == expected


@given(DAYS, st.integers(1, 25), st.sampled_from(DAY_FORMS), CASES)
def test_any_form_of_a_range_or_a_list_reads_back(last, length, form, case):
    first = last - timedelta(length)
    one, other = write(form, first), write(form, last)
    assert read(case(f"del {one} al {other}")) == f"{short(first)} to {short(last)}"
    assert read(case(f"{one} y {other}")) == f"{short(first)}, {short(last)}"


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("Horario de atención: 10:00 a. m. a 6:00 p. m.", None),
        ("Taquilla abierta desde las 2:00 p. m.", None),
        ("Taquilla de 10 a 1 pm y 2 pm a 6 pm", None),
        ("Restaurante desde las 12 m, música 9 pm", "21:00"),
        ("Taquilla 2 pm. Show 8 pm", "20:00"),
        ("Boletas en taquilla. Hora: 8 pm", "20:00"),
        ("Boletas en taquilla | 8 pm", "20:00"),
        ("Boletas en taquilla, concierto 8 pm", "20:00"),
        ("Abrimos a las 5:00 p. m. Música en vivo desde las 9:00 p. m.", "21:00"),
        ("De 19 a 22 h", "19:00"),
        ("de 19 a 21:30 horas", "19:00"),
        ("entre 20 y 23 h", "20:00"),
        ("de 8 a 22 h", None),
    ],
)
def test_the_houses_own_hours_and_the_end_of_a_span_are_not_the_shows(text, time):
    shows = read_dates(f"12 de marzo de 2027. {text}", TODAY, ZoneInfo("America/Bogota"), "offset")
    assert [(show.date, show.time) for show in shows] == [("2027-03-12", time)]


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("26 y 27 de marzo - 3, 4 y 5 de abril", ["03-26", "03-27", "04-03", "04-04", "04-05"]),
        ("27 de marzo - 3 y 4 de abril", ["03-27", "04-03", "04-04"]),
        ("27 de marzo - 3 de abril", ["03-27"]),
    ],
)
def test_a_dash_between_two_months_lists_is_no_range(text, days):
    shows = read_dates(text, TODAY, ZoneInfo("America/Bogota"), "offset")
    assert [show.date[5:] for show in shows] == days


@pytest.mark.parametrize(
    ("printed", "coming"),
    [
        ("3 Nov,21 Dic,9 Ene,13 Feb,6 Mar,2 Abr", ["2027-03-06", "2027-04-02"]),
        ("2 Abr,6 Mar,13 Feb,9 Ene,21 Dic", ["2027-04-02", "2027-03-06"]),
        ("20 Oct,6 Mar,2 Abr,9 Abr", ["2027-10-20", "2027-03-06", "2027-04-02", "2027-04-09"]),
        ("9 Ene,6 Mar,2 Abr", ["2028-01-09", "2027-03-06", "2027-04-02"]),
        ("9/1/2028,6 Mar,2 Abr,9 Abr", ["2028-01-09", "2027-03-06", "2027-04-02", "2027-04-09"]),
    ],
)
def test_past_shows_at_a_listing_s_early_end(kept_facts, printed, coming):
    rows = (card(f"Grupo {n}", day) for n, day in enumerate(printed.split(",")))
    assert kept_facts(cards(*rows), "date") == [(day,) for day in coming]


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
def test_an_old_date_or_a_sale_s_is_no_show(kept_rows, text, shows):
    found = pick(kept_rows(cards(card("Sol", text))), "date time status")
    assert [f"{day[5:]} {hour} {status}" for day, hour, status in found] == shows


@pytest.mark.parametrize(
    ("text", "shows"),
    table("""
    20 Nov 26                                               => 2026-11-20
    vie 20 de noviembre del 26 - 20:30                      => 2026-11-20 20:30
    5 Mar 28 a las 8 p. m.                                  => 2028-03-05 20:00
    20 Nov 26 | Sala Ceiba                                  => 2026-11-20
    20 Nov 26 - 22 Nov 26                                   => 2026-11-20 to 2026-11-22
    6 de marzo 30 cupos                                     => 03-06
    6 de marzo 10 - 11 pm                                   => 03-06 22:00
    6 de marzo 14, 21 y 28 de abril                         => 03-06, 04-14, 04-21, 04-28
    Marzo 6 Abril 20                                        => 03-06, 04-20
    """),
)
def test_two_digits_are_a_year_only_before_a_time_or_a_separator(text, shows):
    assert read(text) == shows


@pytest.mark.parametrize("sets", ["1er set 8 pm, 2do set 10 pm", "Set 1: 8 pm", "1º set 8 pm"])
def test_a_set_is_not_september(sets):
    assert read(f"6 de marzo, {sets}") == "03-06 20:00" and read("5 set. 2027") == "09-05"


@pytest.mark.parametrize(
    "street",
    [
        "Av. 1 de Mayo # 40-20",
        "Av. 1° de Mayo",
        "Avenida Primero de Mayo",
        "Calle 7 de Agosto",
        "Av. Boyacá con Primero de Mayo",
        "Carrera 50 con la 1 de Mayo",
    ],
)
def test_a_street_is_no_date(street):
    assert read(f"6 de marzo, {street}") == read(f"{street}, 6 de marzo") == "03-06"


@pytest.mark.parametrize(
    ("printed", "days"),
    [
        (["03/12/2027", "03/19/2027", "04/04/2027"], [None, None, "04-04"]),
        (["03/12 8 pm", "03/19 8 pm"], [None, None]),
        (["05/03/2027", "03/19/2027", "26/03/2027"], ["03-05", None, "03-26"]),
        (["05/03/2027", "12/13 de marzo"], ["03-05", "03-12", "03-13"]),
        (["Sáb 03/06/2027", "Jue 03/06/2027"], [None, "06-03"]),
    ],
)
def test_figures_that_may_put_the_month_first_give_no_date(bot, printed, days):
    source = {"id": "s", "name": "S", "start": ["https://sala.example/p"], "cap": 1, **CARDS}
    page = cards(*(card(f"Grupo {n}", text) for n, text in enumerate(printed)))
    found = bot.configure(source).extract(page, "--source", "s", "--today", "2027-03-01")
    assert [one["date"] and one["date"][5:] for one in found["events"]] == days
    assert len(found["warnings"]) == days.count(None)


@pytest.mark.parametrize("own", ["(domingos, a las 17:00 horas)", "y domingo 5 pm"])
def test_a_weekday_s_own_time_leaves_the_usual_one_to_the_other_days(own):
    shows = "03-12 20:00, 03-13 20:00, 03-14 17:00"
    assert read(f"12, 13 y 14 de marzo de 2027. 20:00 horas {own}") == shows


@pytest.mark.parametrize("day", ["7 Marzo 2027 -", "7 de marzo |", "07/03/2027 -"])
def test_a_span_of_hours_after_a_separator_starts_at_its_first(day):
    assert read(f"{day} 15 a 21 hrs") == "03-07 15:00"


@pytest.mark.parametrize(
    "link", ["/c/Bogot%C3%A1/2027-03-12", "/e/7/2027-03-12/", "/12%20de%20marzo"]
)
def test_a_date_in_a_link(link):
    assert read(link) == read(f"https://sala.example{link}") == "03-12"
