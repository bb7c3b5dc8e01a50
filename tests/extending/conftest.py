import pytest

from jaxgan import registry, user_code


@pytest.fixture(autouse=True, scope="module")
def registries_as_they_were():
    yield
    for each in vars(registry).values():
        if isinstance(each, registry.Registry):
            each.added.clear()
    user_code._imported.clear()
