import asyncio
import importlib.util
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from rollouts.errors import RunError
from rollouts.sandbox import Sandbox, SandboxError, SandboxTimeout, launcher, limits

LONG = 60


@pytest.fixture(scope="module", autouse=True)
def unshared():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launcher, "_shared", [])
        yield


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(2, timeout=LONG, memory_mb=128) as sandbox:
        yield sandbox


def needs(sandbox, protection):
    if protection not in sandbox.protections:
        pytest.skip(f"this system does not offer the protection '{protection}'")


def eventually(condition):
    limit = time.monotonic() + LONG
    while not condition() and time.monotonic() < limit:
        time.sleep(0.01)
    return condition()


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def slow_pid(seconds):
    time.sleep(seconds)
    return os.getpid()


def imported(name):
    return name in sys.modules


def burn(seconds):
    start = time.process_time()
    while time.process_time() - start < seconds:
        pass
    return "done"


async def test_results_and_errors(sandbox):
    assert await sandbox.run(divmod, 7, 2) == (3, 1)
    assert sandbox.call(bytes.upper, b"a" * 5_000_000) == b"A" * 5_000_000
    with pytest.raises(SandboxError, match="divmod raised ZeroDivisionError"):
        await sandbox.run(divmod, 7, 0)
    with pytest.raises(SandboxError, match="exit code 3"):
        await sandbox.run(os._exit, 3)


def test_threads_get_their_own_results(sandbox):
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda n: sandbox.call(abs, -n), range(200))) == list(range(200))


async def test_the_pool_keeps_its_size_after_more_hangs_than_workers(sandbox):
    server = psutil.Process(sandbox.call(os.getppid))
    hangs = [(time.sleep, LONG), (pow, 9, 9**9)] * 3
    errors = await asyncio.gather(*(sandbox.run(*hang, timeout=0.05) for hang in hangs), return_exceptions=True)
    assert [type(error) for error in errors] == [SandboxTimeout] * 6
    pids = await asyncio.gather(*(sandbox.run(slow_pid, 0.02) for _ in range(4)))
    assert len(server.children()) == 2
    assert set(pids) == {child.pid for child in server.children()}


async def test_a_call_whose_worker_is_killed_from_outside_is_made_again():
    with Sandbox(1, timeout=LONG) as sandbox:
        first = await sandbox.run(os.getpid)
        call = asyncio.ensure_future(sandbox.run(slow_pid, 0.3))
        await asyncio.sleep(0.1)
        os.kill(first, signal.SIGKILL)
        assert await call != first
        assert sandbox.alive
    assert not sandbox.alive


async def test_a_cancelled_call_harms_no_other(sandbox):
    tasks = [asyncio.create_task(sandbox.run(slow_pid, 0.1)) for _ in range(4)]
    await asyncio.sleep(0.02)
    for task in tasks:
        task.cancel()
    assert await asyncio.gather(*(sandbox.run(abs, -n) for n in range(6))) == list(range(6))


async def test_neither_starting_nor_queueing_counts_or_blocks_the_loop(tmp_path, monkeypatch):
    (tmp_path / "slow_import.py").write_text("import time; time.sleep(0.4)")
    monkeypatch.syspath_prepend(tmp_path)
    with Sandbox(1, timeout=0.1, preload=["slow_import"]) as sandbox:
        calls = asyncio.gather(sandbox.run(time.sleep, 0.3, timeout=LONG), sandbox.run(imported, "slow_import"))
        await asyncio.sleep(0.01)
        assert not calls.done()
        assert await calls == [None, True]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="pins processes to one core")
async def test_waiting_for_a_core_does_not_count():
    with Sandbox(6, timeout=LONG) as sandbox:
        for pid in await asyncio.gather(*(sandbox.run(slow_pid, 0.05) for _ in range(6))):
            os.sched_setaffinity(pid, {min(os.sched_getaffinity(0))})
        assert await asyncio.gather(*(sandbox.run(burn, 0.06, timeout=0.15) for _ in range(6))) == ["done"] * 6


def test_memory_is_limited(sandbox):
    needs(sandbox, "memory")
    with pytest.raises(SandboxError, match="ran out of memory"):
        sandbox.call(bytearray, 256 * 2**20)
    assert sandbox.call(abs, -1) == 1


def test_files_can_be_read_but_not_changed(sandbox, tmp_path):
    needs(sandbox, "no file writes")
    kept = tmp_path / "kept"
    kept.write_text("text")
    for call in [(Path.write_text, kept, ""), (Path.touch, tmp_path / "new"), (os.remove, kept)]:
        with pytest.raises(SandboxError, match="PermissionError"):
            sandbox.call(*call)
    assert sandbox.call(Path.read_text, kept) == "text"
    assert list(tmp_path.iterdir()) == [kept]


