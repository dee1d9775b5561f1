import asyncio
import gzip
import json
import os
import random
import re
import shutil
import subprocess

import loopback as wire
import pytest

from wardian import Agent
from wardian.testing import ScriptedModel, call

needs_gnu = pytest.mark.skipif(
    not all(map(shutil.which, ("bash", "diff", "awk", "gzip")))
    or b"GNU" not in subprocess.run(["ls", "--version"], capture_output=True).stdout,
    reason="there is no GNU shell to compare with",
)


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    return tmp_path_factory.mktemp("shared").resolve()


@pytest.fixture(autouse=True)
def one_pool(home, shared_home, monkeypatch):
    """Agents with the same home share their children, which saves starting one for each test."""
    monkeypatch.setenv("WARDIAN_HOME", str(shared_home))


def agent_for(*commands, **settings):
    model = ScriptedModel(*(call("execute_bash", command=command) for command in commands), "Done.")
    return Agent(model, **{"max_repeats": 99} | settings), model


def bash(*commands, **settings):
    agent, model = agent_for(*commands, **settings)
    assert agent.run("Go.").status == "completed"
    results = [json.loads(text) for text in model.results]
    return results if len(commands) > 1 else results[0]


def tree(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def fill(folder):
    (folder / "d/e").mkdir(parents=True)
    for name, data in {
        "n": b"3\n1\n2\n1\n10\n",
        "w": "Apple pie\nčaj Łódź\n\ncherry\ttab\nlast".encode(),
        "crlf": b"a,1\r\nb,2\r\n",
        "bin": bytes(range(256)) * 4,
        "d/a": b"a\nb\nc\n",
        "d/e/b c": b"b\nc\nd\n",
    }.items():
        (folder / name).write_bytes(data)
    return folder


def real_bash(command, folder):
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8"}
    done = subprocess.run(
        ["bash", "-c", command], cwd=folder, env=environment, input="", capture_output=True, text=True
    )
    return done.stdout, done.returncode


@needs_gnu
@pytest.mark.parametrize(
    "command",
    [
        "sort -n n | uniq | awk '{s += $1} END {print s}' | tee sum",
        "grep -rn b d | sort; egrep -c 'a|b' w; fgrep -x last w; head -2 n; tail -1 n; wc -l < n; wc -m < w",
        "cut -d, -f2 crlf > o; tr -d '\\r' < crlf | paste - n; join d/a 'd/e/b c'; comm -12 d/a d/e/*; tac n; nl n",
        "seq 3 | xargs -n2 echo; printf '%05.1f\\n' 2.5; fold -w2 d/a; expand n; expr 7 / 2; basename d/a; dirname d/a",
        "md5sum bin; sha1sum bin; sha256sum bin; od -An -tx1 bin; base64 bin | base64 -d > o; stat -c %s n",
        "cp bin b1; cat bin >> b1; cat bin | tee b2 > b3; head -c 300 bin | tail -c 200 > b4; split -b 300 bin part",
        "gzip -c bin | gunzip > o; gzip n; zcat n.gz; gunzip n.gz; tar cf t d; mkdir x; tar xf t -C x; rm t",
        "sed -i s/1/one/ n; sed -i.bak 1d w; find . -type f | sort; find d -name a -exec cp {} z \\;",
        "seq 200000 | wc -l; yes | head -n 30000 | wc -l; for i in $(seq 12000); do echo $i >> log; done",
        "printf '%s\\x00' a b | xargs -0 echo; head -c 3 /dev/zero > z; cat /dev/null > n; date -ud @86400 +%F",
        "mv -n n w; cp -n n w; cp -t d n w; mv -t d/e n; cp -r d/. z; cp -r d z; mv -T z y; touch new w; touch -c no",
        "mv n missing/ || cp n missing/ || cp n n || rm n/ || rm d || mv d w || mv d d/e || mkdir d || echo refused",
        "ls; ls -R d; ls -a d; ls -F d; ls -d d n; ls d n; ls -Sr n w bin; ls -l n bin | awk '{print $5, $9}'; ls no",
        "rm n; echo > new; mv w d; ls . d; ls -ra d; echo *; rm bin; mkdir x; ls; ls x d/e; mv d x; ls x/d",
        "diff n w; diff -u d/a d/e/* | tail -n +3; diff -U0 w n | tail -n +3; diff bin n; cat w | diff - w",
        "tr -d '\\r' < crlf > lf; diff -q lf crlf; diff -w lf crlf; diff --strip-trailing-cr lf <(cat crlf); diff no n",
        "cp -r d z; echo 1 >> z/a; echo > z/q; diff -r d z; diff -rq d z; diff d z; diff d/a z",
        "seq 20000 > a; sed '0~500d;777s/$/x/' a > b; diff a b; diff -u a b | tail -n +3",
        "echo a > o\necho b\nif then",
    ],
)
def test_a_command_does_what_gnu_bash_does(command, base, tmp_path):
    result = bash(command, base_dir=fill(base))
    assert (result["stdout"], result["exitCode"]) == real_bash(command, fill(tmp_path / "real"))
    assert tree(base) == tree(tmp_path / "real")


@needs_gnu
@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_changes_ends_as_on_a_real_disk_and_can_be_undone(seed, base, tmp_path):
    draw = random.Random(seed)
    paths = ["n", "w", "d", "d/a", "d/e", "d/e/n", "x", "x/n", "x/a", "y"]
    forms = ["echo {n} > {a}", "echo {n} >> {a}", "mv {a} {b}", "mv {a} {b}", "cp {a} {b}", "mkdir -p {a}"]
    forms += ["rm {a}", "rm -r {a}", "rmdir {a}", "sed -i 1d {a}", "cat {a}"]
    lines = [draw.choice(forms).format(n=n, a=draw.choice(paths), b=draw.choice(paths)) for n in range(40)]
    command = "\n".join(f"{line} && echo done {n}" for n, line in enumerate(lines))
    before = tree(fill(base))
    agent, model = agent_for(command, base_dir=base)
    run = agent.run("Go.")
    assert json.loads(model.results[0])["stdout"] == real_bash(command, fill(tmp_path / "real"))[0]
    assert tree(base) == tree(tmp_path / "real")
    agent.undo(run.run_id)
    assert tree(base) == before


@needs_gnu
def test_diff_is_as_short_as_can_be_and_patch_accepts_it(base):
    draw = random.Random(0)
    for name in range(40):
        (base / str(name)).write_text("".join(draw.choice("abcd") + "\n" for _ in range(draw.randrange(25))))
    count = "for i in $(seq 39); do diff --minimal $i $((i-1)) | grep -c '^[<>]'; done"
    apply = "for i in $(seq 39); do diff -u $i $((i-1)) > /tmp/p; cp $i /tmp/f; patch /tmp/f /tmp/p > /dev/null"
    ours, patched = bash(
        count.replace("--minimal", ""), f"{apply}; cmp /tmp/f $((i-1)); done; rm /tmp/*", base_dir=base
    )
    assert ours["stdout"] == real_bash(count, base)[0]
    assert patched == {"stdout": "", "stderr": "", "exitCode": 0}


def test_the_commands_that_gnu_lacks(base):
    (base / "y.yaml").write_text("a: [1, 2]\n")
    command = "yq -o json . y.yaml | jq '.a | add'; rg -c a y.yaml; tree | tail -1; file y.yaml; commands | grep -x awk"
    assert bash(command, base_dir=base)["stdout"] == "3\n1\n0 directories, 1 file\ny.yaml: ASCII text\nawk\n"


def test_each_call_has_a_fresh_shell_and_without_plugins_fresh_files():
    first, second = bash(
        "export x=1; cat() { command cat $1; echo own; }; set -u; cd /tmp; echo a > f; cat /tmp/f",
        "echo $x; pwd; cat /tmp/f",
    )
    assert first == {"stdout": "a\nown\n", "stderr": "", "exitCode": 0}
    assert (second["stdout"], second["exitCode"]) == ("\n/home/user\n", 1)


def test_every_spelling_of_a_path_leads_into_the_base_folder(base):
    bash(f"echo 1 > a; echo 2 >> /a; echo 3 >> ~/a; echo 4 >> {base}/a; echo 5 > /tmp/a", base_dir=base)
    assert tree(base) == {"a": b"1\n2\n3\n4\n", "tmp": False, "tmp/a": b"5\n"}


def test_temporary_files_never_reach_the_disk(base):
    agent, _ = agent_for("t=$(mktemp -d); seq 3 > $t/a; sort -r $t/a > $t/b; mv $t/b out; rm -r $t", base_dir=base)
    assert [*agent.run("Go.").files] == [str(base / "out")]
    assert tree(base) == {"out": b"3\n2\n1\n"}


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("cat ../secret", "No such file"),
        ("cat outside", "outside the base folder"),
        ("echo x > outside", "outside the base folder"),
        ("echo x > ../new", "No such file"),
        ("cat d/.env", "starts with a dot"),
        ("echo x > .new", "starts with a dot"),
        ("rm -f d/.env", "starts with a dot"),
        ("rm -rf d", "holds hidden files"),
        ("mv d z", "holds hidden files"),
        ("rm -rf holder", "is a link"),
        ("rm -rf ~", "cannot be removed"),
        ("ln -s n z", "Links cannot be made"),
        ("rm -i n", "-i not recognized"),
        ("curl a.test", "Enable the fetch plugin"),
    ],
)
def test_a_refusal_changes_nothing_and_gives_its_reason(command, reason, base):
    (base.parent / "secret").write_text("hush")
    (fill(base) / "d/.env").write_text("hush")
    (base / "outside").symlink_to("../secret")
    (base / "holder").mkdir()
    (base / "holder/link").symlink_to("../d/e")
    before = tree(base.parent)
    result = bash(f"{command} && echo went on", base_dir=base)
    assert (result["stdout"], result["exitCode"] > 0) == ("", True)
    assert reason in result["stderr"]
    assert tree(base.parent) == before


