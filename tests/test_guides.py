"""The guides' commands, as they are written: from an installed wheel, with no network but loopback."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import tomlkit

from etl.simulator import NORTH, SOUTH, WRITERS, simulate
from tests.conftest import ROOT, THOROUGH, command, install, missing

BLOCK = re.compile(r"^```(sh|toml)\n(.*?)^```", re.M | re.S)
CALLS = "trace=connect,sendto,sendmsg,sendmmsg"


def offline(script, folder, program):
    """Runs a script in a network namespace of its own. Returns the addresses that it tried."""
    if not all(map(shutil.which, ["unshare", "ip", "strace"])):
        missing("this needs unshare, ip and strace")
    log = folder / "calls.log"
    traced = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", CALLS, "-o", log, "bash", "-ec", script]
    alone = ["unshare", "-rn" if os.getuid() else "-n", "sh", "-ec", 'ip link set lo up; "$@"', "-"]
    path = {"PATH": f"{program.parent}:{os.environ['PATH']}"}
    run = subprocess.run(
        [*alone, *traced], cwd=folder, env=os.environ | path, capture_output=True, text=True
    )
    assert run.returncode == 0, f"{script}\n{run.stdout}\n{run.stderr}"
    return re.findall(r"sa_family=AF_INET[^}]*", log.read_text())


def follow(guide, folder, program):
    """Each block of TOML is added to north.toml."""
    for language, block in BLOCK.findall((ROOT / f"docs/guides/{guide}.md").read_text()):
        if language == "toml":
            settings = tomlkit.parse((file := folder / "north.toml").read_text()).unwrap()
            for table, added in tomlkit.parse(block).unwrap().items():
                settings[table] = settings.get(table, {}) | added
            file.write_text(tomlkit.dumps(settings))
        elif "pip " in block and not THOROUGH:
            continue  # it copies gigabytes
        elif "pip wheel" in block:
            subprocess.run(["git", "clone", "--quiet", ROOT, clone := folder / "clone"], check=True)
            with_pip = {"PATH": f"{sys.base_prefix}/bin:{os.environ['PATH']}"}
            subprocess.run(["bash", "-ec", block], cwd=clone, env=os.environ | with_pip, check=True)
            (clone / "wheels").rename(folder / "wheels")
        else:
            assert offline(block, folder, program) == [], block
            program = folder / "env/bin/castalia" if "activate" in block else program


def test_an_attempt_to_connect_is_seen(tmp_path, installed):
    [address] = offline("! : < /dev/tcp/127.0.0.1/9", tmp_path, installed)
    assert "127.0.0.1" in address


def test_the_three_guides(tmp_path, installed):
    WRITERS["omop"](simulate(NORTH, 2000, 1), tmp_path / "extract")
    WRITERS["i2b2"](simulate(SOUTH, 2000, 2), tmp_path / "records")
    (tmp_path / "withdrawn.txt").write_text("7\n")

    follow("onboarding", tmp_path, installed)
    assert (tmp_path / "risks.parquet").exists()
    follow("partner", tmp_path, installed)
    assert json.loads((tmp_path / "report/summary.json").read_text())["kind"] == "external"
    assert not any(str(tmp_path) in file.read_text() for file in (tmp_path / "report").iterdir())
    assert (tmp_path / "pooled/report.html").exists()
    shutil.rmtree(tmp_path / "castalia-workspace/sites/south")  # it is the partner's
    follow("retraining", tmp_path, installed)
    record = json.loads(
        (tmp_path / "castalia-workspace/sites/north/models/record.json").read_text()
    )
    assert [entry["action"] for entry in record["entries"]][-2:] == ["promoted", "erased"]


def test_it_installs_from_git(tmp_path, installed, site):
    program = install(f"git+{ROOT.as_uri()}", tmp_path / "env")
    run = command("check", site.omop().file, cwd=tmp_path, program=program)
    assert "would stop a build" in run.stdout, run.stderr


@pytest.mark.parametrize(
    ("words", "settings", "extra"),
    [
        (["build", "--engine", "spark"], {}, "spark"),
        (["forecast", "--code", "hba1c", "--out", "f"], {}, "language"),
        (
            ["check"],
            {"vectors": {"n": {"table": "n", "id": "p", "date": "d", "text": "t"}}},
            "language",
        ),
    ],
)
def test_a_missing_extra_names_its_install_command(site, installed, words, settings, extra):
    site.set(**settings).omop(n="p | d | t \n 1 | 2001-01-01 | well")
    run = command(words[0], site.file, *words[1:], cwd=site.folder, program=installed)
    assert (run.returncode, f'pip install "castalia[{extra}]"' in run.stderr) == (2, True)


def test_every_link_in_the_docs_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors(target), (page, path, anchor)
