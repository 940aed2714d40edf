"""What the records of the frozen state folders share."""

import re
import shutil
import socket
from contextlib import contextmanager
from unittest.mock import patch

from bots import Bot, QuickClock

FACTS = "id name date time venue status first_seen previous_date former_ids"


@contextmanager
def freezing(folder, addresses, outputs=("events.json", "status.json")):
    """A bot that works in `folder`. Its state and some of its outputs are left there."""
    look_up = socket.getaddrinfo

    def on_loopback(host, *args, **options):
        return look_up(addresses.get(host, [host])[0], *args, **options)

    bot = Bot(folder, QuickClock())
    with patch.object(socket, "getaddrinfo", on_loopback):
        yield bot
    for name in outputs:
        shutil.move(bot.public / name, folder)
    shutil.rmtree(bot.public)
    (bot.state / "lock").unlink()


def start_sites(serve, addresses, port):
    """A site at each of a record's addresses, by its name: "sala" for sala.test."""
    return {
        host.removesuffix(".test"): serve(address=address, port=port)
        for host, [address] in addresses.items()
    }


def stock(sites, pages):
    """Give each site its pages of one day, and empty its log."""
    for name, own in pages.items():
        sites[name].pages |= own
        sites[name].log.clear()


def reopen_sites(record, day, serve, dns):
    """Serve a record's sites again, at their old addresses and as they were on one day."""
    dns |= record.ADDRESSES
    sites = start_sites(serve, record.ADDRESSES, record.PORT)
    stock(sites, record.pages_on(day))
    return sites


def revisions(folder):
    return re.findall(r"(?:UID|SEQUENCE|DTSTAMP):.*", (folder / "events.ics").read_text("utf-8"))