def test_wardians_own_folder_is_out_of_sight_even_below_the_base_folder(base, monkeypatch):
    monkeypatch.setenv("WARDIAN_HOME", str(base / "d/state"))
    result = bash("ls d; ls d/state; rm -r d", base_dir=fill(base))
    assert result["stdout"] == "a\ne\n"
    assert "belongs to Wardian itself" in result["stderr"]
    assert (base / "d/a").exists()


def test_links_inside_the_folder_work(base):
    (fill(base) / "link").symlink_to("d/e")
    (base / "alias").symlink_to("n")
    result = bash("echo 5 >> alias; tail -1 n; cp n link/; ls link; find . -name n | sort", base_dir=base)
    assert result["stdout"] == "5\nb c\nn\n./d/e/n\n./n\n"
    assert (base / "alias").is_symlink()
    assert (base / "d/e/n").read_bytes() == (base / "n").read_bytes() == b"3\n1\n2\n1\n10\n5\n"


def test_with_fs_read_alone_a_write_is_denied(base):
    enable = call("manage_plugin", action="enable", name="fs-read", config={"baseDir": str(base)})
    model = ScriptedModel(enable, call("execute_bash", command="head -1 n; echo x > n"), "Done.")
    agent, before = Agent(model), tree(fill(base))
    agent.approve(agent.run("Go.").run_id)
    result = json.loads(model.results[1])
    assert (result["stdout"], result["exitCode"], tree(base)) == ("3\n", 1, before)
    assert "enable the fs-write plugin" in result["stderr"]


