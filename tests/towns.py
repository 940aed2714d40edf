"""Three sellers whose pages change from day to day."""

from markup import document, json_ld, node
from sites import Answer

OTHERS = [node(f"Trío {n}", f"2030-01-0{n}", url=f"/otro/{n}") for n in range(1, 5)]
DOWN = Answer(500)


def luna(day="06-09", hour=20, name="Luna Brava", url="/x/luna", **more):
    return node(name, f"2027-{day}T{hour}:00", url=url, **more)


class Town:
    """Three one-page sellers. Each also lists other shows, so that it is never empty."""

    def __init__(self, bot, serve):
        self.bot, self.sites = bot, {seller: serve() for seller in "abc"}
        self.day, self.edits, self.disabled = -1, [], ""
        for site in self.sites.values():
            site.pages["/"] = document(json_ld(OTHERS))

    def next(self, day=None, **shows):
        """A later day's pass, with the sellers that have changed their pages."""
        for seller, own in shows.items():
            page = own if own is DOWN else document(json_ld([*own, *OTHERS]))
            self.sites[seller].pages["/"] = page
        self.day = self.day + 1 if day is None else day
        return self.run(day=self.day)

    def edit(self, *edits):
        self.edits = edits
        return self.run("--offline")

    def run(self, *args, **when):
        sources = [
            site.source(seller, follow=[], enabled=seller not in self.disabled)
            for seller, site in self.sites.items()
        ]
        self.bot.configure(*sources, edits=self.edits).run(*args, **when)
        return [event for event in self.bot.events if not event["name"].startswith("Trío")]

    @property
    def doubts(self):
        return [doubt["kind"] for doubt in self.bot.run("review", "--json").json["doubts"]]