def test_no_connection_leaves_a_worker(sandbox):
    needs(sandbox, "no network")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(SandboxError, match="PermissionError"):
            sandbox.call(socket.create_connection, listener.getsockname())
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_no_program_starts_in_a_worker(sandbox):
    needs(sandbox, "no programs")
    with pytest.raises(SandboxError, match="PermissionError"):
        sandbox.call(subprocess.call, [sys.executable, "-c", "pass"])


@pytest.mark.slow
def test_an_old_kernel_gives_fewer_protections(tmp_path, monkeypatch):
    (tmp_path / "old_kernel.py").write_text(f"import {limits.__name__} as limits; limits._libc = lambda *_: -1")
    monkeypatch.syspath_prepend(tmp_path)
    with Sandbox(1, preload=["old_kernel"]) as sandbox:
        assert sandbox.call(abs, -1) == 1
        assert {"time"} <= set(sandbox.protections) <= {"time", "memory"}


def test_workers_have_their_own_preloads_and_no_secrets(sandbox, monkeypatch):
    monkeypatch.setenv("EXAMPLE_API_KEY", "secret")
    with Sandbox(1, preload=["colorsys"]) as other:
        assert (other.call(imported, "colorsys"), sandbox.call(imported, "colorsys")) == (True, False)
        assert other.call(os.getenv, "EXAMPLE_API_KEY") is None
        assert other.call(os.getenv, "OPENBLAS_NUM_THREADS") == "1"


def test_a_function_from_a_file_loaded_under_a_private_name(sandbox, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("def double(x): return 2 * x")
    spec = importlib.util.spec_from_file_location("_private_mine", tmp_path / "mine.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, spec.name, module)
    spec.loader.exec_module(module)
    assert sandbox.call(module.double, 4) == 8


@pytest.mark.slow
def test_failures_of_the_sandbox_are_never_blamed_on_the_call():
    with Sandbox(1, preload=["no_such_module"]) as sandbox:
        for _ in range(2):
            with pytest.raises(RunError, match="no_such_module"):
                sandbox.call(abs, -1)
    with pytest.raises(RunError, match="closed"):
        sandbox.call(abs, -1)
    with Sandbox(1) as sandbox:
        os.kill(pid := sandbox.call(os.getpid), signal.SIGKILL)
        assert eventually(lambda: ended(pid))
        assert sandbox.call(abs, -1) == 1
        os.kill(sandbox.call(os.getppid), signal.SIGKILL)
        with pytest.raises(RunError, match="fork server"):
            sandbox.call(time.sleep, LONG, timeout=0.5)


@pytest.mark.slow
async def test_closing_ends_running_calls():
    with Sandbox(1, timeout=LONG) as sandbox:
        pid = await sandbox.run(os.getpid)
        calls = asyncio.gather(*(sandbox.run(time.sleep, LONG) for _ in range(2)), return_exceptions=True)
        await asyncio.sleep(0.02)
    assert [type(error) for error in await calls] == [RunError] * 2
    assert ended(pid)


SCRIPT = """
import contextlib, os, signal, time
from rollouts.sandbox import Sandbox
signal.signal(signal.SIGINT, signal.default_int_handler)
with contextlib.suppress(KeyboardInterrupt), Sandbox(1, timeout=600) as sandbox:
    print(sandbox.call(os.getpid), sandbox.call(os.getppid), flush=True)
    sandbox.call(time.sleep, 600)
"""


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_workers_end_quietly_with_a_script_that_has_no_main_guard(tmp_path, number):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    pipe = subprocess.PIPE
    parent = subprocess.Popen([sys.executable, script], stdout=pipe, stderr=pipe, text=True, start_new_session=True)
    try:
        worker, server = map(int, parent.stdout.readline().split())
        time.sleep(0.1)
        os.killpg(parent.pid, number)  # As a terminal does, to the group of the script that this test started.
        assert parent.communicate(timeout=LONG) == ("", "")
    finally:
        parent.kill()
    assert eventually(lambda: ended(worker) and ended(server))


def test_it_closes_though_its_server_misses_the_signal(monkeypatch):
    sandbox = Sandbox(1)
    assert sandbox.call(abs, -1) == 1
    monkeypatch.setattr(sandbox._server._process, "terminate", lambda: None)
    sandbox.close()
    assert not sandbox.alive


async def test_sandboxes_can_share_a_server_and_no_worker():
    with launcher.shared_servers(), Sandbox(1) as lasting:
        with Sandbox(1, timeout=LONG) as brief, Sandbox(1, trusted=True) as trusted:
            server, worker = brief.call(os.getppid), brief.call(os.getpid)
            assert lasting.call(os.getppid) == server != trusted.call(os.getppid)
            assert lasting.call(os.getpid) != worker
            calls = asyncio.gather(*(brief.run(time.sleep, LONG) for _ in range(2)), return_exceptions=True)
            await asyncio.sleep(0.02)
        assert [type(error) for error in await calls] == [RunError] * 2
        assert eventually(
            lambda: [child.pid for child in psutil.Process(server).children()] == [lasting.call(os.getpid)]
        )
    assert ended(server)