def test_a_script_can_be_made_executable_for_the_call(base):
    result = bash("printf '#!/bin/bash\\necho hi $1\\n' > s; chmod +x s; ./s there", base_dir=base)
    assert result["stdout"] == "hi there\n"
    assert "for this call only" in result["stderr"]


def test_sed_keeps_the_mode(base):
    (fill(base) / "n").chmod(0o754)
    assert bash("sed -i 1d n", base_dir=base)["stderr"] == ""
    assert (base / "n").stat().st_mode & 0o777 == 0o754


def test_text_in_another_encoding_is_never_damaged(base):
    (base / "latin").write_bytes(b"caf\xe9\nplain\n")
    refused, _ = bash(
        "sed s/plain/x/ latin > t; mv t latin", "iconv -f latin1 -t utf8 latin | sed 2d > o", base_dir=base
    )
    assert "latin is not UTF-8" in refused["error"]
    assert tree(base) == {"latin": b"caf\xe9\nplain\n", "o": "café\n".encode()}


def test_text_in_another_encoding_says_so_with_a_remedy(base):
    (base / "ru").write_bytes("Москва\n".encode("cp1251"))
    (base / "wide").write_bytes("Москва\n".encode("utf-16"))
    shown, missed, wide, converted = bash(
        "cat ru", "grep Москва ru", "grep Москва wide", "iconv -f cp1251 -t utf8 ru", base_dir=base
    )
    assert 'cp1251 gives "Москва"' in shown["stderr"]
    assert missed["stderr"] == shown["stderr"]
    assert "iconv -f utf-16" in wide["stderr"]
    assert (converted["stdout"], converted["stderr"]) == ("Москва\n", "")


