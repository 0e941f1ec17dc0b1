"""Exits and child processes, with work pending."""

import os

import pytest


def test_python_exits_with_work_pending_and_daemon_threads_launching(run_program):
    result = run_program("""
        import threading, warnings, numpy as np
        warnings.simplefilter("ignore", GpuWarning)
        gate = threading.Barrier(4)

        def work():
            x = np.zeros(50_000, np.int32)
            for count in range(1, 10**9):
                gpu(inc, x).join()
                assert x[0] == count
                if count == 2:
                    gate.wait()

        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        gate.wait()
        arena = GpuArena().bind(x=(x := np.zeros(1_000_000, np.int32)))
        jobs = [gpu(inc, x) for _ in range(20)]
    """)
    assert result.stderr == ""


def test_a_late_exit_handler_is_told_that_results_are_gone(run_program):
    result = run_program("""
        import atexit
        from cthreads.gpu.launch import devices

        def late():
            try:
                arena.sync()
            except GpuUseAfterDestroy:
                gpu(inc, y := [5]).join()
                print(x, y)
                shutdown()

        atexit.unregister(devices._at_exit)  # as if `late` had been registered before the import
        atexit.register(late)
        atexit.register(devices._at_exit)
        arena = GpuArena().bind(x=(x := [0]))
        gpu(inc, x)
    """)
    assert (result.stdout, result.stderr) == ("[0] [6]\n", "")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_cannot_mistake_its_copy_for_a_result(run_program):
    run_program("""
        import os, pytest
        arena = GpuArena().bind(x=(x := [0]))
        jobs = [gpu(inc, x), gpu(inc, y := [0])]
        jobs[1].wait()
        jobs.append(gpu(inc, [0]))
        if not os.fork():
            for call in arena.sync, *(job.join for job in jobs):
                with pytest.raises(GPUNotAvailable, match="spawn"):
                    call()
            del arena, jobs
            sys.exit(0)
        assert os.wait()[1] == 0
        for job in jobs:
            job.join()
        assert x == y == [1]
    """)


def test_threads_that_used_a_device_can_end_after_its_shutdown(run_program):
    run_program("""
        import threading
        from cthreads.gpu.launch import devices
        gate = threading.Barrier(4)

        def work(k):
            gpu(inc, [0]).join()
            gate.wait()
            if k == 0:
                shutdown()
                devices.system.unload()
            gate.wait()

        for _ in range(3):
            threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
            assert devices.system._anchor.handle is not None
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_child_works_if_its_only_thread_forked_after_a_shutdown(run_program):
    run_program("""
        import os
        gpu(inc, x := [0]).join()
        shutdown()
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        gpu(inc, x).join()
        assert x == [2]
    """)


@pytest.mark.skipif(os.name != "posix", reason="without locks on files, each worker compiles")
def test_eight_spawned_workers_share_one_new_cache(run_program, tmp_path):
    result = run_program(
        """
        import multiprocessing

        def work(k, kernel, results):
            gpu(kernel, x := [k]).join()
            results.put((x[0], "xdsl" in sys.modules))

        if __name__ == "__main__":
            init()
            spawn = multiprocessing.get_context("spawn")
            results = spawn.Queue()
            workers = [spawn.Process(target=work, args=(k, inc, results)) for k in range(8)]
            [worker.start() for worker in workers]
            values, compiled = zip(*(results.get() for _ in workers))
            [worker.join() for worker in workers]
            print(sorted(values), sum(compiled), {worker.exitcode for worker in workers})
        """,
        {**os.environ, "CTHREADS_CACHE_DIR": str(tmp_path / "cache")},
    )
    assert (result.stdout, result.stderr) == ("[1, 2, 3, 4, 5, 6, 7, 8] 1 {0}\n", "")


def test_a_launch_waits_for_a_thread_that_is_importing_part_of_numpy(run_program):
    run_program("""
        import threading, time, numpy as np
        gpu(inc, x := np.zeros(1, np.int32)).join()
        halfway = threading.Event()

        class Pause:
            def find_spec(name, *rest):
                if name == "numpy.ma.core":
                    halfway.set()
                    time.sleep(0.2)

        sys.meta_path.insert(0, Pause)
        threading.Thread(target=__import__, args=("numpy.ma",)).start()
        assert halfway.wait(60)
        gpu(inc, x).join()
        assert x[0] == 2
    """)
