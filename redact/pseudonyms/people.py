"""Makes pseudonyms for names and addresses.

They are made word by word, so that a surname alone gets the pseudonym that it has in a full name.
"""

import re
import unicodedata
from itertools import repeat

from redact.pseudonyms import numbers
from redact.pseudonyms.characters import LOWERCASE, other_digits, translation_table
from redact.pseudonyms.key import Key
from redact.pseudonyms.words import MIN_LETTERS, alphabet_of, spell_ascii_word

EMAIL = re.compile(r"(?=[^@]{1,64}+@)(?:[^\s@<>,;:/\".]++\.?+)++(?<!\.)@(?:[\w-]{1,63}+\.){1,8}+[^\W\d_][\w-]{1,62}+")
# Combining marks, the vowel signs of South Asian scripts, and bytes that did not decode all belong to their word.
WORD = re.compile("(?:[^\\W_]++|[\u0300-\u036f\u0900-\u0e7f\udc80-\udcff]++)++")
MAX_LETTERS = 12  # of a word's pseudonym

_split_at_words = re.compile(f"({WORD.pattern})").split
_SIZE_BY_LENGTH = {length: max(MIN_LETTERS, length) for length in range(MAX_LETTERS)} | {1: 1}  # for a word in ASCII
_is_usual_name = re.compile(r"[A-Z][a-z]++(?: [A-Z][a-z]++)*+").fullmatch
_CONSONANTS = translation_table("bdfghjklmnprstvz")
_VOWELS = translation_table("aeiou")
_SCHEME_1_MIN_LETTERS = 6
_EMAIL_LETTERS = 14
_MESSAGE_ID = re.compile(r"20[0-9]{12}\.")  # One that begins with its time only looks like an address.
_FILE_EXTENSION = re.compile(r"(?:\.[A-Za-z0-9]{1,5})?\Z")
_TRACK_START = re.compile(r"(%?B|;|)([0-9]{12,19})([\^=D])")
# In scheme 1, the pseudonym of a word that is not ASCII ends in a letter of the word's script.
_LETTER_BY_SCRIPT = {
    "CYRILLIC": "д",
    "GREEK": "λ",
    "HEBREW": "ש",
    "ARABIC": "س",
    "THAI": "ก",
    "CJK": "中",
    "HANGUL": "가",
    "HIRAGANA": "の",
    "KATAKANA": "カ",
}


def word(key: Key, old: str) -> str:
    """Returns a pronounceable word in the same case, or other digits for digits. An initial stays one letter."""
    is_ascii = old.isascii()
    if is_ascii and old.isdigit():
        return other_digits(key, old)
    canonical = old.lower() if is_ascii else unicodedata.normalize("NFC", old.lower())
    if key.scheme == 1:
        new = _scheme_1_word(key, old, canonical)
    elif is_ascii:
        new = _ascii_word(key, canonical)
    else:
        size = min(max(MIN_LETTERS, len(canonical)), MAX_LETTERS)
        new = alphabet_of(canonical).spell(key.stream(canonical)[:size])
    if old.isupper():
        return new.upper()
    return new.capitalize() if old[0].isupper() else new


def _ascii_word(key: Key, canonical: str) -> str:
    return spell_ascii_word(key.stream(canonical), _SIZE_BY_LENGTH.get(len(canonical), MAX_LETTERS))


def _scheme_1_word(key: Key, old: str, canonical: str) -> str:
    script_letter = ""
    if not old.isascii():
        first_non_ascii = next((char for char in canonical if not char.isascii()), "é")
        script = unicodedata.name(first_non_ascii, "").partition(" ")[0]
        script_letter = _LETTER_BY_SCRIPT.get(script, "é")
    stream = key.stream(canonical)
    letters = bytearray(stream[:MAX_LETTERS].translate(_CONSONANTS))
    letters[1::2] = stream[1:MAX_LETTERS:2].translate(_VOWELS)
    size = 1 if len(old) == 1 and not script_letter else max(_SCHEME_1_MIN_LETTERS, len(canonical))
    new = letters[:size].decode()
    return new[:-1] + script_letter if script_letter else new


def email(key: Key, value: str) -> str:
    """Returns an address under example.com, because validators refuse `.test` and `.invalid`."""
    if key.scheme > 1 and _MESSAGE_ID.match(value):
        return value
    local_part = key.stream(value.lower())[:_EMAIL_LETTERS].translate(LOWERCASE).decode()
    return local_part + ("" if value.isascii() else "é") + "@example.com"


def name(key: Key, value: str) -> str:
    """Replaces each word. A user name that is an e-mail address or a phone number gets the pseudonym of one."""
    if key.scheme > 1 and _is_usual_name(value):  # This is all that `each_word` would do with it.
        return " ".join([_ascii_word(key, old) for old in value.lower().split(" ")]).title()
    if "@" in value and EMAIL.fullmatch(value):
        return email(key, value)
    if value[:1] == "+" and value[1:].isdigit():
        return numbers.phone(key, value)
    return word(key, value) if value.isalpha() else each_word(key, value)


def each_word(key: Key, text: str) -> str:
    pieces = _split_at_words(text)
    pieces[1::2] = map(word, repeat(key), pieces[1::2])
    return "".join(pieces)


def file_name(key: Key, value: str) -> str:
    """Replaces each word, and keeps the extension."""
    extension = _FILE_EXTENSION.search(value, max(0, len(value) - 6))
    assert extension
    return name(key, value[: extension.start()]) + extension[0]


def url(key: Key, value: str) -> str:
    """Returns a link to example.com, since a person's own site may have their name for its host."""
    return "https://example.com/" + key.stream(value)[:_EMAIL_LETTERS].translate(LOWERCASE).decode()


def track(key: Key, value: str) -> str:
    """Replaces a magnetic stripe's data. The sentinels stay, and the card's number gets its usual pseudonym."""
    scrambled = numbers.same_shape(key, value)
    start = _TRACK_START.match(value)
    if start is None:
        return scrambled
    sentinel, card_number, separator = start.groups()
    return sentinel + numbers.card(key, card_number) + separator + scrambled[start.end() :]