def test_a_change_that_the_user_denies_stops_those_after_it(base):
    agent, model = agent_for("echo $RANDOM > first; sort n > sorted && rm n", base_dir=fill(base), confirm_writes=True)
    run = agent.run("Go.")
    assert agent.approve(run.run_id).status == "waiting"
    assert agent.deny(run.run_id).status == "completed"
    result = json.loads(model.results[0])
    assert result["exitCode"] == 1
    assert re.search(r"cannot write sorted.*denied by user\n.*remove n\n", result["stderr"])
    assert {"first", "n", "sorted"} & set(tree(base)) == {"first", "n"}


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("while :; do :; done", "took over 1500 ms"),
        ("f() { f; }; f", "function depth"),
        ("f() { f; }; f & wait", "function depth"),
        ("yes", "32000000"),
        ("head -c 11000000 /dev/zero", "printed over 10 MB"),
        ("x=a; while :; do x=$x$x; done", "limit"),
        ("seq -f %0999g 20000 | wc -l", "seq: output byte limit"),
        ("awk 'BEGIN {while (1) printf \"%9999s\", 1}' | wc -c", "awk: output limit"),
        ("seq -f %0999g 20000 2>/dev/null | wc -l", "seq: output byte limit"),
        ("n=$(seq -f %0999g 20000 2> '/dev/null' | wc -l)", "seq: output byte limit"),
        ("{ seq -f %0999g 20000 | wc -l > n; } >/dev/null 2>&1", "seq: output byte limit"),
        ("g() { seq -f %0999g 20000 | wc -l > n; }; g &>/dev/null", "seq: output byte limit"),
        ("seq -f %0999g 20000 2> errors | wc -l", "seq: output byte limit"),
        ("seq -f %0999g 20000 2>&1 | wc -l", "seq: output byte limit"),
        ("head -c 5000000 /dev/zero | gzip | gunzip | wc -c", "ratio exceeds"),
        ("head -c 70000000 /dev/zero 2>&1 | tail -c 0", "read limit"),
        ("{ f() { f; }; f & wait; } 2>/dev/null", "function depth"),
    ],
)
def test_a_limit_fails_the_call_and_changes_no_file(command, error, base):
    wall = 1500 if "took" in error else 60_000
    agent, model = agent_for(f"echo a > f; {command}", "echo next", base_dir=base, wall_timeout=wall)
    run = agent.run("Go.")
    stopped, following = map(json.loads, model.results)
    assert error in stopped["error"]
    assert (following["stdout"], tree(base)) == ("next\n", {})
    assert agent.replay(run.run_id).difference is None


@pytest.mark.parametrize(
    "command",
    [
        "CAPPED 2>&1 | wc -c",
        "CAPPED |& wc -c",
        "CAPPED 2>&- | wc -c",
        "x=$(CAPPED 2>&1)",
        "to=/dev/null; CAPPED 2>$to | wc -c",
        "command CAPPED 2>&1 | wc -c",
        "echo | xargs CAPPED 2>&1 | wc -c",
        "eval 'CAPPED 2>/dev/null | wc -c'",
        "bash -euo pipefail -c 'CAPPED 2>/dev/null | wc -c' || :",
        "echo | xargs sh -c 'CAPPED 2>&1 | wc -c'",
        "awk 'BEGIN {system(\"CAPPED 2>&1 | wc -c\")}'",
        *(". quiet", "bash quiet", "sh < quiet", "bash <(cat quiet)", "./quiet", "d/outer", 'eval "$(cat quiet)"'),
        *("find . -name n -exec ./quiet \\;", "./program 2>&1 | wc -c"),
        *("(exec CAPPED) 2>&1 | wc -c", "bash -c 'exec ./quiet'", "printf %99999s 2>&1", "printf %99999s &> log"),
    ],
)
def test_a_cap_is_noticed_wherever_its_message_goes(command, base):
    capped = "gunzip -c /bomb.gz"  # The cap that is quickest to reach.
    (base / "bomb.gz").write_bytes(gzip.compress(bytes(500_000)))
    for name, text in {
        "quiet": f"#!/usr/bin/env bash\n{capped} 2>/dev/null | wc -c\n",
        "d/outer": 'cd "$(dirname "${BASH_SOURCE[0]}")"\n../quiet\n',
        "program": '#!/usr/bin/awk -f\nBEGIN {printf "%99999s", 1}\n',
        "n": "",
    }.items():
        (base / name).parent.mkdir(exist_ok=True)
        (base / name).write_text(text)
        (base / name).chmod(0o700)
    assert re.search("stopped: .* exceed", bash(command.replace("CAPPED", capped), base_dir=base)["error"])


