"""The client of Ramet, which runs commands in microVMs and commits the whole machine after each one.

To read the code, start with _async/branches.py. Each method there describes a request (_request.py) and hands it to
the transport (_async/transport.py), which sends it to the endpoint (_endpoint.py) as often as _retry.py allows.
_sync, _replies.py and _options.py are generated.
"""

from ramet import errors, models, options
from ramet._async.branches import AsyncBranch
from ramet._async.client import AsyncRamet
from ramet._async.execution import AsyncExecution
from ramet._async.tunnel import AsyncTunnel
from ramet._async.watcher import AsyncWatcher
from ramet._sync.branches import Branch
from ramet._sync.client import Ramet
from ramet._sync.execution import Execution
from ramet._sync.tunnel import Tunnel
from ramet._sync.watcher import Watcher
from ramet.errors import RametError, RametWarning
from ramet.models import Commit, Result
from ramet.options import At

__all__ = [
    "AsyncBranch",
    "AsyncExecution",
    "AsyncRamet",
    "AsyncTunnel",
    "AsyncWatcher",
    "At",
    "Branch",
    "Commit",
    "Execution",
    "Ramet",
    "RametError",
    "RametWarning",
    "Result",
    "Tunnel",
    "Watcher",
    "errors",
    "models",
    "options",
]
