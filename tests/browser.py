"""The pages in Chromium, which has to be on the PATH. `launch.py browser` runs this."""

import shutil
from types import SimpleNamespace

import extruct
import pytest
from axe_playwright_python.sync_playwright import Axe
from bots import shipped
from markup import document, json_ld, node
from playwright.sync_api import expect, sync_playwright
from sites import Answer


def concert(name, day, city="Cali", venue="Sala Ceiba", **more):
    place = {"name": venue, "address": {"addressLocality": city}}
    return node(name, f"2027-{day}T20:00", location=place, url=f"/x/{name}", **more)


SHOWS = [  # 1 March is a Monday
    concert("02 - D'Aquí - MEDELLÍN", "03-01", "Sabaneta", description="PULEP ABC123"),
    concert("AC/DZ", "03-02", "Bogotá", "Movistar Arena", eventStatus="EventCancelled"),
    concert("Temporada Nogal", "03-03", endDate="2027-04-30"),
    concert("Festival Guadua", "03-04", endDate="2027-03-06"),
    concert("Taquilla Loca", "03-07", offers={"availability": "SoldOut"}),
    concert("Niebla Fina", "03-09", eventStatus="EventPostponed"),
    concert("Trío Sur", "05-10", "Pasto", "Teatro Colón") | {"startDate": "2027-05-10"},
    concert("Orquesta de Colonia", "05-12", "Pasto", "Teatro Julio Santo Domingo"),
    *(concert(f"Yarumo {n}", f"06-{1 + 7 * (n % 4):02}") for n in range(100, 140)),
]
TWIN = concert("Gemelo", "05-12", "Pasto")
GENRES = {"clásica": {"words": ["orquesta"]}, "jazz": {"words": ["trío", "niebla"]}}


class Files(dict):
    def get(self, path, default):
        return super().get(path.split("?")[0], default)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or pytest.fail("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def guide(browser, bot, serve):
    """Ten days ago, Taquilla Loca was not listed, Trío Sur had another date, and a twin."""
    earlier = [one for one in SHOWS if one["name"] not in ("Taquilla Loca", "Trío Sur")]
    earlier += [SHOWS[6] | {"startDate": "2027-05-03"}, TWIN]
    seller, settings = serve({"/": document(json_ld(earlier))}), shipped()
    source = seller.source(name="Taquilla Sur", follow=[])
    settings = {"identity": settings["identity"], "venues": settings["venues"], "genres": GENRES}
    bot.configure(source, **settings).run(day=-10)
    ids = {one["title"]: one["id"] for one in bot.events}
    edit = {"same": [ids["Orquesta de Colonia"], ids["Gemelo"]]}
    site, errors, contexts = serve(), [], []

    def build(shows, day):
        """A day's pass, after which the site serves the new files."""
        seller.pages["/"] = document(json_ld([*shows, TWIN]))
        bot.configure(source, **settings, edits=[edit]).run(day=day)
        ids.update((one["title"], one["id"]) for one in bot.events)
        site.pages = Files()
        for file in bot.public.rglob("*.*"):
            kind = {".html": "text/html", ".ics": "text/calendar"}.get(file.suffix, "text/plain")
            answer = Answer(200, file.read_bytes(), {"Content-Type": kind})
            site.pages[f"/{file.relative_to(bot.public)}"] = answer

    def visit(address="index.html", now="2027-03-02T03:00Z", width=375, **options):
        """By default it is still 1 March in Bogotá, and no longer where the browser is."""
        path = address.removeprefix(f"{site.url}/")
        size = {"width": width, "height": 700}
        contexts.append(browser.new_context(viewport=size, timezone_id="Asia/Tokyo", **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.clock.set_fixed_time(now)
        page.goto(f"{site.url}/{path}")
        return page

    build(SHOWS, day=0)
    yield SimpleNamespace(visit=visit, build=build, ids=ids)
    for context in contexts:
        context.close()
    assert errors == []


def changed(changes):
    """The shows with some of them changed, by name. None takes one off."""
    kept = (one for one in SHOWS if changes.get(one["name"], {}) is not None)
    return [one | changes.get(one["name"], {}) for one in kept]


def titles(page):
    return page.locator(".title:visible")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("daqui", ["D'Aquí"]),
        ("d´aquí, medellin", ["D'Aquí"]),
        ("abc-123", ["D'Aquí"]),
        ("acdz", ["AC/DZ"]),
        ("Movistar", ["AC/DZ"]),
        ("taquilla", ["Taquilla Loca"]),
        ("domingo", ["Orquesta de Colonia"]),
        ("julio", ["Orquesta de Colonia"]),
        ("clasica", ["Orquesta de Colonia"]),
    ],
)
def test_a_search(guide, query, found):
    page = guide.visit()
    page.get_by_label("Buscar").fill(query)
    expect(titles(page)).to_have_text(found)


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ("fecha=hoy", ["D'Aquí"]),
        ("fecha=manana", ["AC/DZ"]),
        ("fecha=finde", ["Temporada Nogal", *["Festival Guadua"] * 2, "Taquilla Loca"]),
        ("fecha=dia&dia=2027-04-20", ["Temporada Nogal"]),
        ("ciudad=medellin&fecha=nunca", ["D'Aquí"]),
        ("ciudad=Medellín", ["D'Aquí"]),
        ("ciudad=neiva", []),
        ("ciudad=cali&fecha=quincena&genero=jazz", ["Niebla Fina"]),
        ("lugar=Teatro+Colón", ["Trío Sur"]),
        ("genero=clasica", ["Orquesta de Colonia"]),
        ("genero=tango", []),
        ("nuevo=1", ["Taquilla Loca", "Trío Sur"]),
    ],
)
def test_the_filters_in_an_address(guide, filters, found):
    expect(titles(guide.visit(f"index.html?{filters}"))).to_have_text(found)