@needs_gnu
@pytest.mark.parametrize(
    "command",
    [
        "seq 1000000000 2>&1 | head -1; yes | awk 'NR > 2 {exit} 1'; sed p no 2>&1 | wc -l; echo ${PIPESTATUS[0]}",
        "while read x; do X=$x awk 'BEGIN {print ENVIRON[\"X\"]}'; sed 1q w; done < n 2>&1; gzip < bin | gunzip > o",
        "set -e; trap 'echo trap' ERR; awk 'BEGIN {exit 3}' 2>&1 || echo $?; awk 'BEGIN {exit 4}'; echo not",
        "set -Cu; IFS=013; seq 2 2>&1; sed 1q no 2>/dev/null; echo $?; cat n 2>/dev/null; echo a/b -/ 1/2 ../ //",
        "sed() { command sed 1d \"$@\"; }; sed n 2>&1; command -v cd; command echo a/b; echo 'seq: output capped'",
        "echo 'echo $0 $# \"$2\" $LINENO; read x; echo $x; false; exit 7' > s; bash s a 'b c' < n; bash -e s < n",
        "printf '#!/bin/bash -e\\necho $0 ${BASH_SOURCE[0]} $1; false; echo not' > s; ./s; chmod +x s; ./s a; rm s",
        "bash -c 'echo $0 $1; env | grep -c LISTEN' a -b; echo 'echo $1' | bash -s c; ./no; set -x; { seq 1; :; } 2>&1",
        "echo 'if (return 0 2>/dev/null); then echo sourced; else echo run; fi' > s; bash s; . ./s; bash -n s",
        "echo 'echo 1; echo 2 >&2; echo 3' > s; bash s 2>&1; bash -x s &> log; sh -c '. ./s' |& cat",
        "command -v bin/no || echo no; type ./no 2>/dev/null || echo no; for p in a/b; do command -v $p; done",
        "echo 'echo ${BASH_SOURCE[0]}; (return 0 2>/dev/null) || echo run' > s; bash s; echo ': ${1:?}' > s; bash s",
        "set -E; trap 'echo trap' ERR; awk 'BEGIN {exit 1}' 2>&1; trap 'echo not' EXIT; exec sed 1q n",
        "seq 3 > s; exec sed 1d < s 2>&1",
    ],
)
def test_listening_for_caps_changes_no_result(command, base, tmp_path):
    test_a_command_does_what_gnu_bash_does(command, base, tmp_path)


def test_a_log_that_quotes_a_cap_can_be_read(base):
    (base / "log").write_text("awk: output limit exceeded\n")
    assert bash("cat log 2>&1", base_dir=base)["stdout"] == "awk: output limit exceeded\n"


def test_silencing_errors_changes_nothing_else(base):
    command = """echo 'a 2>/dev/null' "$HOME 2>/dev/null"; cat no 2>/dev/null || echo $?; yes 2>/dev/null | head -1
cat /dev/null 2>&1; ls no >/dev/null 2>&1 || ls &>/dev/null; cat <<END 2>>/dev/null
b 2>/dev/null
END"""
    printed = "a 2>/dev/null /home/user 2>/dev/null\n1\ny\nb 2>/dev/null\n"
    for settings in ({}, {"base_dir": base}):
        assert bash(command, **settings) == {"stdout": printed, "stderr": "", "exitCode": 0}
    assert tree(base) == {}


