"""Checks the check digits of cards, accounts and national ids, which tell a real number from any row of digits."""

import re
from collections.abc import Callable, Iterable
from operator import mul

_DOUBLED = str.maketrans("0123456789", "0246813579")  # the digit sum of twice each digit
# Each brand's leading digits and lengths. Luhn alone passes one in ten millisecond timestamps.
_BRANDS = re.compile(
    r"""4\d{12}(?:\d{3}|\d{6})?                                 # Visa
    | (?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}  # Mastercard
    | 3[47]\d{13}                                               # American Express
    | 3(?:0[0-59]|[689]\d)\d{11}(?:\d\d)?                       # Diners Club
    | (?:6011|64[4-9]\d|65\d\d|62\d\d|81[0-7]\d)\d{12}(?:\d{3})?  # Discover, UnionPay
    | 35\d{14}(?:\d{3})? | (?:2131|1800)\d{11}                  # JCB
    | (?:220[0-4]|9792|60\d\d|50[6-9]\d)\d{12}                  # Mir, Troy, RuPay, Verve, Elo
    | (?:50(?:18|19|20|38)|5[6-8]\d\d|63\d\d|67\d\d|0604)\d{8,15}  # Maestro, Dankort
    """,
    re.VERBOSE | re.ASCII,
)


def luhn(digits: str) -> int:
    """Returns the Luhn remainder, which is 0 if the check digit is right."""
    terms = digits[::-2] + digits[-2::-2].translate(_DOUBLED)
    return (sum(terms.encode()) - ord("0") * len(digits)) % 10  # Adding bytes is faster than converting each digit.


def is_card(digits: str) -> bool:
    return bool(_BRANDS.fullmatch(digits)) and luhn(digits) == 0


def iban_remainder(compact: str) -> int:
    """Returns 1 if the check digits are right. `compact` must have only ASCII letters and digits."""
    return int("".join([str(int(char, 36)) for char in compact[4:] + compact[:4]])) % 97


def weighted_sum(digits: str, weights: Iterable[int]) -> int:
    return sum(map(mul, map(int, digits), weights))


def _is_cpf(text: str) -> bool:
    return all(weighted_sum(text, range(size + 1, 1, -1)) * 10 % 11 % 10 == int(text[size]) for size in (9, 10))


def dni_letter(digits: str) -> str:
    return "TRWAGMYFPDXBNJZSQVHLCKE"[int(digits) % 23]


def is_dni(text: str) -> bool:
    return len(text) == 9 and text[:8].isdigit() and dni_letter(text[:8]) == text[8]


# The shapes and checks of national ids and routing numbers, over letters and digits alone.
_ID_CHECKS: tuple[tuple[re.Pattern[str], Callable[[str], bool]], ...] = (
    (re.compile(r"\d{11}"), _is_cpf),  # Brazil
    (re.compile(r"\d{8}[A-Z]"), is_dni),  # Spain
    (
        re.compile(r"(?:0\d|1[0-2]|2[1-9]|3[0-2])\d{7}"),
        lambda text: weighted_sum(text, (3, 7, 1) * 3) % 10 == 0,
    ),  # ABA
    (re.compile(r"\d{9}"), lambda text: weighted_sum(text, (9, 8, 7, 6, 5, 4, 3, 2, -1)) % 11 == 0),  # Netherlands
    (re.compile(r"\d{9,10}"), lambda text: luhn(text) == 0),  # Canada, Sweden
    (re.compile(r"(?!000|666|9)\d{3}(?!00)\d\d(?!0000)\d{4}"), bool),  # United States
)


def id_checks(compact: str) -> list[bool]:
    """Tells for each known check whether the id passes it."""
    return [bool(shape.fullmatch(compact)) and check(compact) for shape, check in _ID_CHECKS]