def test_filters_can_be_shared_gone_back_from_and_cleared(guide):
    page = guide.visit()
    page.get_by_label("Ciudad").select_option("bogota")
    page.get_by_label("Buscar").press_sequentially("nadie")
    expect(page.get_by_text("No hay conciertos para «nadie» en Bogotá.")).to_be_visible()
    page.go_back()
    expect(titles(page)).to_have_text(["AC/DZ"])
    expect(titles(guide.visit(page.url))).to_have_text(["AC/DZ"])
    page.go_forward()
    page.get_by_role("button", name="Quitar la búsqueda (1)").click()
    expect(titles(page)).to_have_text(["AC/DZ"])
    page.get_by_label("Ciudad").select_option("")
    expect(page.get_by_role("status")).to_have_text(f"{len(SHOWS)} conciertos")
    assert page.url.endswith("index.html")


def is_clear_of_the_bar(page, element):
    bar, box = page.get_by_role("search").bounding_box(), element.bounding_box()
    return bar["y"] + bar["height"] <= box["y"] + 1 < 700


def test_a_concert_s_link_shows_it_whatever_the_filters(guide):
    for filters in ("", "?ciudad=bogota"):
        page = guide.visit(f"index.html{filters}#c-{guide.ids['Yarumo 121']}")
        assert is_clear_of_the_bar(page, page.get_by_text("Yarumo 121"))
    expect(guide.visit("index.html#c-0").get_by_text("ya no está")).to_be_visible()


def test_results_and_the_focus_stay_in_view(guide):
    page = guide.visit()
    page.locator("footer a").first.focus()
    for _ in range(30):
        page.keyboard.press("Shift+Tab")
        assert is_clear_of_the_bar(page, page.locator(":focus"))
    page.get_by_label("Ciudad").select_option("cali")
    assert is_clear_of_the_bar(page, titles(page).first)


def test_a_page_that_is_days_old_hides_what_has_passed_and_says_so(guide):
    page = guide.visit("index.html?ciudad=cali&fecha=semana", now="2027-03-06T15:00Z")
    expect(titles(page)).to_have_text(
        ["Temporada Nogal", "Festival Guadua", "Taquilla Loca", "Niebla Fina"]
    )
    expect(page.get_by_text("sin actualizarse")).to_be_visible()
    expect(guide.visit().get_by_text("sin actualizarse")).to_be_hidden()


def test_every_concert_is_listed_with_scripts_off(guide):
    page = guide.visit(java_script_enabled=False)
    assert set(titles(page).all_inner_texts()) == set(guide.ids) - {"Gemelo"}


