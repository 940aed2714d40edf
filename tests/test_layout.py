"""The claims that the file makes about itself."""

import ast
import re
from operator import attrgetter

import pytest
from bots import ROOT
from scripts.mutations import MUTATIONS

import oidobot

TEXT = (ROOT / "oidobot.py").read_text(encoding="utf-8")
TREE = ast.parse(TEXT)
BANNER = TEXT[: TEXT.index("# END OF PART I")].count("\n")


def names_in(nodes):
    found = set()
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute):
            found.add(ast.unparse(node))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            found |= {module + alias.name for alias in node.names}
    return found


def test_nothing_below_the_banner_can_reach_the_network():
    below = names_in(node for node in ast.walk(TREE) if getattr(node, "lineno", 0) > BANNER)
    network = r"(socket|ssl|http|urllib|resolve|tls|PinnedHandler|read_reply)(\..*)?"
    assert "Gate" in below
    assert [name for name in below if re.fullmatch(network, name)] == []


def test_no_other_program_and_no_dynamic_code():
    banned = r"(subprocess|importlib|ctypes|pickle)\b.*|eval|exec|compile|__import__"
    banned += r"|os\.(system|popen|exec\w*|spawn\w*)"
    assert [name for name in names_in(ast.walk(TREE)) if re.fullmatch(banned, name)] == []


def test_no_group_is_repeated_possessively():
    """Python before 3.11.5, which Debian 12 has, matches those wrongly."""
    assert re.findall(r".*\)(?:[*+?]|\{[\d,]+\})\+.*", TEXT) == []


def test_one_function_connects_and_one_place_calls_it():
    functions = [node for node in ast.walk(TREE) if isinstance(node, ast.FunctionDef)]
    callers = [one.name for one in functions if "self.send" in names_in(ast.walk(one))]
    assert callers == ["attempt"]
    assert TEXT.count("create_connection(") == TEXT.count("do_open(") == 1
    assert TEXT.count("OpenerDirector()") == TEXT.count("add_handler(") == 1
    assert not re.search("urlopen|build_opener", TEXT)


def test_part_two_can_only_ask():
    """It sets nothing on a gate or a ledger, and uses only what cannot loosen a promise."""
    allowed = {
        "gate": {"get", "rules", "forbids", "is_due", "may_ask", "ledger"},
        "ledger": {"today", "checkpoint", "forget", "folder", "clock"},
    }
    read_only = {"gate": {"robots", "robots_copies", "closed", "servers"}, "ledger": {"counts"}}
    uses = 0
    for parent in ast.walk(TREE):
        for node in ast.iter_child_nodes(parent):
            if not isinstance(node, ast.Attribute) or node.lineno < BANNER:
                continue
            owner = re.sub(r"\(.*", "", ast.unparse(node.value)).split(".")[-1].lower()
            if owner in allowed:
                uses += 1
                assert node.attr in allowed[owner] | read_only[owner], ast.unparse(parent)
                assert isinstance(node.ctx, ast.Load), ast.unparse(parent)
                assert isinstance(getattr(parent, "ctx", ast.Load()), ast.Load), ast.unparse(parent)
                if node.attr in read_only[owner] and isinstance(parent, ast.Attribute):
                    assert parent.attr == "items", ast.unparse(parent)
    assert uses > 20


def test_what_decides_ends_within_five_hundred_lines_and_names_each_promise():
    deciding = TEXT[TEXT.index("# PART I.") : TEXT.index("# HELPERS.")]
    assert TEXT[: TEXT.index("# HELPERS.")].count("\n") < 500
    named = " ".join(re.findall(r"(?i)promises? \d+(?: and \d+)?", deciding))
    assert set(map(int, re.findall(r"\d+", named))) == set(range(1, 15))


def test_the_contents_list_every_section_of_part_two():
    part_two = TEXT[TEXT.index("# PART II.") :]
    rows = re.findall(r"(?m)^#   +(.*)", part_two[: part_two.index("import")])
    listed = {name for row in rows for name in re.split(" {2,}", row)}
    assert listed == set(re.findall(r"(?m)^# == (.*)", part_two))


def test_each_section_uses_only_what_stands_above_it():
    starts = [TEXT[: found.start()].count("\n") for found in re.finditer(r"(?m)^# == ", TEXT)]
    defined, late = {}, set()
    for node in TREE.body:
        for target in getattr(node, "targets", [node]):
            defined[getattr(target, "name", getattr(target, "id", None))] = node.lineno
    for node in TREE.body:
        inside = [one for one in ast.walk(node) if isinstance(one, ast.Name | ast.arg)]
        local = {one.arg for one in inside if isinstance(one, ast.arg)}
        local |= {one.id for one in inside if isinstance(getattr(one, "ctx", None), ast.Store)}
        local |= {one.name for one in ast.walk(node) if isinstance(one, ast.FunctionDef)}
        later = (start for start in starts if start > max(node.lineno, BANNER))
        end = min(later, default=len(TEXT))  # within Part I, the order is the reader's
        late |= {name for name in names_in(inside) - local if defined.get(name, 0) > end}
    assert starts and late == set()


def keepers_of(number):
    """The names that the summary gives under a promise."""
    lines = re.findall(rf"(?m)^ ?{number}\. .*\n +(.*)", oidobot.__doc__)
    return ", ".join(lines).split(", ")


@pytest.mark.parametrize("number", range(1, 16))
def test_the_readme_names_each_promise_s_code_and_test(number):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    code, test = re.search(rf"(?m)^\| {number} \|.*\| (.*) \| `(\w+)` \|$", readme).groups()
    assert set(re.findall(r"`([\w.]+)`", code)) <= set(keepers_of(number))
    assert all(attrgetter(keeper)(oidobot) for keeper in keepers_of(number))
    assert f"def {test}" in (ROOT / "tests" / "test_promises.py").read_text(encoding="utf-8")


@pytest.mark.parametrize(("number", "code"), [mutation[:2] for mutation in MUTATIONS])
def test_the_summary_names_the_code_that_keeps_each_promise(number, code):
    line = TEXT[: TEXT.index(code)].count("\n") + 1
    [outer] = [node for node in TREE.body if node.lineno <= line <= node.end_lineno]
    names = {outer.name if hasattr(outer, "name") else outer.targets[0].id}
    for inner in getattr(outer, "body", []):
        if isinstance(inner, ast.FunctionDef) and inner.lineno <= line <= inner.end_lineno:
            names.add(f"{outer.name}.{inner.name}")
    assert names.intersection(keepers_of(number))
