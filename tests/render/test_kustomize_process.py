import sys

import pytest

from crdgate.core.limits import Limits
from crdgate.render.process import RendererMissing, RenderFailed, run_renderer, stage


def python(code, **limits):
    with stage({}) as folder:
        return run_renderer(sys.executable, ["-c", code], folder, Limits(**limits))


def test_a_renderer_has_none_of_the_callers_secrets(monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", "hunter2")
    environment = python("import os; print(os.environ)")
    assert b"HOME" in environment
    assert b"hunter2" not in environment


@pytest.mark.parametrize(
    ("code", "limits", "says"),
    [
        ("import sys; sys.exit('no good')", {}, "no good"),
        (r"exit('# old\npanic: nil map\n[pc=0x55c9]\n\ngoroutine 1 [running]:\nf(0xc0)')", {}, "crashed: nil map$"),
        ("import time; time.sleep(60)", {"render_seconds": 0.2}, "within 0.2 seconds"),
        ("while True: print('x' * 999)", {"file_bytes": 1000}, "more than 4,000 bytes"),
    ],
)
def test_a_failure_or_a_passed_limit_is_named(code, limits, says):
    with pytest.raises(RenderFailed, match=says):
        python(code, **limits)


@pytest.mark.skipif(sys.platform != "linux", reason="memory is limited only on Linux")
def test_memory_is_limited():
    until_limited = "while resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY: pass"
    with pytest.raises(RenderFailed, match="Cannot allocate memory"):
        python(f"import mmap, resource\n{until_limited}\nmmap.mmap(-1, 3 * 2**30, mmap.MAP_PRIVATE)")


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(RendererMissing, match="no-such-renderer"):
        run_renderer("no-such-renderer", [], tmp_path, Limits())


def test_staging_stays_in_its_folder_and_leaves_nothing():
    with stage({"a/b": b"1"}) as folder:
        assert (folder / "a/b").read_bytes() == b"1"
    assert not folder.exists()
    with pytest.raises(RenderFailed, match="outside"), stage({"../b": b""}):
        pass
