"""Finding and choosing devices, and the life of a process that uses one."""

import os
import threading

import pytest

from cthreads.gpu import (
    VulkanNoDevice,
    available,
    device_name,
    devices,
    init,
    shutdown,
    use_device,
)
from cthreads.gpu.launch.devices import chosen_index


def test_the_default_device_is_listed_and_software_is_named():
    init()
    assert available()
    listed = devices()
    assert [device.index for device in listed] == list(range(len(listed)))
    assert [d.software for d in listed] == sorted(d.software for d in listed)
    assert device_name() in map(str, listed)
    assert all(("software" in str(device)) == device.software for device in listed)


def test_use_device_holds_for_one_thread_and_one_block():
    last, seen = devices()[-1], []
    for choice in (last.index, last.name.upper(), last):
        with use_device(choice) as chosen:
            assert chosen.name == last.name
            assert device_name() == str(last)
            thread = threading.Thread(target=lambda: seen.append(chosen_index.get()))
            thread.start()
            thread.join()
    assert [*seen, chosen_index.get()] == [None] * 4


def test_an_array_is_resident_on_one_device_at_a_time(run_program):
    run_program("""
        import pytest
        from cthreads.rt import system
        listed = system.usable_adapters
        def twice(instance):
            instance.physical_devices = instance.physical_devices[:1] * 2
            return listed(instance)
        system.usable_adapters = twice
        x = [0]
        job = gpu(inc, x)
        with use_device(1):
            assert device_info() == devices()[1] != devices()[0]
            with pytest.raises(GpuInvalidArgument, match="resident on device 0"):
                gpu(inc, x)
            job.join()
            gpu(inc, x).join()
        assert x == [2]
    """)


@pytest.mark.parametrize("choice", [99, -1, "15", "no such card"])
def test_an_unknown_device_is_refused_with_the_list(choice):
    with pytest.raises(VulkanNoDevice, match="the devices are 0: "), use_device(choice):
        pass


def test_the_variable_chooses_the_default(monkeypatch):
    last = devices()[-1]
    try:
        for choice in (str(last.index), last.name[:6].lower()):
            monkeypatch.setenv("CTHREADS_DEVICE", choice)
            shutdown()
            assert device_name().startswith(last.name[:6])
        monkeypatch.setenv("CTHREADS_DEVICE", "no such card")
        shutdown()
        assert not available()
    finally:
        shutdown()


@pytest.mark.parametrize(
    ("breakage", "error"),
    [
        ("", "VulkanNoDevice"),
        ("cthreads.rt.driver.vk._SYSTEM_LOADERS = ('libmissing.so',)", "VulkanLoaderNotFound"),
        ("sys.modules['vulkan'] = None", "VulkanNotBuiltError"),
    ],
)
def test_a_machine_without_vulkan(run_program, no_drivers, breakage, error):
    run_program(
        f"""
        import pytest, cthreads.rt.driver.vk
        {breakage}
        assert not available()
        for call in (init, device_name):
            pytest.raises({error}, call)
        for call in (prepare, lambda: gpu(inc, [1]), lambda: GpuArena().bind(x=[1])):
            assert type(pytest.raises(GPUNotAvailable, call).value.__cause__) is {error}
        assert {error} is VulkanNotBuiltError or devices() == []
        shutdown()
        x = [1]
        simulate(inc, x)
        assert x == [2]
        """,
        os.environ | no_drivers,
    )


def test_importing_and_decorating_load_nothing_heavy(run_program):
    run_program("assert not {'numpy', 'xdsl', '_cffi_backend'} & set(sys.modules)")


def test_a_warm_launch_on_lists_needs_neither_numpy_nor_xdsl(run_program):
    run_program("gpu(inc, [1]).join()")
    run_program("""
        x = [1]
        gpu(inc, x).join()
        assert x == [2]
        assert not {"numpy", "xdsl", "vulkan"} & set(sys.modules)
    """)


def test_threads_can_make_the_first_launch_together(run_program):
    result = run_program("""
        import threading
        lists, gate = [[1], [2]], threading.Barrier(2)
        def work(x):
            gate.wait()
            gpu(inc, x).join()
        threads = [threading.Thread(target=work, args=(x,)) for x in lists]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        print(lists)
    """)
    assert (result.stdout, result.stderr) == ("[[2], [3]]\n", "")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_child_works_if_forked_before_the_device_starts_and_else_says_why(run_program):
    result = run_program("""
        import os
        def in_child():
            if not os.fork():
                x = [1]
                try:
                    gpu(inc, x).join()
                    print(x)
                except GPUNotAvailable as error:
                    print("spawn" in str(error), available())
                sys.exit(7)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        in_child()
        y = [5]
        job = gpu(inc, y)
        in_child()
        job.join()
        gpu(inc, y).join()
        print(y)
    """)
    assert result.stdout == "[2]\nTrue False\n[7]\n"
    assert "GpuWarning" not in result.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no interval timer")
def test_a_join_can_be_interrupted(run_program):
    run_program("""
        import signal, time
        from cthreads.gpu.launch.devices import current_device
        x = [1]
        job = gpu(inc, x)
        queue = current_device()._stream._queue
        fence, job._run.ticket.fence = job._run.ticket.fence, queue._new_fence()  # never signalled
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            job.join()
        except KeyboardInterrupt:
            job._run.ticket.fence = fence
            assert x == [1]
        job.join()
        assert x == [2]
    """)
