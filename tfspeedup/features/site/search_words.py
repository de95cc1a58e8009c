"""The words by which the search finds a workload."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tfspeedup.features.site import ways, wording
from tfspeedup.features.site.listings import Listing
from tfspeedup.features.site.views import SubjectView

# What readers also call the things that a workload's words name.
OTHER_NAMES = {
    r"lstm|gru": "rnn recurrent sequence",
    r"conv2d|resnet|mobilenet": "cnn convolution image vision",
    r"attention|bert|gpt": "transformer llm nlp",
    r"if on a tensor": "tf.cond branch",
    r"tf\.range": "tf.while_loop loop",
    r"actor_critic": "rl reinforcement",
    r"jit_compile": "xla",
}


class SearchWords(NamedTuple):
    about: str
    """From its name, its question and its rows. A match here ranks above one in the code."""
    code: str


def search_words(subject: SubjectView, code: Sequence[Listing]) -> SearchWords:
    record, rows = subject.record, subject.answer.rows
    about = [subject.name, record.family, record.question, *(r.label for r in rows)]
    about += [wording.FAMILIES.get(record.family, ""), *(ways.way(r, subject) for r in rows)]
    if any(counts.late_builds or counts.graphs_per_call for r in rows if (counts := r.arm.counts)):
        about.append("retracing retraces")
    source = [f"{listing.program.helpers} {listing.program.main}" for listing in code]
    source += [subject.workload.source] if subject.workload and not code else []
    return SearchWords(_words(about), _words(source))


def _words(parts: Sequence[str]) -> str:
    text = " ".join(parts).lower()
    text += "".join(
        f" {names}" for pattern, names in OTHER_NAMES.items() if re.search(pattern, text)
    )
    return " ".join(dict.fromkeys(re.findall(r"[\w.]+", text)))
