"""Methods for the generated structs of _replies.py. generate.py says which struct derives from which class here."""

from msgspec import Struct

from ramet.errors import RametError, from_code


class Raisable(Struct, frozen=True, kw_only=True):
    """An error that a reply holds."""

    code: str
    message: str
    hint: str = ""
    commit: str = ""

    def exception(self) -> RametError:
        """Returns the exception of the class that the code has."""
        return from_code(self.code, self.message, self.hint, self.commit)


class HashedById(Struct, frozen=True, kw_only=True):
    """A reply that can be a dict's key or a set's member, though it holds lists and dicts."""

    id: str

    def __hash__(self) -> int:
        return hash(self.id)


class HidesSecret(Struct, frozen=True, kw_only=True):
    """A reply whose repr leaves out the field `secret`, so that logging the reply does not leak it."""

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in self.__struct_fields__ if name != "secret")
        return f"{type(self).__name__}({', '.join(shown)})"