async def journal(agent, run_id):
    async with agent.runs() as runs:
        (info,) = await runs.store.runs("id = ?", run_id)
        return await runs.store.journal(info.session, 0, 99)


async def test_only_what_is_used_is_read(base):
    agent, _ = agent_for("cat d/a; cat d/a", base_dir=fill(base))
    entries = await journal(agent, (await agent.arun("Go.")).run_id)
    assert sorted(entry.shown for entry in entries if entry.tool != "run_shell") == [
        'look_at_path({"path":"d"})',
        'look_at_path({"path":"d/a"})',
        'readFileBinary({"path":"d/a"})',
    ]


def test_replay_needs_neither_the_files_nor_the_same_luck(base):
    agent, _ = agent_for("echo $RANDOM $(date +%N) $(mktemp -u) | tee -a n; shuf w", base_dir=fill(base))
    run = agent.run("Go.")
    shutil.rmtree(base)
    replay = agent.replay(run.run_id)
    assert (replay.calls, replay.difference, base.exists()) == (1, None, False)


async def test_a_command_that_was_stopped_while_reading_may_go_another_way(base):
    (base / "large").write_bytes(bytes(2 << 20))  # Reading this much makes the gate commit its journal.
    command = "[ -e $SRANDOM ]; wc -c large; while [ ! -e $SRANDOM -a -s large ]; do sleep 0.01; done; echo 1 >> log"
    agent, _ = agent_for(command, base_dir=base)
    running = asyncio.create_task(agent.arun("Go.", session_id="paused"))
    async with agent.runs() as runs:
        while not await runs.store.journal("paused", 0, 99):
            await asyncio.sleep(0.01)
        (info,) = await runs.store.runs("session = ?", "paused")
        await runs.pause(info.id)
        assert (await running).status == "waiting"
        (base / "large").write_bytes(b"")
        assert (await runs.resume("paused")).status == "completed"
    assert tree(base) == {"large": b"", "log": b"1\n"}


def test_a_killed_run_repeats_no_append(base, cli, loopback, until):
    command = "id=$RANDOM$(date +%N)$(mktemp -u); for i in $(seq 60 | shuf); do echo $id >> f$i; done; echo $id"
    loopback.script(wire.call("execute_bash", command=command))
    process = cli.start("--prompt", "Go.", "--base-dir", base)
    until(lambda: len(os.listdir(base)) >= 2)
    cli.kill(process)
    assert len(os.listdir(base)) < 60

    run = cli.json("--resume")
    printed = json.loads(loopback.results[0])["stdout"].encode()
    assert tree(base) == {f"f{number}": printed for number in range(1, 61)}
    cli("runs", "undo", run["run_id"])
    assert tree(base) == {}


@pytest.mark.parametrize("with_folder", [False, True])
def test_attached_files_can_be_read_but_not_changed_nor_their_neighbours_read(tmp_path, base, with_folder):
    (outside := tmp_path.resolve() / ".elsewhere").mkdir()
    (file := outside / "my data.csv").write_text("b\na\n")
    (outside / "other").write_text("secret")
    agent, model = agent_for(
        f"sort '{file}'; wc -l < '/attached/my data.csv'; cat /attached/piped; ls /attached {outside}",
        f"cp '{file}' copy && cat copy",
        *(f"{change} '{file}'" for change in ("echo x >", "echo x >>", "rm", "sed -i s/a/x/", "mv copy")),
        f"cat {outside}/other",
        **({"base_dir": base} if with_folder else {}),
    )
    agent.run("Go.", attach=[file, ("piped", b"data\n")])
    read, copied, *refused = map(json.loads, model.results)
    assert read["stdout"].startswith("a\nb\n2\ndata\n"), read
    assert [read["stdout"].count(name) for name in ("my data.csv", "piped", "other")] == [2, 1, 0]
    assert copied["stdout"] == file.read_text() == "b\na\n"
    assert [result for result in refused if not result["exitCode"]] == []
    assert tree(base) == ({"copy": b"b\na\n"} if with_folder else {})


def test_an_attached_file_has_its_short_name_only_if_that_is_unambiguous(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "x").write_text(name)
    agent, model = agent_for("cat a/x b/x /attached/x")
    agent.run("Go.", attach=["a/x", "b/x"])
    result = json.loads(model.results[0])
    assert (result["stdout"], result["exitCode"]) == ("ab", 1)
