"""A study's default title, and the wording beside each variant's name."""

import pytest

from inference.params import Params
from inference.studies.definition import Definition, Variant
from traces.render.study_wording import default_study_title, wordings


def study(*params):
    return Definition([Variant(str(place), one) for place, one in enumerate(params)], {}, None, [], {})


@pytest.mark.parametrize(
    ("prompt", "title"),
    [
        ("Message: {{text}}\nIs it a complaint? Answer:", "Is it a complaint? (6 cases)"),
        ("The capital of {{ country }} is", "The capital of [country] is (6 cases)"),
        ("{{text}}", "A study of 6 cases"),
    ],
)
def test_a_default_title_is_no_raw_template(prompt, title):
    assert default_study_title(study(Params(prompt=prompt)), 6) == title


def test_long_prompts_are_shown_where_they_differ_with_the_settings_that_do():
    filler = "Read with care. " * 30
    kind, blunt = wordings(
        study(
            Params(prompt=f"{filler}Be kind to {{{{who}}}}. {filler}", seed=1),
            Params(prompt=f"{filler}Be blunt with {{{{who}}}}. {filler}", seed=1, temperature=0.25),
        )
    )

    assert kind.parts[0][0].endswith("Be kind to ") and blunt.parts[0][0].endswith("Be blunt with ")
    assert kind.parts[1] == ("who", True)
    assert blunt.settings == ["Temperature: 0.25"]
