"""The commands, options, snippets and links in the manual."""

import re
import shlex
import shutil
import tomllib
from dataclasses import replace
from inspect import unwrap
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pytest
import typer
from helpers import save_c3d

import bodyfit
from bodyfit.cli.app import app, spread_videos
from bodyfit.commands import fit as fitting
from bodyfit.io.layout_toml import read_layout
from bodyfit.io.subject_toml import read_subject
from bodyfit.session.catalogue import saved_fits_in
from bodyfit.session.config import Config
from bodyfit.session.run import preview

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text() for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
COMMANDS = typer.main.get_command(app).commands
CHEAP = {"fit", "init", "report", "review", "export", "benchmark", "eval", "dataset"}
"""The others solve or serve, so they are only parsed here, and run by their own tests."""
STAND_INS = {r"\b(ann|s02|s12)\b": "s01", r"walk|mule_kick|hug": "squat", r"\d+:\d+": "1:3", "SESSION": "session"}
"""For the subject and the short take that there are."""


def blocks(language, pages=PAGES):
    return [block for page in pages for block in re.findall(rf"(?s)```{language}\n(.*?)```", PAGES[page])]


def lines():
    return [line for block in blocks("sh") for line in block.splitlines() if line.startswith("bodyfit ")]


def parsed(line):
    name, *words = spread_videos(shlex.split(line, comments=True)[1:])
    return COMMANDS[name].make_context(name, words)


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    shutil.unpack_archive(ROOT / "tests/released/0.2.0.zip", tmp_path / "home")
    monkeypatch.chdir(tmp_path / "home")
    Path("session/session.toml").unlink()
    shutil.copytree("out/squat", "out/other")
    for path in Path("out/other").iterdir():
        path.rename(path.with_name(path.name.replace("s01", "s03")))
    for name, source in {"squat.c3d": "markers.c3d", "keypoints.npz": "keypoints.npz"}.items():
        shutil.copy(f"session/s01/squat/{source}", name)
    shutil.copy("session/cameras.toml", "Calib.toml")


@pytest.mark.parametrize("line", lines())
def test_every_command_is_understood(line):
    assert parsed(line).params


def test_every_command_and_option_that_the_text_names_exists():
    # The pages left out name their scripts' options too.
    manual = "".join(text for page, text in PAGES.items() if page.stem not in ("benchmarks", "extending"))
    options = {
        name: {word for parameter in command.params for word in (*parameter.opts, *parameter.secondary_opts)}
        for name, command in COMMANDS.items()
    }
    for span in re.findall(r"`([^`\n]+)`", manual):
        named = re.match(r"bodyfit ([a-z][\w-]*)", span)
        if named:
            assert set(re.findall(r"(?<= )--?[a-z][\w-]*", span)) <= options[named[1]], span
        elif re.match("--[a-z]", span):
            assert span.split()[0] in set().union(*options.values()), span


def test_the_reference_lists_every_command():
    assert set(re.findall(r"`bodyfit ([a-z-]+)`", PAGES[ROOT / "docs/commands.md"])) == set(COMMANDS)


def test_every_source_file_that_the_text_names_exists():
    for page, text in PAGES.items():
        for name in re.findall(r"\b(?:bodyfit|benchmarks|examples|tests|tools)/[\w/]+\.py\b", text):
            assert (ROOT / name).exists(), (page.name, name)


def input_paths(context):
    """The files and folders that a parsed command reads."""
    types = get_type_hints(unwrap(context.command.callback))
    paths = []
    for parameter in context.command.params:
        value = context.params[parameter.name]
        if "-o" not in parameter.opts and ("Path" in str(types[parameter.name]) or str(value).endswith(".toml")):
            paths += map(Path, np.ravel(value or []))
    return paths


def test_the_cheap_commands_run_in_the_manuals_order(workplace):
    """Those whose inputs are at hand. A fit is planned, which reads and checks everything, but not solved."""
    ran = set()
    for line in lines():
        for pattern, stand_in in STAND_INS.items():
            line = re.sub(pattern, stand_in, line)
        context = parsed(re.sub(r"\bOUT\b", "out", line).replace("bodyfit fit ", "bodyfit fit --dry-run "))
        if context.info_name in CHEAP and all(path.exists() for path in input_paths(context)) and "$" not in line:
            if context.info_name in ("export", "dataset"):
                context.params["out"] = f"{len(list(Path().iterdir()))}_{context.params['out']}"
            context.command.invoke(context)
            ran.add(context.info_name)
        if context.info_name == "benchmark":
            for name in ("a.json", "b.json"):
                shutil.copy("bench/private/truth.json", name)
    assert ran == CHEAP


@pytest.mark.parametrize("page", [page for page in PAGES if blocks("python", [page])], ids=lambda page: page.stem)
def test_each_pages_snippets_run_in_order(page, workplace, fitted_session, monkeypatch):
    """`fit` and `fit_session` are planned for real, and a finished fit stands in for their solving."""
    shutil.rmtree("out")
    shutil.rmtree("session")
    shutil.copytree(fitted_session, "out")
    save_c3d(Path("squat.c3d"))
    save_c3d(Path("session/ann/mule_kick.c3d"))
    finished = saved_fits_in(Path("out"), ["ann/squat"])[0]

    def run(request, out, progress, only_one=False):
        outcomes = preview(request, out, progress)
        return [replace(outcome, path=finished.path, quality=finished.summary.quality) for outcome in outcomes]

    def fit_in_memory(request, reader, workers, progress, only_one):
        return [(outcome, finished) for outcome in preview(request, Path("unused"), progress)]

    monkeypatch.setattr(fitting, "run", run)
    monkeypatch.setattr(fitting, "fit_in_memory", fit_in_memory)
    names = {"bodyfit": bodyfit}
    for snippet in blocks("python", [page]):
        exec(snippet, names)


def test_the_reference_lists_every_public_name():
    tables = PAGES[ROOT / "docs/python.md"].partition("## Every public name")[2]
    first_cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", tables))
    assert set(re.findall(r"`(\w+)[^`]*`", first_cells)) == set(bodyfit.__all__)


def test_the_reference_lists_every_option_of_fit():
    for option in fitting.FitOptions.__annotations__:
        assert f"`{option}`" in PAGES[ROOT / "docs/python.md"]


def test_the_reference_lists_every_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.findall(r"(?m)^\| `([a-z]+)` \|", PAGES[ROOT / "docs/commands.md"])) == set(extras) - {"dev"}


@pytest.mark.parametrize("block", blocks("toml"), ids=lambda block: block.split()[0])
def test_every_example_file_is_read(block, tmp_path, body):
    (path := tmp_path / "a.toml").write_text(block.replace(", …", ""))
    if "betas" in block:
        path.write_text(f'model = "{body.label}"\n' + path.read_text())
        assert read_subject(path).markers
    elif "site" in block:
        assert read_layout(path, body).markers
    else:
        assert Config.checked(tomllib.loads(block)).model_fields_set


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), (page.name, name)
            titles = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
            anchors = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
            assert not anchor or anchor in anchors, (page.name, name, anchor)
