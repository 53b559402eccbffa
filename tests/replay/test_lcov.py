"""LCOV as c8 12.0 and coverage.py 7.18 write it."""

import pytest

from mirror.errors import UsageError
from mirror.replay.code.lcov import Lcov

APP_JS = """\
const routes = {};
function price(n) {
  if (n > 10) {
    return 50;
  }
  return n;
}
routes['/price'] = (n) => {
  return price(n);
};
Object.assign(routes, { ship: wrap((country) => {
  return country.length;
}) });
"""
COVERAGE_PY = (
    "SF:shop.py\nDA:2,1\nDA:3,1\nDA:4,0\nLF:3\nLH:2\nFN:3,4,A.price\nFNDA:1,A.price\nFNF:1\nFNH:1\n"
    "BRDA:3,0,jump to line 4,0\nBRDA:3,0,return from function 'price',-\nBRF:2\nBRH:0\nend_of_record\n"
)


def c8(functions="", branches="", not_run=()):
    lines = "".join(f"DA:{line},{int(line not in not_run)}\n" for line in range(1, 14))
    return f"TN:\nSF:app.js\n{functions}{lines}{branches}end_of_record\n"


def read(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return dict(Lcov({"r_1", "r_2"}).tests(folder))


@pytest.mark.parametrize("text", [COVERAGE_PY, f"TN:\n{COVERAGE_PY}"])
@pytest.mark.parametrize(("path", "start"), [("r_1.lcov", ""), ("r_1/lcov.info", ""), ("all.info", "TN:r_1\n")])
def test_the_record_is_named_by_the_file_the_folder_or_a_first_line(tmp_path, text, path, start):
    files = {path: start + text, "r_1/tmp/coverage-1.json": '{"result": []}'}
    assert read(tmp_path, files) == {"r_1": {"shop.py": {2, 3}}}


def test_the_files_of_one_record_are_joined(tmp_path):
    files = {"r_1/a.info": COVERAGE_PY, "r_1/b.info": "TN:unit\nSF:shop.py\nDA:4,1\n"}
    assert read(tmp_path, files) == {"r_1": {"shop.py": {2, 3, 4}}}


def test_functions_that_v8_left_out_did_not_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    price = "FN:2,price\nFN:8,routes./price\nFNDA:1,price\nFNDA:1,routes./price\n"
    files = {"app.js": APP_JS, "r_1.info": c8(price, not_run=[6]), "r_2.info": c8(branches="BRDA:11,0,0,1\n")}
    tests = read(tmp_path, files)
    assert tests["r_1"]["app.js"] & {4, 6, 9, 12} == {4, 9}
    assert tests["r_2"]["app.js"] & {4, 6, 9, 12} == {12}


def test_a_folder_without_lcov_is_refused(tmp_path):
    with pytest.raises(UsageError, match="is not LCOV"):
        read(tmp_path, {"r_1/coverage.json": "{}"})
