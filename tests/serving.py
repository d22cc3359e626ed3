"""What the tests of the policy server share."""

import base64
import json
from contextlib import contextmanager

import numpy as np
from recordings import png
from videos import picture
from websockets.sync.client import connect

from openwam.deploy import PolicyServer


def b64(data):
    return base64.b64encode(data).decode()


def shot(number=0):
    return b64(png(picture(number)))


def obs(state=(0, 0), number=0, **fields):
    return {"images": {"head_camera": shot(number)}, "state": list(state), **fields}


def echo(observation):
    """Eight actions, each the state that it was computed from and its place in the chunk."""
    return np.column_stack([observation["proprio"].expand(8, 2), np.arange(8)])


def running(policy, bundle, token=None, **options):
    return PolicyServer(policy, bundle, **options).start(port=0, token=token)


@contextmanager
def bare_client(url, **options):
    """A function from a message to its reply, with none of the package's code."""
    with connect(url, proxy=None, max_size=None, **options) as socket:

        def ask(message):
            socket.send(message if isinstance(message, str | bytes) else json.dumps(message))
            return json.loads(socket.recv(20))

        ask.socket = socket
        yield ask


def decibels(first, second):
    squared = np.square(np.asarray(first, float) - np.asarray(second, float)).mean()
    return 10 * np.log10(255**2 / max(squared, 1e-9))