def test_a_city_can_be_subscribed_to_and_one_concert_added(guide):
    page = guide.visit()
    page.get_by_text("Llévela a su calendario").click()
    link = page.get_by_label("Suscribirse: Medellín").get_attribute("href")
    assert link.startswith("webcal://127.") and link.endswith("/calendars/medellin.ics")
    page.get_by_role("link", name="D'Aquí").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Agendar").click()
    assert "SUMMARY:D'Aquí" in download.value.path().read_text(encoding="utf-8")


def row(page, title):
    return page.locator("li.concert:visible", has_text=title)


def test_what_is_new_says_when_beside_a_status_and_is_kept_in_the_address(guide):
    page = guide.visit()
    page.get_by_role("checkbox", name="Lo nuevo").check()
    expect(row(page, "Taquilla Loca")).to_contain_text("Agotado")
    expect(row(page, "Taquilla Loca")).to_contain_text("Agregado el 1 de marzo")
    expect(row(page, "Trío Sur")).to_contain_text("Cambió de fecha el 1 de marzo")
    expect(row(page, "Trío Sur")).to_contain_text("Fecha anterior: lunes 3 de mayo")
    expect(titles(guide.visit(page.url))).to_have_count(2)


def test_a_shared_tomorrow_keeps_its_day_and_then_has_passed(guide):
    page = guide.visit()
    page.get_by_label("Fecha").select_option("manana")
    next_day = guide.visit(page.url, now="2027-03-02T15:00Z")
    expect(titles(next_day)).to_have_text(["AC/DZ"])
    expect(next_day.get_by_text("agenda del martes 2 de marzo")).to_be_visible()
    expect(guide.visit(page.url, now="2027-03-03T15:00Z").get_by_text("ya pasó")).to_be_visible()


def test_back_takes_one_step_for_each_finished_choice(guide):
    page = guide.visit()
    page.get_by_label("Ciudad").focus()
    for _ in range(4):
        page.keyboard.press("ArrowDown")
    page.get_by_label("Fecha").select_option("dia")
    page.get_by_label("Día", exact=True).press_sequentially("05052027")
    assert page.url.endswith("ciudad=pasto&fecha=dia&dia=2027-05-05")
    page.go_back()
    assert page.url.endswith("?ciudad=pasto")
    page.go_back()
    assert page.url.endswith("index.html")


def test_what_is_new_names_its_period_and_a_shorter_one_can_be_chosen(guide, bot):
    page = guide.visit("index.html?nuevo=1")
    expect(page.get_by_text("desde el martes 16 de febrero")).to_be_visible()
    page.get_by_label("Periodo de lo nuevo").select_option(label="Últimos 3 días")
    expect(page.get_by_text("desde el sábado 27 de febrero")).to_be_visible()
    assert page.url.endswith("?nuevo=2027-02-27")
    page.go_back()
    expect(page.get_by_label("Periodo de lo nuevo")).to_have_value("2027-02-16")


@pytest.mark.parametrize("day", [1, 20])
def test_a_shared_last_day_s_news_has_the_same_concerts_after_a_later_build(guide, day):
    page = guide.visit()
    page.get_by_role("checkbox", name="Lo nuevo").check()
    page.get_by_label("Periodo de lo nuevo").select_option(label="Último día")
    expect(titles(page)).to_have_text(["Taquilla Loca", "Trío Sur"])
    guide.build(SHOWS, day)
    friend = guide.visit(page.url, now=f"2027-03-{1 + day:02}T15:00Z")
    expect(titles(friend)).to_have_text(["Taquilla Loca", "Trío Sur"][day > 6 :])
    expect(friend.get_by_text("desde el lunes 1 de marzo")).to_be_visible()


@pytest.mark.parametrize(
    ("choice", "last_day"), [("semana", "07"), ("quincena", "14"), ("mes", "30")]
)
def test_a_span_of_days_goes_in_the_address(guide, choice, last_day):
    page = guide.visit()
    page.get_by_label("Fecha").select_option(choice)
    assert page.url.endswith(f"desde=2027-03-01&hasta=2027-03-{last_day}")
    expect(row(page, "Niebla Fina")).to_have_count(0 if choice == "semana" else 1)


