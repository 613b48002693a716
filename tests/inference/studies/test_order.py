from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from inference.studies.order import portions


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=4), st.integers(1, 2000), st.integers(1, 64))
def test_every_variant_runs_every_case_once_in_the_same_order_and_none_gets_far_ahead(aliases, count, most):
    orders = [[] for _ in aliases]
    for variant, cases in portions(aliases, count, lambda _: most):
        orders[variant] += cases
        least = min(map(len, orders))
        assert 0 < len(cases) <= most and len(orders[variant]) - least <= max(8, min(least, 512))
    assert all(order == orders[0] for order in orders) and sorted(orders[0]) == list(range(count))


def test_the_first_cases_come_from_all_over_a_sorted_table_and_are_the_same_each_time():
    first, again = (
        [case for _, cases in portions(["a"], 1000, lambda _: 64) for case in cases] for _ in "12"
    )
    by_quarter = Counter(case // 250 for case in first[:200])
    assert first == again and all(30 < by_quarter[quarter] < 70 for quarter in range(4))
