import re

import pytest

from benchmarks.dated_mag import main


@pytest.mark.slow
def test_it_gives_a_figure_for_each_graph(tmp_path, capsys):
    settings = ["sampling.batch_size=64", "model.inputs=mean", "model.label_share=0"]
    main([str(tmp_path), "--scale=0.001", *(f"--set={each}" for each in settings)])
    timed = re.findall(r"^(.+?) +\d+ µs a node", capsys.readouterr().out, re.MULTILINE)
    assert timed == ["undated", "dated", "dated, all edges visible"]