def test_a_genre_says_how_many_concerts_have_none_and_leads_to_them(guide):
    page = guide.visit("index.html?ciudad=cali&fecha=quincena")
    page.get_by_label("Género").select_option("jazz")
    expect(titles(page)).to_have_text(["Niebla Fina"])
    expect(page.get_by_text("3 conciertos no tienen género")).to_be_visible()
    page.get_by_role("button", name="Ver los que no tienen").click()
    expect(page.get_by_role("status")).to_have_text("3 conciertos")
    page.go_back()
    expect(titles(page)).to_have_text(["Niebla Fina"])
    page.go_forward()
    expect(page.get_by_label("Género")).to_have_value("ninguno")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("orqesta", ["Orquesta de Colonia"]),
        ("nieblas fina", ["Niebla Fina"]),
        ("movsitar", ["AC/DZ"]),
    ],
)
def test_a_mistyped_search_gives_the_near_matches_and_says_so(guide, query, found):
    page = guide.visit()
    page.get_by_label("Buscar").fill(query)
    expect(titles(page)).to_have_text(found)
    expect(page.get_by_text("lo más parecido")).to_be_visible()


def test_an_exact_match_hides_the_near_ones_and_a_number_is_never_near(guide):
    page = guide.visit("index.html?q=colonia")
    expect(titles(page)).to_have_text(["Orquesta de Colonia"])
    expect(page.get_by_text("lo más parecido")).to_be_hidden()
    expect(titles(guide.visit("index.html?q=yarumo+141"))).to_have_count(0)


def test_a_venue_is_chosen_among_those_of_the_area(guide):
    page = guide.visit("index.html?ciudad=pasto")
    venues = page.get_by_label("Lugar")
    expect(venues.get_by_role("option")).to_have_count(3)
    venues.select_option("Teatro Colón")
    expect(titles(page)).to_have_text(["Trío Sur"])
    page.get_by_label("Ciudad").select_option("cali")
    assert page.url.endswith("?ciudad=cali")
    page.go_back()
    expect(venues).to_have_value("Teatro Colón")
    page.get_by_role("button", name="Ver todos los lugares").click()
    expect(titles(page)).to_have_count(2)


def test_the_day_stays_in_sight_and_escape_goes_back_to_the_filters(guide):
    page = guide.visit()
    page.get_by_role("link", name="Yarumo 137").focus()
    day = page.locator("section", has_text="Yarumo 137").get_by_role("heading", level=2)
    assert is_clear_of_the_bar(page, day)
    page.keyboard.press("Escape")
    expect(page.get_by_label("Buscar")).to_be_focused()


def test_days_with_no_show_lead_to_the_city_s_next_ones(guide):
    page = guide.visit("index.html?ciudad=pasto&fecha=finde")
    expect(page.get_by_text("esos días en Pasto")).to_be_visible()
    expect(titles(page)).to_have_text(["Trío Sur", "Orquesta de Colonia"])


def test_no_time_is_said_and_a_postponed_show_is_not_offered_for_a_calendar(guide):
    page = guide.visit()
    expect(row(page, "Trío Sur")).to_contain_text("Hora por confirmar")
    links = row(page, "Niebla Fina").get_by_role("link")
    expect(links).to_have_text(["Niebla Fina", "Taquilla Sur"])
    links.first.click()
    expect(page.get_by_role("heading")).to_contain_text("Aplazado")
    expect(page.get_by_role("link", name="Agendar")).to_have_count(0)


def test_a_former_id_s_link_shows_the_concert_with_its_date(guide):
    page = guide.visit(f"index.html#c-{guide.ids['Gemelo']}")
    date = row(page, "Orquesta de Colonia").get_by_text("Miércoles 12 de mayo")
    assert is_clear_of_the_bar(page, date)
    page = guide.visit(f"events/{guide.ids['Gemelo']}.html")
    expect(page.get_by_text("Ahora figura como Orquesta de Colonia")).to_be_visible()
    page.get_by_role("link", name="Ver el concierto").click()
    expect(page.get_by_role("heading")).to_have_text("Orquesta de Colonia")


