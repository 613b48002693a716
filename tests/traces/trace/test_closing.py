"""Making a trace private, together with what its owner made of it."""

from tests.support.visitor import Visitor, refusal, route
from traces.models import TraceRow


def test_the_owners_branches_close_in_the_same_step_if_they_ask(api, store):
    owner = Visitor.browser()
    trace, branch, foreign, unrelated = owner.submit(), owner.submit(), store(), owner.submit()
    family = TraceRow.objects.get(pk=trace["id"]).family
    TraceRow.objects.filter(pk__in=[branch["id"], foreign["id"]]).update(family=family, parent=trace["id"])
    assert 'name="close_copies"' in owner.get(trace["url"]).text
    assert branch["id"] not in api.get(trace["url"]).text
    refusal(owner.send("PATCH", route(trace), {"close_copies": True}), 400)

    def readable():
        return [api.get(route(one)).status_code == 200 for one in (trace, branch, foreign, unrelated)]

    owner.send("PATCH", route(trace), {"visibility": "private"})
    assert readable() == [False, True, True, True]
    owner.send("PATCH", route(trace), {"visibility": "private", "close_copies": True})
    assert readable() == [False, False, True, True]
