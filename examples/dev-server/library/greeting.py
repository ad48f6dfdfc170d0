"""The package that the example's project depends on."""


def greet(name: str) -> str:
    return f"Hello, {name}!"
