from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from neutron_lsn.model import sharded_map
from neutron_lsn.model.sharded_map import ShardedMap, TrackedMap, differing, not_in, without

KEYS, WHICH = st.integers(0, 40), st.integers(0, 1)
STEPS = st.lists(
    st.tuples(st.sampled_from(["put", "put", "pop", "copy", "compare"]), WHICH, KEYS, WHICH),
    max_size=120,
)


@mock.patch.object(sharded_map, "_SHARD_SIZE", 2)
@given(start=st.dictionaries(KEYS, WHICH), steps=STEPS)
def test_two_maps_behave_as_two_dicts_whatever_they_share(start, steps):
    maps, dicts = [TrackedMap(start), TrackedMap()], [dict(start), {}]
    for step, n, key, value in steps:
        if step == "put":
            maps[n][key] = dicts[n][key] = value
        elif step == "pop":
            assert maps[n].pop(key, None) == dicts[n].pop(key, None)
        elif step == "copy":
            maps[n], dicts[n] = TrackedMap(maps[1 - n]), dicts[1 - n].copy()
        else:
            assert maps[n].stale(maps[1 - n]) == not_in(dicts[n], dicts[1 - n])
        for one, plain in zip(maps, dicts, strict=True):
            assert (dict(one.items()), len(one), one == plain) == (plain, len(plain), True)
            assert (sorted(one), sorted(one.values())) == (sorted(plain), sorted(plain.values()))
            assert (one.get(key), key in one) == (plain.get(key), key in plain)
        expected = {k for k in {*dicts[0], *dicts[1]} if dicts[0].get(k) != dicts[1].get(k)}
        assert differing(*maps) == differing(maps[0], dicts[1]) == expected
        assert not_in(*maps) == expected & dicts[0].keys()
        assert (maps[0] == maps[1]) == (not expected)


def test_a_small_map_keeps_its_order():
    assert list(without(dict.fromkeys("dacb"), "cz")) == ["d", "a", "b"]


@mock.patch.object(sharded_map, "_SHARD_SIZE", 2)
def test_a_tracked_map_that_has_caught_up_is_compared_only_where_the_wanted_one_changes():
    wanted, held = ShardedMap(dict.fromkeys(range(200), 0)), TrackedMap()
    for key in held.missing(wanted):
        held[key] = wanted[key]
    wanted = wanted.copy()
    wanted[7] = 1
    assert len(sharded_map._pairs(held, wanted)) == 1
    assert (held.stale(wanted), list(held.missing(wanted))) == ({7}, [7])
    held.adopt(wanted, [7])
    assert sharded_map._pairs(held, wanted) == []