def test_a_concert_s_page_can_be_shared_and_leads_back(guide):
    page = guide.visit(permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("link", name="D'Aquí").click()
    page.get_by_role("button", name="Compartir").click()
    expect(page.get_by_role("status")).to_have_text("Enlace copiado.")
    assert page.evaluate("navigator.clipboard.readText()") == page.url
    page.get_by_role("link", name="Oído en Vivo").click()
    expect(row(page, "D'Aquí").get_by_text("Lunes 1 de marzo")).to_be_visible()


def test_extruct_reads_each_page_s_markup_as_the_feed_has_it(guide, bot):
    for event in bot.events:
        found = extruct.extract((bot.public / f"events/{event['id']}.html").read_text("utf-8"))
        [markup], place = found["json-ld"], found["json-ld"][0]["location"]
        start = f"{event['date']}T{event['time']}:00-05:00" if event["time"] else event["date"]
        assert (markup["name"], markup["startDate"]) == (event["title"], start)
        assert (place["name"], place["address"]["addressLocality"]) == (
            event["venue"],
            event["city"],
        )
        assert markup.get("endDate") == event["end_date"]
        assert [one["url"] for one in markup["offers"]] == [one["url"] for one in event["links"]]


@pytest.mark.parametrize("address", ["index.html?lugar=Sala+Ceiba&fecha=hoy", "events/{}.html"])
def test_on_the_smallest_phone_targets_are_large_and_no_choice_is_cut(guide, address):
    page = guide.visit(address.format(guide.ids["Taquilla Loca"]), width=320)
    for target in page.locator(":is(a, button, select, summary, label):visible").all():
        least = 28 if target.evaluate("element => element.matches('li.concert a')") else 44
        assert target.bounding_box()["height"] >= least and target.bounding_box()["width"] >= 44
    for select in page.locator("select:visible").all():
        width = select.bounding_box()["width"]
        select.evaluate("element => element.style.flex = 'none'")
        assert select.bounding_box()["width"] <= width


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize(
    "address",
    [
        "index.html",
        "index.html?nuevo=1&genero=jazz&q=trioo+sur&lugar=Teatro+Colón",
        "bot.html",
        "404.html",
        "events/{Taquilla Loca}.html",
        "events/{Gemelo}.html",
    ],
)
def test_axe_finds_nothing_and_nothing_scrolls_sideways(guide, address, scheme):
    page = guide.visit(address.format_map(guide.ids), width=320, color_scheme=scheme)
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_what_is_new_has_the_cancelled_and_the_postponed(guide):
    changes = {"Yarumo 100": "EventCancelled", "Yarumo 101": "EventPostponed"}
    guide.build(changed({name: {"eventStatus": status} for name, status in changes.items()}), day=1)
    page = guide.visit("index.html?nuevo=2027-03-02", now="2027-03-02T15:00Z")
    expect(titles(page)).to_have_text(list(changes))
    expect(row(page, "Yarumo 100")).to_contain_text("como cancelado desde el 2 de marzo")


def test_nothing_names_the_filters_and_each_that_helps_can_be_lifted(guide):
    page = guide.visit("index.html?ciudad=cali&fecha=finde&genero=jazz")
    expect(page.get_by_text("No hay conciertos de jazz esos días en Cali.")).to_be_visible()
    buttons = page.locator("#none").get_by_role("button")
    expect(buttons).to_have_text(["Ver todos los géneros (3)", "Ver todas las fechas (1)"])
    buttons.first.click()
    expect(page.get_by_role("status")).to_have_text("3 conciertos")
    assert "ciudad=cali&fecha=finde" in page.url and "genero" not in page.url
    page = guide.visit("index.html?ciudad=neiva&genero=tango")
    page.get_by_role("button", name="Quitar los filtros").click()
    assert page.url.endswith("index.html")


def test_a_search_in_one_city_tells_of_a_date_elsewhere_and_is_kept(guide):
    page = guide.visit("index.html?ciudad=bogota&q=niebla")
    expect(page.get_by_text("Sí hay una fecha en Cali.")).to_be_visible()
    page.get_by_role("button", name="Ver todo el país").click()
    expect(titles(page)).to_have_text(["Niebla Fina"])


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("Grupo Niebla", ["Niebla Fina"]),
        ("concierto de niebla fina", ["Niebla Fina"]),
        ("niebla fina sinfónico", ["Niebla Fina"]),
        ("niebla roja", []),
    ],
)
def test_a_search_gives_the_concerts_that_fit_most_of_its_words(guide, query, found):
    expect(titles(guide.visit(f"index.html?q={query}"))).to_have_text(found)


@pytest.mark.parametrize("query", ["Lina", "Colombo", "Guada Lupe"])
def test_a_name_that_has_no_concert_gives_no_unrelated_ones(guide, query):
    page = guide.visit(f"index.html?q={query}")
    expect(page.get_by_text(f"No hay conciertos para «{query}».")).to_be_visible()
    expect(titles(page)).to_have_count(0)


