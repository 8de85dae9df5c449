import subprocess
import sys
import time

import pytest

from dgl_gahne.config.loading import dump_config, load_config
from dgl_gahne.errors import GahneError
from tests.support.jobs import ROOT

EDGES = "edges: [{name: r, file: e.csv, src: {type: a, column: s}, dst: {type: b, column: d}}]"


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(f"data: {{{EDGES}}}\nmodel:\n")
    return path


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.hiden=3", "model.hiden: unknown key. Did you mean 'hidden'?"),
        ("trian.lr=1", "trian: unknown key. Did you mean 'train'?"),
        ("data.edges.0.src.colum=x", "data.edges.0.src.colum: unknown key. Did you mean 'column'?"),
        ("data.nodes.a={fil: a.csv}", "data.nodes.a.fil: unknown key. Did you mean 'file'?"),
        ("data.source=table", "unknown source 'table'. Did you mean 'tables'?"),
        (
            "model.aggregator=gate",
            "expected 'gated', 'attention', 'pooling' or 'mean', found 'gate'",
        ),
        ("model.hidden=wide", "model.hidden: expected a valid integer, found 'wide'"),
        ("train.lr=-1", "train.lr: expected greater than 0, found -1"),
        ("train.lr=nan", "train.lr: expected a finite number"),
        ("sampling.batch_size=0", "expected 'auto' or 'all' or greater than 0, found 0"),
        ("sampling.fanout=[1,2,3,4,5]", "one value for each of the 2 layers, found 5"),
        ("model=7", "model: expected keys and values, found 7"),
        ("data.edges.3.name=x", "names nothing in the config"),
        ("epochs", "Expected an override like"),
        ("model.hidden=[", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(config, override, message):
    with pytest.raises(GahneError) as raised:
        load_config(config, [override])
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "expected keys and values"),
        (b"model: {hidden: 3}", "data: this key is required"),
        (
            b"train: {lr: 1}\ntrain: {seed: 1}",
            "line 2: not valid YAML: the key 'train' is given twice",
        ),
        (b"data: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (b"data: \xff\xfe\x00", "Save it as UTF-8"),
    ],
)
def test_a_file_that_is_no_config_is_named(config, content, message):
    config.write_bytes(content)
    with pytest.raises(GahneError, match=message):
        load_config(config)


def test_words_and_numbers_mean_what_they_look_like(config):
    overrides = ["train.lr=1e-3", "data.edges.0.src={type: 010, column: no}", "sampling.fanout=-1"]
    loaded = load_config(config, overrides)
    assert (loaded.train.lr, loaded.sampling.fanout) == (0.001, "all")
    assert (loaded.data.edges[0].src.type, loaded.data.edges[0].src.column) == ("010", "no")
    config.write_text(dump_config(loaded))
    assert load_config(config) == loaded


def test_the_root_is_relative_to_the_file_and_an_override_to_the_working_directory(config):
    assert load_config(config).data.root == config.parent
    assert load_config(config, ["data.root=2024"]).data.root == ROOT.cwd() / "2024"
    config.write_text(f"data: {{root: tables, {EDGES}}}")
    assert load_config(config).data.root == config.parent / "tables"


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_each_shipped_config_loads_and_survives_saving(path, config):
    config.write_text(dump_config(load_config(path)))
    assert load_config(config) == load_config(path)


def test_a_mistake_is_reported_before_torch_is_imported(config):
    command = [sys.executable, "-X", "importtime", "-m", "dgl_gahne", "train", "--config", config]
    result = subprocess.run([*command, "model.hiden=3"], capture_output=True, text=True)
    assert result.returncode == 1 and "Did you mean 'hidden'?" in result.stderr
    assert not {"torch", "numpy", "Traceback"} & set(result.stderr.split())


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(10)),
        "a0: &a0 {x: 1}\n"
        + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 10}]}}\n" for n in range(10)),
        "data: " + "[" * 3000,
        "data: &itself [*itself]",
    ],
    ids=["aliases", "merges", "nesting", "cycle"],
)
def test_a_config_past_the_limits_is_refused_at_once(tmp_path, text):
    (tmp_path / "c.yaml").write_text(text)
    started = time.process_time()
    with pytest.raises(GahneError, match=r"line \d+: a config may be nested 32 .*250,000 values"):
        load_config(tmp_path / "c.yaml")
    assert time.process_time() - started < 2
