from crdgate.core.cache import Memory
from crdgate_workers.caches import Memories
from crdgate_workers.checker import IdleCheckers

MIB = 2**20


def run(memories, repository, weight):
    """Whether anything was remembered."""
    memory = memories.of(repository)
    known = memory.get("files") is not None
    memory.keep("files", repository, weight)
    memories.trim()
    return known


def test_repositories_share_nothing():
    memories = Memories()
    assert [run(memories, name, 1) for name in "aba"] == [False, False, True]


def test_the_least_recently_used_repository_makes_room():
    memories = Memories(25 * MIB)
    for name in "abac":
        run(memories, name, 10 * MIB)
    assert memories.weight <= 25 * MIB
    assert [run(memories, name, 10 * MIB) for name in "acb"] == [True, True, False]


def test_a_repository_too_large_to_keep_pushes_no_other_out():
    memories = Memories(25 * MIB)
    run(memories, "small", MIB)
    assert [run(memories, "huge", 30 * MIB) for _ in range(2)] == [False, False]
    assert run(memories, "small", MIB)


def test_what_is_still_used_stays_while_the_rest_ages_out():
    memory = Memory()
    memory.keep("unchanged", "files", 20 * MIB)
    for commit in range(200):
        assert memory.get("unchanged") == "files"
        memory.keep(commit, "a changed file", MIB)
        memory.age()
    assert memory.get(0) is None
    assert memory.weight < 40 * MIB


def test_a_repository_goes_back_to_the_checker_that_saw_it():
    idle = IdleCheckers(["first", "second"])
    seen = {repository: idle.take(repository) for repository in (1, 2)}
    for repository in (1, 2):
        idle.give_back(seen[repository])
    assert idle.take(1) == seen[1]
    assert idle.take(1) == seen[2]  # it does not wait for a busy one
