"""The settings file."""

import pytest

from shmfast.cli import main
from shmfast.service.config import Broker, read_config

from helpers import DATA, EXAMPLES
from mqtt_helpers import MODEL, write_config


def test_the_sample_file_publishes_on_cp_sens_topics():
    config = read_config(EXAMPLES / "service" / "gateway.toml")
    assert config.model.samefile(MODEL)
    assert config.metrics.address == "127.0.0.1"
    assert config.topic_of("ch2", "repaired/data") == "cpsens/palisaden/daq/2/acc/repaired/data"


def test_the_state_goes_to_systemds_folder_or_to_one_for_each_file(tmp_path, monkeypatch):
    files = DATA / "gateway_0.2.0.toml", EXAMPLES / "service" / "gateway.toml"
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    one, other = (read_config(file).state_dir for file in files)
    assert one != other
    assert one.parent == other.parent == tmp_path / "shmfast"
    monkeypatch.setenv("STATE_DIRECTORY", f"{tmp_path}/first:{tmp_path}/second")
    assert read_config(files[0]).state_dir == tmp_path / "first"


def test_only_loopback_is_unencrypted_by_default():
    assert Broker(host="broker.example").encrypted
    assert not Broker(host="broker.example", tls=False).encrypted
    assert not Broker(host="localhost").encrypted
    assert "sesame" not in repr(Broker(host="localhost", username="u", password="sesame"))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"broker": ""}, "broker.host is missing"),
        ({"broker": "hots = 'localhost'"}, "no setting broker.hots; did you mean host?"),
        ({"broker": "host = 'localhost:1883'"}, "the port has its own key"),
        ({"broker": "host = localhost"}, "line 6"),
        ({"broker": "host = 'localhost'\nport = '1883'"}, "broker.port must be a whole number"),
        ({"broker": "host = 'localhost'\nport = 0"}, "broker.port must be from 1 to 65535"),
        ({"broker": "host = 'localhost'\npassword = 12345"}, "password must be text in quotes"),
        ({"broker": "host = 'localhost'\nca_file = 1"}, "broker.ca_file must be a path in quotes"),
        ({"broker": "host = 'localhost'\nca_file = 'absent'"}, "absent: No such file"),
        ({"top": "colour = 1"}, "no setting colour; there are model, broker"),
        ({"top": "input = 5"}, "input must be a table"),
        ({"top": "keep_flat = 'yes'"}, "keep_flat must be true or false"),
        ({"top": "delay = -1"}, "delay must be from 0 to 86400"),
        ({"top": "precision = 'int4'"}, "precision must be 'float32', 'bfloat16' or 'int8'"),
        ({"top": "precision = 'int8'"}, "a linear model runs on the CPU, and takes no other"),
        ({"input": "wait = nan"}, "input.wait must be from 0.01 to 3600"),
        ({"input": "wait = 200"}, "input.buffer must be at least four times"),
        ({"input": "type = 'int'"}, "input.type must be 'float' or 'double'"),
        ({"input": "rate = 50"}, "the configuration is at 50 Hz, but the model is for 20 Hz"),
        ({"channels": ""}, "channels must give a topic for each"),
        ({"channels": "a.x = 'in'"}, "channels.a must be a topic; quote a name that has a dot"),
        ({"channels": "a = 'in/+'"}, "no + or #"),
        ({"channels": "a = 'in'\nb = 'in/data'"}, "more than once"),
        ({"channels": "a = 'shmfast/a/repaired'"}, "more than once"),
        ({"channels": "a = 'in'"}, "but the model has 6"),
        ({"output": "topic = 'out'"}, "output.topic must contain {channel}"),
        ({"model": DATA / "hat_v1.safetensors"}, "needs a TFGFormer"),
        ({"diagnosis": f"model = '{MODEL}'"}, "needs a HAT"),
    ],
)
def test_a_mistake_in_the_file_is_one_line(tmp_path, capsys, monkeypatch, tables, message):
    monkeypatch.setattr("shmfast.service.broker.Connection.poll", lambda *_: pytest.fail("it ran"))
    assert main(["serve", "--check", str(write_config(tmp_path, **tables))]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert "12345" not in line
