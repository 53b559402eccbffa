"""Declares the flags that stand for settings, and which commands take them."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Flag:
    """A flag that stands for a setting. Its variable is `MIRROR_` and its name."""

    name: str
    setting: str
    metavar: str  # empty for a switch
    help: str
    repeatable: bool = False
    other_variable: str = ""  # where that one belongs to another setting

    @property
    def variable(self) -> str:
        return self.other_variable or "MIRROR_" + self.name.upper().replace("-", "_")


_KEY_FILE = Flag("key-file", "redact.key_file", "FILE", "the key for pseudonyms (default: ~/.local/state/mirror/key)")
_OPENAPI = Flag("openapi", "compare.openapi", "FILE", "take the routes from this OpenAPI file")
_ACCEPTED = Flag("accepted", "compare.accepted", "FILE", "the file of accepted changes (default: mirror-accepted.toml)")
_LEARNED = Flag("learned", "compare.learned", "FILE", "the file of learned noise (default: mirror-noise.toml)")
_SUMMARY = (
    Flag("summary-url", "summary.url", "URL", "for --summarize: an OpenAI-compatible endpoint, such as http://HOST/v1"),
    Flag("summary-model", "summary.model", "NAME", "for --summarize: the name of the model"),
)
_BASELINE = Flag("baseline", "baseline.url", "URL", "a copy of the old version, to which it is safe to send requests")
_ALLOW_WRITES = Flag(
    "allow-writes",
    "candidate.allow_writes",
    "ROUTE",
    "also send writes on this route, or on all with '*'; repeatable",
    repeatable=True,
)
_PROTO = Flag("proto", "grpc.proto", "FILE", "a protobuf descriptor set; repeatable", repeatable=True)
_BASELINE_OUTBOUND = Flag(
    "baseline-outbound", "baseline.outbound", "HOST:PORT", "answer the baseline's outbound calls here"
)
_TARGETS = (
    Flag("candidate", "candidate.url", "URL", "the new version"),
    _BASELINE,
    _ALLOW_WRITES,
    Flag("candidate-outbound", "candidate.outbound", "HOST:PORT", "answer the candidate's outbound calls here"),
    _BASELINE_OUTBOUND,
    _PROTO,
    _KEY_FILE,
    _OPENAPI,
    _ACCEPTED,
    _LEARNED,
)
_DIR = Flag("dir", "capture.dir", "DIR", "where records are written (default: captures)")
_ENCRYPT_TO = Flag(
    "encrypt-to",
    "capture.encrypt_to",
    "RECIPIENT",
    "encrypt the records to this age public key (age1…); repeatable",
    repeatable=True,
)
_IDENTITY = Flag(
    "identity", "capture.identity", "FILE", "the age secret key for encrypted records; repeatable", repeatable=True
)
_ACCESS_LOG = (
    Flag(
        "log-format",
        "access_log.format",
        "TEXT",
        "the nginx log_format or Apache LogFormat string of an access log",
        other_variable="MIRROR_ACCESS_LOG_FORMAT",
    ),
    Flag(
        "log-key",
        "access_log.keys",
        "PART=KEY",
        "the key of a JSON log that holds this part of a request, such as method=verb; repeatable",
        repeatable=True,
    ),
)
_SERVING = (
    Flag("listen", "proxy.listen", "HOST:PORT", "where clients connect, or unix:PATH (default: 127.0.0.1:8080)"),
    Flag("primary", "primary.url", "URL", "the production service, whose reply goes to the client"),
    Flag("primary-outbound", "primary.outbound", "HOST:PORT", "relay and record production's outbound calls here"),
    Flag("out-of-path", "proxy.out_of_path", "", "take requests that another proxy mirrors; needs --baseline"),
    _DIR,
    _ENCRYPT_TO,
    Flag("store", "capture.store", "URL", "also upload finished capture files to s3://BUCKET/PREFIX"),
    Flag("admin", "admin.listen", "HOST:PORT", "serve probes, metrics, the gate and a live page here (default: off)"),
    *_TARGETS,
)
_WAIT = Flag("wait", "replay.wait", "DURATION", "wait up to this long for the servers to accept requests")
_HISTORY = Flag("history", "replay.history", "FILE", "requests that showed findings before; each replay updates it")
_MAX_REQUESTS = Flag("max-requests", "replay.max_requests", "N", "send at most this many requests")
_REPLAY = (
    *_TARGETS,
    Flag("budget", "replay.budget", "DURATION", "the time limit for the whole run (default: 90s)"),
    _MAX_REQUESTS,
    Flag("diff", "replay.diff", "PATCH", "the change, as a unified diff; - is standard input"),
    Flag("index", "replay.index", "FILE", "which code each request runs, from `mirror index`"),
    _HISTORY,
    Flag("order", "replay.order", "ORDER", "ranked, recorded or random (default: ranked)"),
    Flag("pace", "replay.pace", "SPEED", "keep the recorded order and pace: 1 is as recorded, 10 is ten times as fast"),
    Flag("exhaustive", "replay.exhaustive", "", "send every record, with no time limit unless --budget sets one"),
    Flag("shard", "replay.shard", "I/N", "send only part I of N; I may count from 1 or from 0"),
    Flag("seed", "replay.seed", "N", "the seed for random choices (default: 0)"),
    Flag("concurrency", "replay.concurrency", "N", "requests in flight at once (default: 8; with --pace, 256)"),
    Flag("rate", "candidate.rate", "N", "the most requests to send in a second (default: no limit)"),
    _WAIT,
    Flag("dir", "replay.dir", "DIR", "write the replay's records here, or to s3:// (default: write none)"),
    _ENCRYPT_TO,
    _IDENTITY,
    Flag("run", "replay.run", "NAME", "the run's name in its records (default: a new one)"),
)
_CI = (
    Flag("start", "ci.start", "COMMAND", "serves the version in the current folder on 127.0.0.1:$PORT"),
    Flag("restore", "ci.restore", "COMMAND", "installs that version, and fills a database for $SIDE alone"),
    Flag("base", "ci.base", "BRANCH", "the branch that the change goes into (default: the pull request's)"),
    Flag("keep", "ci.keep", "DIR", "the folder for the index, the history and the cache (default: .mirror)"),
    *(flag for flag in _REPLAY if flag.name != "dir"),
    Flag("dir", "replay.dir", "DIR", "write the replay's records here (default: a new folder in mirror-run)"),
)
_INDEX = (
    _BASELINE,
    _BASELINE_OUTBOUND,
    _ALLOW_WRITES,
    Flag("budget", "replay.budget", "DURATION", "stop sending after this long; rare requests go first"),
    _MAX_REQUESTS,
    _WAIT,
    _KEY_FILE,
    _IDENTITY,
)
FLAGS = {
    "serve": _SERVING,
    "check": _SERVING,
    "replay": (*_REPLAY, *_ACCESS_LOG),
    "ci": (*_CI, *_ACCESS_LOG),
    "repro": (*(flag for flag in _TARGETS if flag is not _ACCEPTED), _WAIT, _ENCRYPT_TO, _IDENTITY, *_ACCESS_LOG),
    "index": _INDEX,
    "remember": (_HISTORY, _KEY_FILE, _IDENTITY),
    "report": (_OPENAPI, _ACCEPTED, _LEARNED, *_SUMMARY, _IDENTITY),
    "accept": (_OPENAPI, _ACCEPTED, _LEARNED, _IDENTITY),
    "learn": (_OPENAPI, _LEARNED, _KEY_FILE, _IDENTITY),
    "import": (_DIR, _ENCRYPT_TO, _KEY_FILE, *_ACCESS_LOG),
    "export": (_OPENAPI, _IDENTITY),
    "inspect": (_OPENAPI, _IDENTITY),
    "redact": (_KEY_FILE,),
    "ca": (),
}
