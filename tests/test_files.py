"""Writing and locking, after a kill, beside another run, and on a filesystem without locks."""

import errno
import multiprocessing
import os
import signal
import threading
from unittest.mock import patch

import h5py
import pytest

from gazeprep import GazeError, files
from gazeprep.files import atomic, claimed, creating, refuse_existing, write_json
from gazeprep.store.strip_format import open_hdf5


@pytest.fixture(params=[None, errno.ENOSYS, errno.ENOLCK])
def output(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    if request.param:
        monkeypatch.setattr("fcntl.flock", refuse)
        monkeypatch.setattr(files, "LEASE_SECONDS", 0.5)
    return tmp_path / "out.json"


def test_the_next_run_removes_what_a_killed_one_left(output):
    def die():
        with claimed(output), atomic(output) as temporary:
            temporary.write_text("half")
            os.kill(os.getpid(), signal.SIGKILL)

    process = multiprocessing.get_context("fork").Process(target=die)
    process.start()
    process.join(60)
    assert len(list(output.parent.iterdir())) >= 3 and not output.exists()
    with claimed(output):
        refuse_existing(output, overwrite=False)
    assert not list(output.parent.iterdir())
    write_json(output, 1)
    assert list(output.parent.iterdir()) == [output]


def test_a_second_claim_is_refused_while_the_first_lives(output):
    with claimed(output), pytest.raises(GazeError, match="Another run"), claimed(output):
        pass
    assert not list(output.parent.iterdir())


def test_the_slower_writer_does_not_replace_the_other(output):
    with pytest.raises(GazeError, match="in the meantime"), atomic(output) as temporary:
        temporary.write_text("slow")
        output.write_text("quick")
    assert output.read_text() == "quick" and list(output.parent.iterdir()) == [output]


def test_writers_of_the_same_bytes_all_succeed(output):
    done = []
    threads = [
        threading.Thread(target=lambda: done.append(write_json(output, [0] * 9999)), daemon=True)
        for _ in range(6)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert len(done) == 6 and list(output.parent.iterdir()) == [output]


def test_a_run_cut_short_between_two_outputs_is_not_refused(output):
    both = dict.fromkeys([output, output.with_name("other")], ("-o", ()))
    with pytest.raises(KeyboardInterrupt), creating(both, overwrite=False):
        write_json(output, 1)
        raise KeyboardInterrupt
    with creating(both, overwrite=False):
        for path in both:
            write_json(path, 1)
    with pytest.raises(GazeError, match="already exists"), creating(both, overwrite=False):
        pass
    assert set(output.parent.iterdir()) == set(both)


def test_a_strip_file_opens_where_hdf5_cannot_lock_it(domains, tmp_path):
    real, copy = h5py.File, tmp_path / "copy.h5"  # Other tests hold the original open, with a lock.
    copy.write_bytes(domains[0].read_bytes())

    def without_locks(*arguments, locking=None, **options):
        if locking is not False:
            raise OSError(errno.ENOLCK, "Unable to synchronously open file (unable to lock file)")
        return real(*arguments, locking=locking, **options)

    with patch("h5py.File", without_locks), open_hdf5(copy) as file:
        assert len(file) == 4
