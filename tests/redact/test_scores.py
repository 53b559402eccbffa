"""The benchmark's scores do not fall."""

import os
from pathlib import Path

import pytest

from bench.redaction import corpus, samples
from tests.support.redaction import REDACTOR

SAMPLES = Path(os.environ.get("SAMPLES") or Path(__file__).parents[3] / "shared" / "samples")


def shares(sample):
    if not (SAMPLES / sample.__name__).is_dir():
        pytest.skip("the public samples are not here: set SAMPLES, as docs/redaction-scores.md describes")
    return {row: right / total for row, (right, total) in sample(REDACTOR, SAMPLES).items()}


@pytest.mark.parametrize("sample", [samples.dummyjson, samples.adyen])
def test_everything_personal_goes_and_the_rest_stays_valid(sample):
    assert {row: share for row, share in shares(sample).items() if share < (0.999 if "intact" in row else 1)} == {}


def test_patterned_values_go_from_prose():
    result = shares(samples.presidio)
    assert min(result[f"{name} removed"] for name in samples.PRESIDIO_TYPES) >= 0.95
    assert result["unlabelled words intact"] >= 0.99


def test_the_tuning_corpus():
    score = corpus.score(REDACTOR, "tuning")
    floors = {"card": 0.99, "credential": 0.97, "bank": 0.95, "personal": 0.99, "keep": 0.99}
    assert [label for label, floor in floors.items() if score.right[label] < floor * score.total[label]] == []
    assert score.omitted == 0
