"""Uses mpi4py as its users do. The arguments name one of the functions below, and its own."""

import sys
from concurrent.futures import ThreadPoolExecutor

import mpi4py
import numpy as np
from mpi4py import MPI
from mpi4py.futures import MPIPoolExecutor
from mpi4py.util import dtlib, pkl5
from numpy.testing import assert_array_equal

world = MPI.COMM_WORLD
rank, ranks = world.rank, world.size
left, right = (rank - 1) % ranks, (rank + 1) % ranks
everyone = list(range(ranks))
MODERN = int(mpi4py.__version__.split(".")[0]) >= 4  # Debian has version 3


def objects():
    def letter(sender):
        return {"from": sender, "text": "x" * 300_000 * sender}

    assert world.sendrecv(letter(rank), right, source=left) == letter(left)
    request = world.issend(letter(rank), right, tag=7)
    status = MPI.Status()
    assert world.mprobe(status=status).recv() == letter(left)
    assert (status.source, status.tag) == (left, 7)
    request.wait()
    assert world.bcast(letter(rank), ranks - 1) == letter(ranks - 1)
    assert world.scatter(world.gather(letter(rank))) == letter(rank)
    assert world.alltoall([(rank, to) for to in everyone]) == [(r, rank) for r in everyone]
    assert world.allreduce([rank]) == everyone
    assert world.scan([rank]) == everyone[: rank + 1]
    assert world.Split(rank % 2, -rank).allgather(rank) == everyone[rank % 2 :: 2][::-1]
    assert world.Create_cart([ranks], [True]).neighbor_allgather(rank) == [left, right]
    assert_array_equal(pkl5.Intracomm(world).bcast(np.arange(1e6) + rank), np.arange(1e6))

    def converse(tag):
        return [world.sendrecv((tag, i), right, tag, None, left, tag) for i in range(50)]

    assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
    with ThreadPoolExecutor(4) as threads:
        for tag, heard in enumerate(threads.map(converse, range(4))):
            assert heard == [(tag, i) for i in range(50)]
    try:
        world.send(None, ranks)
    except MPI.Exception as error:
        assert error.Get_error_class() == MPI.ERR_RANK
    else:
        raise AssertionError("a send to no rank succeeded")


def buffers():
    for code in "bBhHiIlLqQfdgFDG":
        ramp = (np.arange(100_000) % 7).astype(code)
        total = ramp + rank
        world.Allreduce(MPI.IN_PLACE, total)
        assert_array_equal(total, ramp * ranks + sum(everyone))

    gathered = np.empty(sum(everyone), int)
    world.Iallgatherv(np.full(rank, rank), [gathered, everyone]).Wait()
    assert_array_equal(gathered, np.repeat(everyone, everyone))

    records = np.zeros(1000, np.dtype([("a", "i1"), ("b", "f8", 3), ("c", "i2")], align=True))
    record = dtlib.from_numpy_dtype(records.dtype).Commit()
    assert dtlib.to_numpy_dtype(record).itemsize == records.itemsize
    records["b"], records["c"] = rank / 2, rank
    world.Sendrecv_replace([records, record], right, source=left)
    assert (records["b"] == left / 2).all() and (records["c"] == left).all()

    def compose(first, second, _):
        product = np.frombuffer(second, int).reshape(2, 2)
        product[:] = np.frombuffer(first, int).reshape(2, 2) @ product

    matrices = [np.array([[r + 1, 1], [1, 0]]) for r in everyone]
    product, square = np.empty((2, 2), int), MPI.LONG.Create_contiguous(4).Commit()
    world.Allreduce([matrices[rank], square], [product, square], MPI.Op.Create(compose))
    assert_array_equal(product, np.linalg.multi_dot([np.eye(2), *matrices]))

    if MODERN:
        persistent_collective()


def persistent_collective():
    out, back = np.empty(ranks), np.empty(ranks)
    request = world.Alltoall_init(out, back)
    for turn in range(3):
        out[:] = rank + turn
        request.Start()
        request.Wait()
        assert_array_equal(back, np.arange(ranks) + turn)
    request.Free()


def files():
    whole = np.arange(300.0 * 40 * ranks).reshape(300, -1)
    mine = whole[:, 40 * rank : 40 * (rank + 1)].copy()
    block = MPI.DOUBLE.Create_subarray(whole.shape, mine.shape, (0, 40 * rank)).Commit()
    for representation, stored in (("native", "=f8"), ("external32", ">f8")):
        file = MPI.File.Open(world, representation, MPI.MODE_CREATE | MPI.MODE_RDWR)
        file.Set_view(0, MPI.DOUBLE, block, representation)
        file.Write_all(mine)
        file.Sync()
        assert_array_equal(np.fromfile(representation, stored), whole.ravel())
        back = np.empty_like(mine)
        file.Iread_at_all(0, back).Wait()
        assert_array_equal(back, mine)
        file.Close()

    file = MPI.File.Open(world, "log", MPI.MODE_CREATE | MPI.MODE_WRONLY)
    file.Write_ordered(f"{rank}\n".encode())
    file.Close()
    assert_array_equal(np.loadtxt("log", ndmin=1), everyone)


def windows():
    for window in (
        MPI.Win.Allocate(8000, 8, comm=world),
        MPI.Win.Create(np.empty(1000), 8, comm=world),
    ):
        memory = np.frombuffer(window.tomemory())
        out, back = np.full(1000, float(rank)), np.empty(1000)
        window.Fence()
        window.Put(out, right)
        window.Fence(MPI.MODE_NOSUCCEED)
        assert (memory == left).all()
        world.Barrier()
        window.Lock(0, MPI.LOCK_SHARED)
        window.Accumulate(out, 0)
        window.Unlock(0)
        world.Barrier()
        window.Lock_all()
        window.Rget(back, 0).Wait()
        window.Unlock_all()
        assert (back == ranks - 1 + sum(everyone)).all()
        window.Free()

    window = MPI.Win.Allocate_shared(8, 8, comm=world)
    np.frombuffer(window.tomemory())[0] = rank
    window.Fence()
    assert np.frombuffer(window.Shared_query(right)[0])[0] == right
    window.Free()

    if MODERN:
        shared_counter()


def shared_counter():
    from mpi4py.util import sync

    counter, mutex = sync.Counter(comm=world), sync.Mutex(comm=world)
    with mutex:
        tickets = [counter.next() for _ in range(20)]
    assert tickets == list(range(tickets[0], tickets[0] + 20))
    assert sorted(world.allreduce(tickets)) == list(range(20 * ranks))
    counter.free()
    mutex.free()


def triangle(side):
    return np.arange(side + 1).sum()


def futures(workers):
    """Under `-m mpi4py.futures` the workers are the job's other ranks; otherwise it spawns them."""
    with MPIPoolExecutor(int(workers)) as pool:
        assert list(pool.map(triangle, range(100))) == [n * (n + 1) // 2 for n in range(100)]
        assert isinstance(pool.submit(divmod, 1, 0).exception(), ZeroDivisionError)
        assert not MODERN or pool.num_workers == (ranks - 1 or int(workers))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
    print(f"{sys.argv[1]}: right")
