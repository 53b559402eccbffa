"""Without an index, a change leads to its requests through the code around it and its callers, in any language."""

import difflib
import math

import pytest

from mirror.replay.catalog.rows import make_row
from mirror.replay.code import patch, repository
from mirror.replay.code.changes import Changes
from mirror.replay.code.clues import add_clues
from mirror.replay.code.terms import path_pattern
from mirror.replay.ranking.hints import DiffHints
from mirror.replay.ranking.population import Population
from mirror.replay.ranking.ranker import Ranker, make_inputs
from redact import Request, Response
from tests.support.records import captured, settings
from tests.support.replays import gets

NAMES = ("carts", "invoices", "offers", "refunds", "reviews", "stores", "tickets", "users")
TARGETS = [*(f"/api/{name}/{number}" for name in NAMES for number in (101, 102)), "/api/offers?page=2&currency=eur"]
# In each, the changed line is in a file that names no route, and a handler of /api/refunds/{id} calls it.
PROJECTS = {
    "flask": {
        "lib/money.py": "def round_up(amount):\n    return amount + 10\n",
        "lib/ledger.py": "from lib.money import round_up\n\ndef settle(key):\n    return round_up(key)\n",
        "web.py": '@app.get("/api/users/<int:key>")\ndef one(key):\n    return key\n\n'
        '@app.get(\n    "/api/refunds/<int:key>",\n)\ndef two(key):\n    return ledger.settle(key)\n',
    },
    "django": {
        "shop/money.py": "STEP = 10\n",
        "shop/views.py": "class One(View):\n    def get(self, request):\n        return 1\n\n"
        "class Two(View):\n    def get(self, request):\n        return STEP\n",
        "shop/urls.py": 'urlpatterns = [\n    path("users/<int:pk>/", One.as_view()),\n'
        '    re_path(r"^refunds/(?P<pk>[^/]+)/$", Two.as_view()),\n]\n',
    },
    "express": {
        "src/money.js": "exports.roundUp = (amount) => {\n  return amount + 10;\n};\n",
        "src/second.js": "router.get('/:id', async (req, res) => {\n  res.json(money.roundUp(req.params.id));\n});\n",
        "src/app.js": "import backRouter from './second.js';\n\napp.use('/api/users', people);\n"
        "app.use('/api/refunds', backRouter);\n",
    },
    "next": {
        "lib/money.ts": "export async function roundUp(amount: number): Promise<number> {\n  return amount + 10;\n}\n",
        "app/api/refunds/[id]/route.ts": "export async function GET(request: Request) {\n  return roundUp(1);\n}\n",
    },
    "go": {
        "money/money.go": "package money\n\nfunc RoundUp(amount int) int {\n\treturn amount + 10\n}\n",
        "web/handlers.go": "func (s *Server) two(w http.ResponseWriter, r *http.Request) {\n\tmoney.RoundUp(1)\n}\n",
        "main.go": 'func main() {\n\tmux.HandleFunc("GET /api/users/{id}", s.one)\n'
        '\tmux.HandleFunc("GET /api/refunds/{id}", s.two)\n}\n',
    },
    "spring": {
        "src/Money.java": "public class Money {\n  public static int roundUp(int amount) {\n"
        "    return amount + 10;\n  }\n}\n",
        "src/Web.java": '@RequestMapping("/api")\npublic class Web {\n  @GetMapping("/users/{id}")\n'
        '  public int one(@PathVariable int id) {\n    return id;\n  }\n\n  @GetMapping("/refunds/{id}")\n'
        "  public ResponseEntity<Integer> two(@PathVariable int id) {\n    return Money.roundUp(id);\n  }\n}\n",
    },
    "rails": {
        "lib/money.rb": "module Money\n  def self.round_up(amount)\n    amount + 10\n  end\nend\n",
        "app/controllers/refunds_controller.rb": "class RefundsController < ApplicationController\n  def show\n"
        "    render json: Money.round_up(params[:id])\n  end\nend\n",
    },
    "laravel": {
        "app/Money.php": "<?php\nclass Money\n{\n    public function roundUp($amount)\n    {\n"
        "        return $amount + 10;\n    }\n}\n",
        "app/Second.php": "<?php\nclass Second\n{\n    public function show($id)\n    {\n"
        "        return $this->money->roundUp($id);\n    }\n}\n",
        "routes/api.php": "<?php\nRoute::get('/users/{id}', [First::class, 'show']);\n"
        "Route::get('/refunds/{id}', [Second::class, 'show']);\n",
    },
    "template": {
        "templates/total.html": "<p>\n  {{ amount + 10 }}\n</p>\n",
        "web.py": '@app.get("/api/refunds/<key>")\ndef two(key):\n    return render("total.html")\n',
    },
}


@pytest.fixture(scope="module")
def rows():
    return [make_row(sealed.record, settings()) for sealed in gets(*TARGETS)]


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def changes_of(path, old, new, folder, seconds=math.inf):
    diff = difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{path}", f"b/{path}")
    changes = Changes(patch.parse("".join(diff).encode()), None).all
    add_clues(changes, folder, seconds)
    return changes


def first_file_changed(files, folder, **options):
    path, text = next(iter(files.items()))
    return changes_of(path, text.replace("10", "9"), text, folder, **options)


