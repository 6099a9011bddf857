from datetime import datetime

from lightning_dupq.corpus import Forum, Question, posting_order


def forum(ids, links):
    return Forum.build("f", [Question(key, key) for key in ids], links)


def test_order_is_by_date_then_numeric_id():
    undated = [Question(key, "") for key in ("ZF-10", "ZF-9", "ZF-100")]
    assert [q.id for q in posting_order(undated)] == ["ZF-9", "ZF-10", "ZF-100"]
    days = {"1": datetime(2021, 1, 1), "2": None, "3": datetime(2020, 1, 1)}
    assert [q.id for q in posting_order(Question(k, "", "", d) for k, d in days.items())] == list(
        "312"
    )


def test_earlier_drops_newer_originals_and_queries_left_without_one():
    posts = forum("1234", [("1", "4"), ("3", "2"), ("3", "4")])
    assert posts.task("all").relevant == [[3], [1, 3]]
    assert posts.task("all").allowed([1]).tolist() == [[True, True, False, True]]
    task = posts.task("earlier")
    assert [query.id for query in task.queries] == ["3"]
    assert task.relevant == [[1]]
    assert task.allowed([0]).tolist() == [[True, True, False, False]]


def test_broken_links_are_dropped_and_counted():
    posts = forum("12", [("2", "1"), ("2", "1"), ("2", "2"), ("2", "9")])
    assert (posts.links, posts.dropped_links) == ((("2", "1"),), 2)


def test_groups_follow_chains():
    links = [("1", "2"), ("3", "2"), ("4", "3"), ("6", "5")]
    assert forum("1234567", links).groups() == [tuple("1234"), tuple("56")]
