"""What `help()`, an editor and a type checker see."""

import inspect
import re
import runpy
import typing
from pathlib import Path

import jedi
import numpy as np
import pytest
import torch

import explorer as ex
from explorer.attacks.settings import AttackSettings
from explorer.cli import main
from explorer.core.result import KINDS
from explorer.training.settings import TrainSettings
from explorer.verbs import VERBS
from tests.known import linear, pixels

ROOT = Path(__file__).parents[1]
FUNCTIONS = [name for name in ex.__all__ if name.islower()]


def test_the_signatures_are_those_of_the_declarations():
    for path, text in runpy.run_path(str(ROOT / "scripts" / "write_api.py"))["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run scripts/write_api.py."


def test_every_verb_and_result_class_is_exported():
    assert set(VERBS) <= set(FUNCTIONS)
    assert ex.load_result("recorded/search-mnist").kind in KINDS
    assert [getattr(ex, each.__name__) is each for each in KINDS.values()] == [True] * 18


@pytest.mark.parametrize("name", [*FUNCTIONS, "Dashboard"])
def test_every_argument_has_a_type_and_a_meaning(name):
    function = getattr(ex, name)
    typed = function.__init__ if inspect.isclass(function) else function
    for parameter in list(inspect.signature(typed).parameters.values())[inspect.isclass(function) :]:
        assert parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        assert parameter.name in typing.get_type_hints(typed)
        assert re.search(rf"^ +{parameter.name}: \S", function.__doc__, re.M), parameter.name


def test_an_editor_completes_names_keywords_and_results_without_running_anything():
    def completions(code):
        return {
            each.name for each in jedi.Script(f"import explorer as ex\n{code}", project=jedi.Project(ROOT)).complete()
        }

    assert {"attack", "certify", "Dashboard", "AttackResult"} <= completions("ex.")
    assert {"steps=", "step_size=", "stop_early="} <= completions("ex.attack('a', 'b', st")
    assert "accuracy_at" in completions("ex.certify('a', 'b').")


def test_a_flag_says_what_its_keyword_does(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    with pytest.raises(SystemExit):
        main(["certify", "--help"])
    meaning = "Separate copies that pick the class."
    assert f"{meaning} Default: 100." in capsys.readouterr().out
    assert (f"n0: {meaning}" in ex.certify.__doc__, inspect.signature(ex.certify).parameters["n0"].default) == (
        True,
        100,
    )


@pytest.mark.parametrize("name", VERBS)
def test_passing_the_shown_defaults_changes_nothing(name):
    settings, shown = VERBS[name].settings, inspect.signature(getattr(ex, name)).parameters
    given = {each: shown[each].default for each in settings.options() if (name, each) != ("defended", "seed")}
    assert settings(**given).as_dict() == settings().as_dict()


def test_defaults_follow_the_options_that_they_depend_on():
    assert (AttackSettings().step_size, AttackSettings().but(norm="l2", steps=5).step_size) == (2 / 255, 0.25)
    assert AttackSettings(step_size=0.01).but(norm="l2").step_size == 0.01
    assert (TrainSettings(method="clp").sigma, TrainSettings(method="clp").but(channels=1).sigma) == (16 / 255, 0.5)


def test_scalars_of_numpy_and_torch_are_numbers():
    settings = AttackSettings(eps=torch.tensor(0.25), steps=np.int64(3), stop_early=np.True_, restarts=2.0)
    assert [repr(settings.as_dict()[name]) for name in ("eps", "steps", "stop_early", "restarts")] == [
        "0.25",
        "3",
        "True",
        "2",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ex.train(pixels(), channels=1), "no option 'channels'"),
        (lambda: ex.train(pixels(), client="a"), "no option 'client'"),
        (lambda: ex.attack(linear(), pixels(), eps="8/"), "eps must be a number such as 0.03 or 8/255, not '8/'"),
        (lambda: ex.attack(linear(), pixels(), eps=[0.1, 0.2]), "eps must be a number"),
        (lambda: ex.attack(linear(), pixels(), restarts=None), "restarts must be a whole number, not None"),
        (lambda: ex.attack(linear(), pixels(), stop_early="maybe"), "stop_early must be True or False"),
        (lambda: ex.attack(linear(), pixels(), norm=print), "norm must be one of linf, l2"),
        (lambda: ex.attack(linear(), pixels(), norm="l1"), "norm must be one of linf, l2"),
        (lambda: ex.certify(linear(), pixels(), decide_at=[-1]), "decide_at must be at least 0"),
        (lambda: ex.compare_reversal(linear(), pixels(), reversal_eps=16), r"reversal_eps=16 .* 16/255\?"),
    ],
)
def test_a_bad_option_names_its_cause(call, message):
    with pytest.raises(ex.InputError, match=message):
        call()


def test_a_missing_argument_gets_pythons_own_message():
    with pytest.raises(TypeError, match=r"detect\(\) missing 1 required keyword-only argument: 'calibration'"):
        ex.detect(linear(), pixels())
