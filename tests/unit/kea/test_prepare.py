"""neutron-lsn-kea-prepare on files. tests/integration/kea/test_kea_restarts.py adds a real Kea."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from neutron_lsn.kea.api.working_copy import COPY, SAVED
from neutron_lsn.kea.prepare import files as files_module
from neutron_lsn.kea.prepare.main import main

OWN = '{"Dhcp4": {"valid-lifetime": 100}}'


class Folder:
    def __init__(self, path):
        self.path, self.own, self.working = path, path / "own.conf", path / "working.conf"
        self.spare = path / "working.conf.spare"
        self.own.write_text(OWN)

    def prepare(self):
        """Kea's settings without our marks, and the names of the other shared networks."""
        assert main([str(self.own), str(self.working)]) == 0
        self.running = self.working.read_text()
        settings = json.loads(self.running)["Dhcp4"]
        names = {network["name"] for network in settings.pop("shared-networks")}
        assert COPY in names
        return settings, names - {COPY, SAVED}

    def save(self, name):
        """As the Kea that started last would, with one more network."""
        document = json.loads(self.running)
        document["Dhcp4"]["shared-networks"] += [{"name": SAVED}, {"name": name}]
        for file in (self.spare, self.working):
            file.write_text(json.dumps(document))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"Dhcp4":\r\n{"valid-lifetime":\t100}}\r\n',
        '# "a\n{"Dhcp4": { // <?include "none"?>\n/* é *\n* # / */ "valid-lifetime": 100}} // end',
        '{"Dhcp4": {"valid-lifetime": 0100, /* last */ },,}',
        '// old line ends\r{"Dhcp4": {<?include "part é"?>}}',
        '{"Dhcp4": {\n<? include\n "part é" ?>, }}',
    ],
)
def test_another_spelling_of_the_file_is_no_edit(folder, text):
    Path("part é").write_text('"valid-lifetime": <?include "number"?> # no line break')
    Path("number").write_text("100")
    folder.prepare()
    folder.save("guests")
    folder.own.write_text(text)
    assert folder.prepare() == ({"valid-lifetime": 100}, {"guests"})


def test_text_and_numbers_reach_kea_as_they_were(folder):
    folder.own.write_text(r'{"Dhcp4": {"a": "é \u00e9 //#/*,] 007 \" \\", "b": [.5, 1., +2, -03]}}')
    expected = {"a": '\xc3\xa9 \xe9 //#/*,] 007 " \\', "b": [0.5, 1.0, 2.0, -3]}
    assert folder.prepare()[0] == expected


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("// nothing", "own.conf: it has no settings"),
        ('{"Dhcp4": {/*\n*/\n"a": "hunter2" "b": 1}}', "own.conf, line 3: Expecting ','"),
        ('{"Dhcp4": {\n<?include "good"?>\n,\n"b" 1}}', "own.conf, line 4: Expecting ':'"),
        ('{"Dhcp4": {\n\n\n<?include "bad"?>}}', "bad, line 2: Expecting value"),
        ('{"Dhcp4": {<?include "absent"?>}}', "No such file or directory: 'absent'"),
        ('<?include "own.conf"?>', "includes itself"),
        ('{"Dhcp4": {"a": 1, "a": 2}}', '"a" is given twice'),
        ('{"Dhcp4": {"shared-networks": {}}}', '"shared-networks" must be a list'),
        ('{"Control-agent": {}}', 'either "Dhcp4" or "Dhcp6"'),
        ("\0".join(OWN), "save it as UTF-8"),
        ('<?include "working.conf"?>', "is a file of your own"),
    ],
)
def test_a_broken_file_is_named_and_costs_no_save(folder, capsys, text, complaint):
    Path("good").write_text('\n\n"a": 1\n')
    Path("bad").write_text('"a":\nTrue')
    folder.prepare()
    folder.save("guests")
    folder.own.write_text(text)
    assert main(["own.conf", "working.conf"]) == 1
    error = capsys.readouterr().err
    assert (complaint in error, "hunter2" in error) == (True, False)
    folder.own.write_text(OWN)
    assert folder.prepare()[1] == {"guests"}


def test_the_operators_file_is_never_taken_for_the_working_copy(folder):
    folder.prepare()
    Path("link").symlink_to(folder.own)
    for pair in (("own.conf", "own.conf"), ("own.conf", "link"), ("working.conf", "own.conf")):
        assert main(pair) == 1
    assert folder.own.read_text() == OWN


