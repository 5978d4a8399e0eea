import os
import re
import subprocess
import sys
from base64 import b64decode
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from kshw.model import Argmax
from tests.data.synthetic import write_audio
from tests.evaluation.test_scoring import (
    FRAME_MODEL,
    HIGH,
    LOW,
    WORD_MODEL,
    write_labelled_recording,
)

pytestmark = pytest.mark.slow


def read_figure_texts(html):
    images = [b64decode(url.split(",")[1]) for url in re.findall('src="(.*?)"', html)]
    return [list(ElementTree.fromstring(image).itertext()) for image in images]


def test_report_escapes_class_names_and_embeds_figures(kshw, tmp_path):
    names = ["<b>$x^$", "כן"]
    scores = dict(zip(names, FRAME_MODEL.classifier.scores.values(), strict=True))
    replace(FRAME_MODEL, classifier=Argmax(scores, 6)).save("m")
    write_audio(tmp_path / "tones.wav", np.concatenate([LOW] * 5 + [HIGH] * 5))
    rows = [f"tones.wav,{i / 5},{(i + 1) / 5},{names[i > 3]}" for i in range(10)]
    (tmp_path / "d.csv").write_text("\n".join(["path,start,end,label", *rows]), "utf-8")
    # On ten examples, interpreting UMAP is much faster than compiling it.
    command = [sys.executable, "-m", "kshw", "report", "m", "d.csv", "--umap"]
    subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "90.0%: 9 of 10" in html
    assert "<b>" not in html
    texts = read_figure_texts(html)
    assert len(texts) == 8
    assert set(names) <= set(texts[0])


def test_one_class_report_plots_false_accepts_and_has_no_accuracy(kshw, tmp_path):
    scores = {"high": WORD_MODEL.classifier.scores["high"]}
    replace(WORD_MODEL, classifier=Argmax(scores, 6)).save("m")
    path, _ = write_labelled_recording(tmp_path, 0)
    assert [kshw("report", "m", path)[0] for _ in range(2)] == [0, 0]
    html = (tmp_path / "report.html").read_text("utf-8")
    assert {"false accepts per hour", "misses"} <= set(read_figure_texts(html)[0])
    assert "Recall" in html
    assert "Accuracy" not in html
    assert "Confusion" not in html
    (tmp_path / "report.html").write_text(html.replace("Recall", "Hit rate"), "utf-8")
    assert "was edited" in kshw("report", "m", path)[2]


def test_report_does_not_replace_a_page_that_quotes_its_header(kshw, tmp_path):
    content = '<pre><meta name="generator" content="kshw"></pre>'
    (tmp_path / "report.html").write_text(content)
    status, _, error = kshw("report", "vowel", "data")
    assert (status, (tmp_path / "report.html").read_text()) == (2, content)
    assert "is not a kshw report" in error
