"""The gate of action.yml: runs `tfspeedup compare` or `watch`, and writes the summary."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from tfspeedup.environments.git import GitError, git, repository_around, submodules
from tfspeedup.errors import EXIT_MEASUREMENT_FAILED, InputError

REMOTE = "origin"
# GitHub drops a step's whole summary if it is over 1 MiB.
MAX_SUMMARY_BYTES = 1_000_000
MAX_ERROR_LINES = 40
CONFIG_INPUTS = ("old-config", "new-config")
COMPARISON_INPUTS = ("targets", "with", "tensorflow", "base", "arguments", *CONFIG_INPUTS)
REPORTS = {"--markdown": "compare.md", "--json": "compare.json", "--html": "compare.html"}


def lines_of(name: str) -> list[str]:
    lines = os.environ.get(f"INPUT_{name.upper().replace('-', '_')}", "").splitlines()
    return [line.strip() for line in lines if line.strip()]


def is_on(name: str) -> bool:
    value = " ".join(lines_of(name)).lower() or "false"
    if value not in ("true", "false"):
        raise InputError(f"{name} is true or false, not {value}.")
    return value == "true"


def compare_options() -> list[str]:
    if is_on("timing") and is_on("instructions"):
        raise InputError(
            "Choose timing or instructions, since counting instructions times nothing."
        )
    try:
        further = shlex.split(" ".join(lines_of("arguments")))
    except ValueError as error:
        raise InputError(f"Cannot read arguments: {error}.") from error
    if taken := [option for option in further if option.partition("=")[0] in REPORTS]:
        raise InputError(f"The action sets {taken[0]} itself. Its output `report` is the folder.")
    return [
        "--timed" if is_on("timing") else "--counts",
        *(["--instructions"] if is_on("instructions") else []),
        "--explain",
        *(f"--tf={spec}" for spec in lines_of("tensorflow")),
        *(f"--with={requirement}" for requirement in lines_of("with")),
        *(f"--{name}={','.join(lines_of(name))}" for name in CONFIG_INPUTS if lines_of(name)),
        *further,
    ]


def install_valgrind() -> None:
    """If this fails, `compare` says how to install it."""
    if shutil.which("valgrind") or not shutil.which("apt-get"):
        return
    as_root = ["sudo", "--non-interactive"] if os.geteuid() and shutil.which("sudo") else []
    for step in (["update"], ["install", "--no-install-recommends", "valgrind"]):
        subprocess.run([*as_root, "apt-get", "-qq", *step], stdin=subprocess.DEVNULL)


def local_commit(root: Path, name: str) -> str | None:
    try:
        return git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except GitError:
        return None


def fetch(root: Path, names: list[str], history: bool) -> None:
    """Fetches these commits, with their history or without. A full clone stays full."""
    is_shallow = git(root, "rev-parse", "--is-shallow-repository") == "true"
    depth = ["--unshallow" if history else "--depth=1"] if is_shallow else []
    git(root, "fetch", "--no-tags", "--no-recurse-submodules", *depth, "--", REMOTE, *names)


def fetch_submodules(root: Path, commit: str) -> None:
    """A shallow checkout of a submodule lacks the commit that the base pins."""
    for path, pinned in submodules(root, commit):
        if not local_commit(root / path, pinned):
            try:
                fetch(root / path, [pinned], history=False)
            except GitError:  # some servers hand out only what a branch leads to
                fetch(root / path, ["+refs/heads/*:refs/remotes/origin/*"], history=True)
        fetch_submodules(root / path, commit_named(root / path, pinned))


def trust_the_workspace(settings: Path) -> None:
    """In a container job the checkout has another owner, and git would refuse to read it.

    Older versions of git take `safe.directory` from no variable or option, so it goes into a file
    that stands in for the user's own settings and includes them.
    """
    workspace, home = Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve(), Path.home()
    own = [Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git/config")]
    own.append(home / ".gitconfig")
    if "GIT_CONFIG_GLOBAL" in os.environ:
        own = [Path(os.environ["GIT_CONFIG_GLOBAL"])]
    entries = [("include.path", file) for file in own]
    entries += [("safe.directory", mark.parent) for mark in workspace.rglob(".git")]
    for key, path in entries:
        git(settings.parent, "config", "--file", str(settings), "--add", key, str(path))
    os.environ["GIT_CONFIG_GLOBAL"] = str(settings)


def commit_named(root: Path, revision: str) -> str:
    name, steps = re.split(r"(?=[~^])|$", revision, maxsplit=1)
    if found := local_commit(root, revision) or local_commit(root, f"{REMOTE}/{revision}"):
        return found
    if ":" in name:  # git would take it for a refspec, and write to a branch
        raise InputError(f"base is a branch, a tag or a commit, not {revision}.")
    fetch(root, [local_commit(root, name) or name.removeprefix(f"{REMOTE}/")], bool(steps))
    if found := local_commit(root, f"FETCH_HEAD{steps}"):
        return found
    raise InputError(f"There is no revision {revision}.")


def base_of_pull_request(root: Path, base: str, proposed: str) -> str:
    """What the checkout would be without the pull request, so that no other change is blamed."""
    head = git(root, "rev-parse", "HEAD")
    header = git(root, "cat-file", "commit", "HEAD").partition("\n\n")[0]
    parents = re.findall(r"^parent (\w+)$", header, re.MULTILINE)
    if parents[1:] == [proposed]:  # GitHub's test merge, whose base may be newer than the event's
        return commit_named(root, parents[0])
    fetch(root, [base, head, proposed], history=True)
    if git(root, "merge-base", head, proposed) != proposed:
        raise InputError(
            f"The checkout lacks the pull request's commit {proposed[:12]}, so there is nothing to "
            "gate. Run on the pull_request event, after actions/checkout."
        )
    return git(root, "merge-base", base, head)


def find_base(root: Path) -> str:
    if named := lines_of("base"):
        return commit_named(root, " ".join(named))
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    if request := event.get("pull_request"):
        return base_of_pull_request(root, request["base"]["sha"], request["head"]["sha"])
    before = event.get("merge_group", {}).get("base_sha") or event.get("before", "")
    if not before.strip("0"):
        raise InputError("This event has no base to compare with. Give one, as in `base: main`.")
    return commit_named(root, before)


def compare(report: Path) -> tuple[int, str]:
    if lines_of("baseline"):
        raise InputError("baseline is for a command that is watched. Give it as `watch`.")
    options = compare_options()
    if "--instructions" in options:
        install_valgrind()
    trust_the_workspace(report.with_suffix(".gitconfig"))
    root = repository_around(Path.cwd())
    base = find_base(root)
    fetch_submodules(root, base)
    files = [f"{flag}={report / name}" for flag, name in REPORTS.items()]
    sides = f"git:{base[:12]}", "git:."
    status, said = run_tfspeedup("compare", *options, *files, "--", *sides, *lines_of("targets"))
    return status, summary_of(report, status, "".join(said[-MAX_ERROR_LINES:]))


def watch(report: Path) -> tuple[int, str]:
    if unused := [*filter(lines_of, COMPARISON_INPUTS), *filter(is_on, ("timing", "instructions"))]:
        raise InputError(f"{unused[0]} is for a comparison, which `watch` replaces.")
    options = [f"--{form}={report / f'watch.{form}'}" for form in ("json", "html")]
    options += [f"--baseline={file}" for file in lines_of("baseline")]
    shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", os.environ["INPUT_WATCH"]]
    status, said = run_tfspeedup("watch", *options, "--", *shell)
    # The command's own stderr comes before the report, and may hold anything.
    text = "".join(said)
    start = text.rfind("tfspeedup: " if any(report.iterdir()) else "Error: ")
    shown = text[start:][: MAX_SUMMARY_BYTES // 8] if start >= 0 else ""
    return status, f"### tfspeedup watch (exit status {status})\n\n{as_quoted(shown)}\n"


def run_tfspeedup(*arguments: str) -> tuple[int, list[str]]:
    """Return the command's exit status, and the lines that it wrote to stderr."""
    command = [sys.executable, "-I", "-m", "tfspeedup", *arguments]
    said = []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as process:
        for line in process.stderr or ():
            sys.stderr.write(line)
            said.append(line)
    status = process.returncode if process.returncode >= 0 else EXIT_MEASUREMENT_FAILED
    return status, said