def test_a_venue_has_the_shows_whose_titles_name_it_and_counts_the_others_with_none(guide):
    unplaced = [
        concert(name, "05-20", "Pasto", "") for name in ("Velada en el Teatro Colón", "Sol")
    ]
    guide.build([*SHOWS, *unplaced], day=1)
    page = guide.visit("index.html?lugar=Teatro+Colón")
    expect(titles(page)).to_have_text(["Trío Sur", "Velada en el Teatro Colón"])
    expect(page.get_by_text("hay 1 concierto con el lugar por confirmar")).to_be_visible()
    page.get_by_label("Lugar").select_option("Lugar por confirmar")
    expect(titles(page)).to_have_count(2)


def test_the_way_back_from_a_concert_keeps_the_filters(guide):
    page = guide.visit()
    page.get_by_label("Ciudad").select_option("pasto")
    page.get_by_role("link", name="Trío Sur").click()
    page.get_by_role("link", name="Oído en Vivo").click()
    expect(titles(page)).to_have_text(["Trío Sur", "Orquesta de Colonia"])


def test_a_row_s_grey_text_is_no_link(guide):
    page = guide.visit(width=360)
    box = row(page, "D'Aquí").locator(".fact").bounding_box()
    is_link = "([x, y]) => Boolean(document.elementFromPoint(x, y).closest('a'))"
    for x in range(20, 300, 20):
        for y in (box["y"] + 1, box["y"] + box["height"] - 1):
            assert not page.evaluate(is_link, [x, y])


@pytest.mark.parametrize("width", [360, 390])
@pytest.mark.parametrize("filters", ["", "?ciudad=pasto&fecha=quincena&lugar=Teatro+Colón"])
def test_every_filter_is_in_sight_on_a_phone(guide, width, filters):
    page = guide.visit(f"index.html{filters}", width=width)
    boxes = [select.bounding_box() for select in page.locator("#choices select").all()]
    assert len(boxes) == 4 and all(box["x"] + box["width"] <= width for box in boxes)
    assert len({box["y"] for box in boxes}) == (2 if filters else 1)


def test_saved_concerts_say_what_became_of_them_and_can_be_sent(guide):
    page = guide.visit(permissions=["clipboard-read", "clipboard-write"])
    for n in (100, 101, 102):
        page.get_by_role("button", name=f"Guardar: Yarumo {n}").click()
    page.get_by_role("link", name="Trío Sur").click()
    page.get_by_role("button", name="Guardar").click()
    page.go_back()
    expect(page.get_by_role("button", name="Guardar: Trío Sur", pressed=True)).to_be_visible()
    changes = {
        "Yarumo 100": {"startDate": "2027-07-01T21:00"},
        "Yarumo 101": {"eventStatus": "EventCancelled"},
        "Yarumo 102": None,
    }
    guide.build(changed(changes), day=1)
    page.reload()
    page.get_by_role("link", name="Guardados (4): cambios").click()
    expect(titles(page)).to_have_text(["Trío Sur", "Yarumo 101", "Yarumo 100"])
    for news in ("100 cambió de fecha y hora", "101 fue cancelado", "15 de junio y ya no está"):
        expect(page.locator("#list")).to_contain_text(news)
    page.get_by_role("button", name="Guardar: Yarumo 101").click()
    page.get_by_role("button", name="Enviar la lista").click()
    friend = guide.visit(page.evaluate("navigator.clipboard.readText()"))
    expect(titles(friend)).to_have_text(["Trío Sur", "Yarumo 100"])
    friend.get_by_role("link", name="Un concierto").click()
    expect(friend.get_by_role("main")).to_contain_text("Yarumo 102")
    page.get_by_role("button", name="Quitar", exact=True).click()
    expect(page.get_by_role("link", name="Guardados (2)")).to_be_visible()


def test_a_saved_concert_is_followed_into_the_one_that_it_was_merged_with(guide):
    page = guide.visit()
    saved = {guide.ids["Gemelo"]: {"title": "Gemelo", "when": "2027-05-12||"}}
    page.evaluate("saved => localStorage.guardados = JSON.stringify(saved)", saved)
    page.reload()
    page.get_by_role("link", name="Guardados (1)").click()
    expect(titles(page)).to_have_text(["Orquesta de Colonia"])
    assert Axe().run(page).violations_count == 0
