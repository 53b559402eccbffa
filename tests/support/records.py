"""Records made by the real sealer, with no processes."""

import json
import time

from mirror.capture.answers import Answer, Answers
from mirror.capture.sealing import Sealer
from mirror.config.load import Given, load
from mirror.report.fold import Fold
from redact import Key, Redactor, Request, Response

SECRET = b"k" * 32
SEALER = Sealer(Redactor(Key(SECRET)), "run", load(None, {}))


def response(body=b"", *headers, status=200):
    if not isinstance(body, bytes):
        body, headers = json.dumps(body).encode(), (("Content-Type", "application/json"), *headers)
    return Response(status, headers, body)


def answer(reply):
    return Answer(reply if isinstance(reply, Response) else response(reply), "", time.time(), 0.001)


def captured(request, reply):
    return SEALER.live(1, request, answer(reply), None)


def compared(primary, candidate, baseline=None, target="/"):
    return SEALER.live(
        1, Request("GET", target), answer(primary), Answers(answer(candidate), baseline and answer(baseline))
    )


def fold(records, **compare):
    result = Fold(load(None, {}, [Given(f"compare.{key}", value, "test") for key, value in compare.items()]))
    for sealed in records:
        result.add(sealed.record)
    return result.report()


def found(report):
    return [(finding.kind, finding.place) for finding in report.findings]


def write_capture(folder, records):
    (folder / "capture").mkdir()
    (folder / "capture" / "a.jsonl").write_bytes(b"".join(record.line for record in records))
    (folder / "key").write_bytes(SECRET)
    return folder / "capture", "--key-file", folder / "key"