@pytest.mark.parametrize("left", [lambda _: "", lambda t: t[:-1], lambda t: "\0" * len(t)])
@pytest.mark.parametrize(
    ("torn", "expected"),
    [(["spare"], {"a", "b"}), (["working"], {"a", "b"}), (["spare", "working"], set())],
)
def test_a_torn_file_gives_way_to_the_last_whole_one(folder, left, torn, expected):
    for name in "ab":
        folder.prepare()
        folder.save(name)
    for file in (getattr(folder, name) for name in torn):
        file.write_text(left(file.read_text()))
    assert [folder.prepare()[1] for _ in range(2)] == [expected] * 2


@pytest.mark.parametrize("edited", ["own.conf", "included"])
def test_a_later_save_of_the_old_settings_hides_no_edit(folder, edited):
    Path("included").write_text(OWN)
    folder.own.write_text('<?include "included"?>')
    folder.prepare()
    running, before = folder.running, Path(edited).stat()
    Path(edited).write_text(OWN.replace("100", "200"))
    os.utime(edited, (before.st_atime, before.st_mtime))
    for _ in range(2):
        folder.running = running
        folder.save("guests")
        assert folder.prepare() == ({"valid-lifetime": 200}, set())


def test_undoing_an_edit_that_kea_refused_brings_the_save_back(folder):
    folder.prepare()
    folder.save("guests")
    folder.own.write_text(OWN.replace("valid", "vaild"))
    assert [folder.prepare()[1] for _ in range(2)] == [set()] * 2
    folder.own.write_text(OWN)
    assert folder.prepare()[1] == {"guests"}


def test_a_spare_file_from_before_the_last_start_is_not_the_last_save(folder):
    folder.prepare()
    folder.save("older")
    older = folder.spare.read_text()
    folder.save("newer")
    folder.spare.write_text(older)
    folder.prepare()
    folder.working.write_text("")
    assert folder.prepare()[1] == {"newer"}


def test_guests_that_were_saved_into_the_operators_file_serve_only_the_first_start(folder):
    networks = '"shared-networks": [{"name": "neutron-lsn:a:old"}, {"name": "office"}], "valid'
    folder.own.write_text(text := OWN.replace('"valid', networks))
    assert folder.prepare()[1] == {"neutron-lsn:a:old", "office"}
    folder.own.write_text(text.replace("100", "200"))
    assert folder.prepare()[1] == {"office"}


def test_a_configuration_that_was_set_and_saved_by_hand_is_a_save(folder):
    folder.prepare()
    folder.working.write_text(OWN.replace("100", "300"))
    assert [folder.prepare()[0] for _ in range(2)] == [{"valid-lifetime": 300}] * 2
    folder.working.write_text("")  # Killed during the next such save.
    assert folder.prepare()[0] == {"valid-lifetime": 300}


@pytest.mark.parametrize("step", range(4))
def test_being_killed_at_any_step_loses_nothing(folder, monkeypatch, step):
    folder.prepare()
    folder.save("guests")
    folder.working.write_text("")
    steps = iter(range(step))

    def fsync(_):
        if next(steps, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(KeyboardInterrupt):
            folder.prepare()
    Path("working.conf.new").write_text("{")  # A real kill leaves that.
    assert folder.prepare()[1] == {"guests"}


def test_a_full_disk_does_not_keep_kea_from_a_whole_save(folder, monkeypatch):
    folder.prepare()
    folder.save("guests")

    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(files_module, "_replace", fail)
    assert folder.prepare()[1] == {"guests"}
    assert Path("working.conf.started").read_text() == ""


def test_only_keas_user_can_read_the_copies(folder):
    folder.prepare()
    modes = {file.name: file.stat().st_mode & 0o777 for file in folder.path.glob("working*")}
    assert modes == {f"working.conf{end}": 0o600 for end in ("", ".spare", ".started")}


def test_a_reload_is_repeated_if_a_save_got_in_before_the_signal(folder, monkeypatch):
    folder.prepare()
    folder.own.write_text(OWN.replace("100", "200"))
    loaded = []

    def receive_signal(*_):
        if not loaded:
            folder.save("neutron-lsn:default:net")
        loaded.append(folder.working.read_text())

    monkeypatch.setattr(os, "kill", receive_signal)
    monkeypatch.setattr("time.sleep", lambda _: None)
    assert main(["--reload", "7", "own.conf", "working.conf"]) == 0
    assert ['"valid-lifetime": 200' in text for text in loaded] == [False, True]
    assert "neutron-lsn:default:net" in loaded[1]


@pytest.mark.parametrize("pid", ["0", "-1", "", "kea"])
def test_only_one_process_can_be_named(folder, monkeypatch, pid):
    monkeypatch.delattr(os, "kill")
    with pytest.raises(SystemExit, match="2"):
        main([f"--reload={pid}", "own.conf", "working.conf"])


def test_it_imports_no_library():
    script = (
        "import sys; before = set(sys.modules); import neutron_lsn.kea.prepare.main;"
        "print({n.split('.')[0] for n in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "{'neutron_lsn'}\n"
