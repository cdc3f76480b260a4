"""Each setting, field and flag is declared once, and the rest follows."""

import inspect

import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic.dsp.settings import OPTIONS
from gnuradio.aiemusic.tools.generate import generated
from gnuradio.aiemusic.tools.generate.reference import PLUMBING
from scenes import ROOT


def test_the_dialogs_and_the_reference_are_current():
    stale = [path.name for path, text in generated(ROOT).items() if path.read_text() != text]
    assert not stale, "run ./run python -m gnuradio.aiemusic.tools.generate"


def test_the_members_that_the_reference_only_names_exist():
    things = [getattr(am, name) for name in am.__all__]
    classes = {base.__name__: base for thing in things for base in getattr(thing, "__mro__", ())}
    named = [(owner, name) for owner, names in PLUMBING.items() for name in names.split()]
    assert not [(owner, name) for owner, name in named if not hasattr(classes[owner], name)]


@pytest.mark.parametrize(
    "name", ["Music", "music_reference", "music_channeliser", "aie_music_offload"]
)
def test_every_estimator_spells_out_every_setting(name):
    parameters = inspect.signature(getattr(am, name)).parameters
    assert {n: parameters[n].default for n in OPTIONS} == vars(am.Settings())


@pytest.mark.parametrize("name", am.__all__)
def test_a_public_name_is_documented_and_a_block_hides_no_option(name):
    thing = getattr(am, name)
    assert thing.__doc__ and not thing.__doc__.startswith(f"{name}(")
    if inspect.isclass(thing) and name.islower():
        kinds = [parameter.kind for parameter in inspect.signature(thing).parameters.values()]
        assert inspect.Parameter.VAR_KEYWORD not in kinds
