"""What tells a real number from a row of digits."""

import re

_DOUBLED = str.maketrans("0123456789", "0246813579")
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
    """0 where the check digit is right."""
    return (sum((digits[::-2] + digits[-2::-2].translate(_DOUBLED)).encode()) - 48 * len(digits)) % 10


def is_card(digits: str) -> bool:
    return bool(_BRANDS.fullmatch(digits)) and luhn(digits) == 0