def ranked(rows, changes):
    population = Population(rows, settings(), None)
    hints = [hint for change in changes for hint in DiffHints(population, (), 0).for_change(change)]
    ranker = Ranker(population, make_inputs(population, hints, []))
    for pick in ranker:
        ranker.mark_sent(pick.row)
        yield pick


@pytest.mark.parametrize("files", PROJECTS.values(), ids=PROJECTS)
def test_a_change_leads_through_its_callers_to_its_route(rows, tmp_path, files):
    write(tmp_path, files)
    first = next(ranked(rows, first_file_changed(files, tmp_path)))
    assert (first.input, first.row.route) == ("diff", "GET /api/refunds/{id}")


@pytest.mark.parametrize("edit", [lambda text: text.replace("10", "9"), lambda text: "x = 1\n" * 30 + text])
def test_the_checkout_may_be_of_another_commit_and_above_the_working_folder(rows, tmp_path, edit):
    files = PROJECTS["flask"]
    write(tmp_path, files | {"lib/money.py": edit(files["lib/money.py"]), ".git": "", "deploy/a": ""})
    assert "/api/refunds/*" in first_file_changed(files, tmp_path / "deploy")[0].clues


def test_the_condition_around_a_change_leads_to_its_parameter(rows, tmp_path):
    text = 'def show(args):\n    unit = args["currency"]\n' + "    step()\n" * 30 + "    if unit:\n        return 10\n"
    write(tmp_path, {"a.py": text})
    assert next(ranked(rows, first_file_changed({"a.py": text}, tmp_path))).row.id == rows[-1].id


def test_without_a_checkout_the_hunk_itself_is_read(rows, tmp_path):
    files = {"a.js": "app.get('/api/refunds/:id', (req, res) => {\n  res.json(10);\n});\n"}
    assert next(ranked(rows, first_file_changed(files, tmp_path))).row.route == "GET /api/refunds/{id}"


def test_a_clue_is_never_taken_for_certain(rows, tmp_path):
    write(tmp_path, PROJECTS["go"])
    [change] = first_file_changed(PROJECTS["go"], tmp_path)
    population = Population(rows, settings(), None)
    ratings = {group.route: DiffHints(population, (), 0).probably_reaches(change, group) for group in population.groups}
    assert ratings["GET /api/carts/{id}"] == 0
    assert ratings["GET /api/users/{id}"] < ratings["GET /api/refunds/{id}"] < 1


@pytest.mark.parametrize(("limit", "seconds"), [("MAX_FILES", math.inf), ("MAX_MEBIBYTES", math.inf), (None, -1)])
def test_past_a_limit_the_callers_are_not_read(tmp_path, monkeypatch, limit, seconds):
    write(tmp_path, PROJECTS["flask"])
    if limit:
        monkeypatch.setattr(repository, limit, 0)
    [change] = first_file_changed(PROJECTS["flask"], tmp_path, seconds=seconds)
    assert "amount" in change.clues
    assert "/api/refunds/*" not in change.clues


@pytest.mark.parametrize("path", ["../outside/a.py", "link/a.py", "node_modules/b/a.py"])
def test_neither_libraries_nor_files_outside_the_checkout_are_read(tmp_path, path):
    write(tmp_path, {"outside/a.py": "round_up()", "in/node_modules/b/a.py": "round_up()", "in/b.py": "round_up()"})
    (tmp_path / "in/link").symlink_to(tmp_path / "outside")
    changed = ["b.py"] if "node_modules" in path else ["b.py", path]
    assert repository.Repository(tmp_path / "in", changed, math.inf).paths_using("round_up") == ["b.py"]


@pytest.mark.parametrize(
    ("literal", "pattern"),
    [
        ("/orders/{id:[0-9]+}/items", "/orders/*/items"),
        ("/orders/${order.id}", "/orders/*"),
        (r"^(?P<shop>[^/]+)/feed(\.(?P<format>\w+))?$", "/*/feed"),
        ("https://example.com/orders", None),
        ("read and/or write", None),
    ],
)
def test_a_route_is_recognised_in_any_syntax(literal, pattern):
    assert path_pattern(literal) == pattern


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("b = f(x)\nreturn b.c\n", [True, True]),
        ("a = f(y)\nreturn a.c\n", [False]),
        ("b = f(x)\nreturn b.d\n", [False, False]),
    ],
)
def test_only_a_name_that_is_replaced_throughout_is_a_rename(tmp_path, new, expected):
    assert [change.is_rename for change in changes_of("a.py", "a = f(x)\nreturn a.c\n", new, tmp_path)] == expected


def test_pages_are_told_apart_by_their_classes_and_errors_by_their_messages():
    def row(number, status, content_type, body):
        reply = Response(status, [("Content-Type", content_type)], body)
        return make_row(captured(Request("GET", f"/a/{number}", []), reply).record, settings())

    usual = [row(100 + number, 200, "text/html", b'<p class="list">a</p>') for number in range(10)]
    usual += [row(200 + number, 400, "application/json", b'{"error": "bad page size"}') for number in range(10)]
    rare = [
        row(300, 200, "text/html", b'<p class="pager">a</p>'),
        row(301, 400, "application/json", b'{"error": "bad sort order"}'),
    ]
    first_four = [pick.row.id for pick in ranked(usual + rare, [])][:4]
    assert {row.id for row in rare} <= set(first_four)
