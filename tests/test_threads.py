from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from bayesactor.jobs.threads import cached_alone


def test_two_instances_compute_a_slow_property_at_the_same_time_and_only_once():
    both = Barrier(2, timeout=20)

    class Slow:
        @cached_alone
        def place(self):
            return both.wait()

    instances = [Slow(), Slow()]
    with ThreadPoolExecutor(2) as pool:
        places = list(pool.map(lambda own: own.place, instances))
    assert sorted(places) == [0, 1] and [own.place for own in instances] == places
