"""The manual against the product."""

import re
import shlex
import tomllib
from datetime import date

import pytest
import typer

from daozhang.cli.main import app
from daozhang.config.settings import parse_settings
from daozhang.model.cases import Reason
from tests.bills import made
from tests.production.rig import SECRET, settings_table
from tests.sandbox.merchants import shared_keys
from tests.setup.support import ROOT, examples
from tests.support.stack import merged

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
CLI = typer.main.get_command(app)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_both_readmes_lead_to_every_page():
    for readme in ROOT.glob("README*.md"):
        linked = set(re.findall(r"\(docs/([\w-]+\.md)", readme.read_text()))
        assert linked == {page.name for page in ROOT.glob("docs/*.md")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_exists(page):
    in_blocks = re.findall(r"^daozhang [a-z].*", "".join(examples(page, "sh")), re.MULTILINE)
    for line in in_blocks + re.findall(r"`(daozhang [^`]+)`", page.read_text()):
        command = CLI
        for word in shlex.split(line, comments=True)[1:]:
            if word.startswith("--"):
                assert word in {"--help", *(o for p in command.params for o in p.opts)}, line
            elif hasattr(command, "commands"):
                assert word in command.commands, line
                command = command.commands[word]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_piece_of_settings_is_accepted(page, tmp_path, monkeypatch):
    for name in ("SHOP_WEBHOOK_SECRET", "ROBOT_SECRET", "TEMPORAL_API_KEY"):
        monkeypatch.setenv(name, SECRET)
    monkeypatch.setenv("ROBOT_URL", "https://robot.example/send")
    keys, folder = shared_keys()["wechat"], tmp_path / "secrets" / "temporal"
    folder.mkdir(parents=True)
    for name in ("ca.pem", "client.pem", "client.key"):
        (folder / name).write_text(keys.key_pem if name.endswith("key") else keys.certificate_pem)
    for piece in map(tomllib.loads, examples(page, "toml")):
        table = settings_table("sqlite:///ledger.db")
        usual = table["accounts"]
        named = {name: usual[name.rpartition("_")[2]] for name in piece.get("accounts", usual)}
        parse_settings(merged(table | {"accounts": named}, piece), tmp_path)


def test_the_example_of_reading_a_bill_runs():
    [example] = examples("docs/bills.md", "python")
    names = {"path": made.alipay_trade().encode("gbk"), "day": date.fromisoformat(made.DAY)}

    exec(example, names)

    assert names["bill"].totals.paid_fen == 123_450


def test_the_runbook_has_an_entry_for_every_kind_of_case():
    cases = (ROOT / "docs/operations.md").read_text().partition("## Cases")[2].partition("## ")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", cases, re.MULTILINE)

    assert set(re.findall(r"\w+", " ".join(first_cells))) == set(Reason)
