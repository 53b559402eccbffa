"""The keys of a large map share a look-up only where the rules say the same about each."""

import random
import re
from pathlib import Path
from string import ascii_lowercase

import pytest

import redact
from redact import Policy
from redact.engine.compiled_policy import PolicyCompiler
from redact.engine.member_names import name_info
from redact.engine.unknown_words import for_look_up

PARENTS = ["", "user", "users", "card", "credentials", "address", "password", "diagnosis", "features"]


def words_of_the_rules():
    """Returns each word of the rules' data and code, so that a new rule's word is tried too."""
    folder = Path(redact.__file__).parent
    paths = sorted([*folder.glob("rules/*.toml"), *folder.glob("engine/*.py")])
    return sorted({word for path in paths for word in re.findall("[a-z]{2,}", path.read_text("utf-8"))})


def names(count, rng):
    listed = words_of_the_rules()
    yield from listed if count > len(listed) else ()
    for _ in range(count):
        letters = "".join(rng.choices(ascii_lowercase, k=rng.randrange(1, 7)))
        word = rng.choice(listed)
        last = rng.choice([word, word + "s", letters + word, word + letters, letters, word[rng.randrange(len(word)) :]])
        start = "_".join(rng.choices([*rng.sample(listed, 2), "is", "7", word[:3]], k=rng.randrange(3)))
        yield start + rng.choice([f"_{last}", f".{last}", last.title(), last, last.upper()[:2] + last[2:]])


@pytest.mark.parametrize("count", [300, pytest.param(20_000, marks=pytest.mark.long)])
def test_the_rules_say_the_same_about_a_name_and_its_stand_in(count):
    rng = random.Random(1)
    policies = [PolicyCompiler(Policy()).for_request("GET", []) for _ in range(2)]
    shared_count = 0
    for name in names(count, rng):
        like = for_look_up(name)
        if like != name:
            shared_count += 1
            parent = rng.choice(PARENTS)
            first, second = [policy.root("response", "$").child(parent) for policy in policies]
            node, other = first.child(name), second.child(name, like=like)
            assert (node.kinds, node.topics, node.role) == (other.kinds, other.topics, other.role), (parent, name)
            assert name_info(name) == name_info(like), name
    assert shared_count > count / 20
