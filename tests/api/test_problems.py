import pytest

from tests.support.experiments import Trial, pointers, problem

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    "content",
    [b"{", b"[]", b'"text"', b"\xff\xfe\xfd", b"[" * 100_000, b"9" * 5000, b"", b"null"],
    ids=lambda content: repr(content[:8]),
)
def test_a_body_that_is_no_json_object_is_a_422(server, content):
    assert pointers(server.http.post("/v1/experiments", content=content, headers=JSON)) == ["#"]


@pytest.mark.parametrize(
    "content", [rb'{"subject": "\ud800"}', rb'{"\ud800": 1}', rb'{"exclude": ["\udfff"]}']
)
def test_a_lone_surrogate_is_a_422(server, content):
    path = f"{Trial(server.http).path}/decisions"
    problem(server.http.post(path, content=content, headers=JSON), 422)


def test_a_pointer_escapes_the_field_that_it_names(server):
    assert pointers(Trial(server.http).post("decisions", {"a/b~ c": 1})) == ["#/a~1b~0%20c"]


def test_plain_curl_is_told_which_header_to_add(server):
    response = server.http.post("/v1/experiments", data={"key": "x"})
    assert "Content-Type: application/json" in problem(response, 415, "not-json")["detail"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_may_be_4_mib_and_no_more(server, chunked):
    path = f"{Trial(server.http).path}/decisions"
    for size, status in ((4 << 20, 201), ((4 << 20) + 1, 413)):
        body = b"{}".ljust(size)
        response = server.http.post(path, content=iter([body]) if chunked else body, headers=JSON)
        assert response.status_code == status
    problem(response, 413, "body-too-large")


def test_unknown_routes_methods_and_queries_are_problems_too(each_server):
    http = each_server.http
    problem(http.get("/v1/nothing"), 404, "not-found")
    problem(http.put("/v1/experiments"), 405, "method-not-allowed")
    problem(http.get("/v1/experiments/a%00b"), 404, "experiment-not-found")
    assert pointers(http.get("/v1/experiments?limit=0")) == ["#/limit"]
    assert pointers(http.get("/v1/experiments?cursor=x")) == ["#/cursor"]
