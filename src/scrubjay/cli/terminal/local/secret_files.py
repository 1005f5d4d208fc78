"""Tells which files usually hold secrets, what they hold, and whether a shell command would read one."""

import glob
import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import translate
from itertools import islice
from pathlib import Path

from scrubjay.domain.masking import Named, without_settings

# In lower case, matched against the end of a path.
_PATTERNS = (
    ".env .env.* .env-* .env_* .envrc *.env .dev.vars",
    "*.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx id_rsa id_dsa id_ecdsa id_ed25519 id_*_sk",
    "credentials .credentials *credentials*.json credentials.* .git-credentials client_secret*.json",
    "service[-_]account*.json secrets.* .secrets *.secret *.tfvars *.tfstate *.tfstate.backup kubeconfig",
    ".netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .vault-token .*_history",
    ".docker/config.json .kube/config gh/hosts.yml gcloud/access_tokens.db huggingface/token",
)
_NAMES = re.compile("|".join(translate(each) for line in _PATTERNS for each in line.split() if "/" not in each))
_ENDINGS = tuple(f"/{each}" for line in _PATTERNS for each in line.split() if "/" in each)
_FOLDERS = {".ssh", ".gnupg", ".aws", ".azure", ".secrets"}
_HARMLESS = re.compile(r".*\.(example|sample|template|dist|pub|md|rst|html|py|pyi|[jt]sx?|go|rs|rb|java|[ch]|cpp|cs)")
_IN_HOME = re.compile(r"scrubjay\..*|server\.json|.*key.*|.*\.db(-.*)?")
_PRIVATE_KEY = re.compile(rb'(^|"private_key": ?")-----BEGIN [A-Z ]*PRIVATE KEY', re.MULTILINE)
_WORD = re.compile(r"""[^\s;&|<>(){}=:,@'"`]+""")
_READS_FOLDERS = re.compile(
    r"\b([ef]?grep|diff|cp)\b[^;&|]*\s(-\w*[rR]|--(dereference-)?recursive|-d ?recurse|--directories)"
    r"|(?<![\w.-])(rgrep|tar|zip|rsync|xargs|ack)(?![\w.-])|\s(-exec(dir)?|--no-index|--hidden|--unrestricted)\b"
    r"|\b(rg|ag)\b[^;&|]*\s(-\w*[ug.]|--i?glob)"
)
_READS_VISIBLE_FILES = re.compile(r"(?<![\w.-])(rg|ag|git\s+grep)(?![\w.-])")
_SKIPPED_FOLDERS = {".git", ".venv", "node_modules"}
_MAX_FILES = 20_000
_SETTING = re.compile(r"""^[ \t]*(?:(?:export +)?"?([\w.-]+)"? *[=:] *)?(?:"(.*?)"|'(.*?)'|(.*?)(?: +#.*)?$)""", re.M)
_MIN_KEY_LENGTH = 20  # of a value whose name doesn't say that it is secret
_FILE_DIFF = re.compile(r'^diff --(?:git|cc) .*?([^ \n"]+)"?\n((?:(?!diff --|commit ).*\n?)*)', re.MULTILINE)


def is_secret_path(path: Path) -> bool:
    """By its name alone."""
    name, whole = path.name.lower(), path.as_posix().lower()
    if _HARMLESS.fullmatch(name):
        return False
    in_proc = whole.startswith("/proc/") and name == "environ"
    return bool(in_proc or _NAMES.match(name) or whole.endswith(_ENDINGS) or _FOLDERS.intersection(whole.split("/")))


def holds_secrets(path: Path, home: Path) -> bool:
    """By its name, by that of the file that it links to, or by a private key in it. `home` is Scrubjay's."""
    target = Path(os.path.realpath(path))
    if os.path.isdir(target):  # such as a virtual environment named .env
        return bool(_FOLDERS.intersection(target.parts))
    if is_secret_path(path) or is_secret_path(target) or (target.parent == home and _IN_HOME.fullmatch(target.name)):
        return True
    with suppress(OSError):
        if target.is_file() and not _HARMLESS.fullmatch(target.name):
            with target.open("rb") as file:  # in a .pem file the key may follow certificates
                return _PRIVATE_KEY.search(file.read(1 << 16 if target.suffix == ".pem" else 1024)) is not None
    return False


def values_at_risk(folder: Path, output: str) -> Iterator[Named]:
    """The secrets in the folder's secret files, and their other versions in the diffs that `output` shows."""
    diffs = _FILE_DIFF.findall(re.sub(r"\x1b\[[\d;]*m", "", output))
    texts = [re.sub(r"(?m)^(@@.*@@|[-+ ]+)", "", lines) for name, lines in diffs if is_secret_path(Path(name))]
    for path in filter(is_secret_path, islice(_files_under(folder, hidden=True), _MAX_FILES)):
        with suppress(OSError):
            if path.is_file():
                with path.open(errors="replace") as file:
                    texts.append(file.read(1 << 16))
    settings = ((name, "".join(value).strip()) for text in texts for name, *value in _SETTING.findall(text))
    return without_settings(settings, _MIN_KEY_LENGTH)


def command_reads(command: str, folder: Path, is_protected: Callable[[Path], bool]) -> bool:
    """Whether it names a `is_protected` file, also by a wildcard, or searches or packs a folder that holds one.

    A command that reaches more files than can be checked counts too. What a program opens by itself can't be seen.
    """
    paths = list(islice(_paths_reached(command, folder), _MAX_FILES))
    return len(paths) == _MAX_FILES or any(map(is_protected, paths))


def _paths_reached(command: str, folder: Path) -> Iterator[Path]:
    command = os.path.expandvars(command)
    words = [*_WORD.findall(command), *_WORD.findall(re.sub(r"""["'\\]""", "", command))]
    with suppress(ValueError):
        words += shlex.split(command)  # for names with spaces
    words += [word[2:] for word in words if re.match(r"-\w.", word)]  # as in -f.env
    folders = {folder: None}  # any that is named may be where a later word starts, after `cd` or `-C`
    for word in dict.fromkeys(map(os.path.expanduser, words)):
        for base in list(islice(folders, 20)):
            for path in (base / name for name in (word, *islice(glob.iglob(word, root_dir=base), _MAX_FILES))):
                if os.path.isdir(path):
                    folders[path] = None
                elif os.path.lexists(path):
                    yield path
    hidden = _READS_FOLDERS.search(command) is not None
    if hidden or _READS_VISIBLE_FILES.search(command):
        # A lone search of a folder that ends the command doesn't start at the working folder.
        last = folder / command.split()[-1]
        narrowed = last != folder and last in folders and re.fullmatch(r"(grep|rg)( -[rRinlwEF]+)* \S+ \S+", command)
        for root in [last] if narrowed else folders:
            yield from _files_under(root, hidden)


def _files_under(root: Path, hidden: bool) -> Iterator[Path]:
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in _SKIPPED_FOLDERS and (hidden or name[0] != ".")]
        yield from (Path(parent, name) for name in names if hidden or name[0] != ".")
