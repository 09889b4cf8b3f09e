from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.cli import main
from tests.browser import CHROMIUM
from tests.known import linear, pixels


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium or Chrome on the PATH")
def test_a_figure_is_written_as_vectors_and_as_pixels(tmp_path):
    assert main(["show", "recorded/certify-cifar10-smooth-0.25", "--figure", str(tmp_path / "a.svg")]) == 0
    drawing = ElementTree.parse(tmp_path / "a.svg")
    assert "σ = 0.25" in "".join(drawing.getroot().itertext())
    assert drawing.findall(".//{*}path")
    assert not drawing.findall(".//{*}image")
    red = np.zeros((1, 8, 8, 3), np.uint8) + np.uint8([255, 0, 0])
    picture = Image.open(ex.attack(linear(), red, eps=0).save_figure(tmp_path / "a.PNG")).convert("RGB")
    # The clean and the attacked image, 200 points a side at twice the resolution.
    assert (np.asarray(picture) == (255, 0, 0)).all(2).sum() == pytest.approx(2 * 400**2, rel=0.03)


def test_another_format_is_refused_before_the_work(capsys):
    assert main(["attack", "no such model", "no such images", "--figure", "a.pdf"]) == 2
    assert ".svg or .png" in capsys.readouterr().err
    with pytest.raises(ex.InputError, match=r"\.svg or \.png"):
        ex.attack(linear(), pixels()).save_figure("a.jpg")