def as_quoted(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())  # indented text stays text


def summary_of(report: Path, status: int, error: str) -> str:
    markdown, parts = report / REPORTS["--markdown"], []
    if markdown.exists():
        parts.append(markdown.read_bytes()[:MAX_SUMMARY_BYTES].decode(errors="ignore"))
        if markdown.stat().st_size > MAX_SUMMARY_BYTES:
            parts.append("The summary is cut here. The folder `report` has all of it.")
    elif status:
        parts.append(f"### tfspeedup compared nothing (exit status {status})\n\n{as_quoted(error)}")
    return "\n\n".join(parts) + "\n"


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8", errors="replace") as file:
        file.write(text)


def main() -> int:
    report = Path(tempfile.mkdtemp(prefix="tfspeedup-report-", dir=os.environ["RUNNER_TEMP"]))
    error = ""
    try:
        status, summary = watch(report) if lines_of("watch") else compare(report)
    except InputError as refusal:
        status, error = refusal.exit_status, f"Error: {refusal}"
    except Exception:  # Python's own status for this, 1, would read as a regression
        status, error = EXIT_MEASUREMENT_FAILED, traceback.format_exc()
    if error:
        print(error, file=sys.stderr)
        summary = summary_of(report, status, error)
    append("GITHUB_STEP_SUMMARY", summary)
    append("GITHUB_OUTPUT", f"status={status}\nreport={report}\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
