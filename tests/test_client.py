"""WSPolicyClient against scripted servers, and the payload helpers."""

import base64
import io
import json
import os
import pickle
import time
from contextlib import contextmanager, suppress
from threading import Thread

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from serving import echo, obs, running
from videos import picture
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from openwam.benchmarks.utils import (
    ServerError,
    WSPolicyClient,
    build_payload,
    encode_numpy_b64,
    encode_path_b64,
    resize_for_lshape_slot,
)
from openwam.deploy import save_bundle


@contextmanager
def scripted(*script):
    """A server that drops, stalls or answers, message by message. Yields its URL and its log."""
    steps, received = iter(script), []

    def converse(socket):
        with suppress(ConnectionClosed):
            for text in socket:
                received.append(message := json.loads(text))
                if (step := next(steps, "answer")) == "drop":
                    return
                time.sleep(0.3 * (step == "stall"))
                kind = {"obs": "action", "reset": "reset_ack", "ping": "pong"}[message["type"]]
                reply = step if isinstance(step, dict) else {"type": kind, "echo": message}
                socket.send(json.dumps(reply))

    with serve(converse, "127.0.0.1", 0) as server:
        Thread(target=server.serve_forever).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}", received


@pytest.mark.parametrize(
    ("method", "sends"), [("predict", 2), ("reset", 2), ("predict_once", 1), ("ping", 1)]
)
def test_what_is_sent_again_after_a_drop(method, sends):
    arguments = [{"prompt": "go"}] * method.startswith("predict")
    with scripted("drop", "drop") as (url, received), WSPolicyClient(url) as client:
        with pytest.raises(ConnectionError, match="closed"):
            getattr(client, method)(*arguments)
        assert len(received) == sends
    with scripted("drop") as (url, received), WSPolicyClient(url) as client:
        with suppress(ConnectionError):
            getattr(client, method)(*arguments)
        assert len(received) == sends and client.ping()["type"] == "pong"


def test_a_late_reply_is_never_taken_for_the_next():
    with scripted("stall") as (url, received), WSPolicyClient(url, timeout=0.05) as client:
        with pytest.raises(TimeoutError, match="no reply in"):
            client.predict({"prompt": "first"})
        client.timeout = 20
        assert client.predict({"prompt": "second"})["echo"]["prompt"] == "second"
    assert len(received) == 2


@pytest.mark.parametrize(
    ("code", "status"), [("internal_error", 500), ("obs_validation_error", 400)]
)
def test_an_error_object_raises_and_is_not_retried(code, status):
    with scripted({"type": "error", "code": code, "message": "Bad."}) as (url, received):
        with WSPolicyClient(url) as client, pytest.raises(ServerError, match="Bad") as caught:
            client.predict({})
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.status, error.code, error.message, len(received)) == (status, code, "Bad.", 1)
    with pytest.raises(ConnectionError, match="cannot be reached"):
        client.ping()


def test_any_text_arrives_as_it_was_given():
    with scripted() as (url, _), WSPolicyClient(url) as client:

        @given(st.text(max_size=8), st.sampled_from([0, 20_000]))
        def arrives(text, length):
            payload = {"prompt": "a" * length + text, "images": {text: None}, "type": "obs"}
            echoed = client.predict(payload | {"state": np.float32([0.5])})["echo"]
            assert echoed == payload | {"state": [0.5]}

        arrives()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_tokens_proxies_and_forks(recording, monkeypatch):
    bundle = save_bundle(recording.config(normalize_mode=None), recording.root)
    with running(echo, bundle, token="a-token-of-sixteen") as server:
        with pytest.raises(ServerError, match="OPENWAM_SERVE_TOKEN") as caught:
            WSPolicyClient(server.url).ping()
        assert caught.value.status == 401
        monkeypatch.setenv("OPENWAM_SERVE_TOKEN", "a-token-of-sixteen\n")
        with scripted() as (proxy, _), WSPolicyClient(server.url, 20) as client:
            monkeypatch.setenv("http_proxy", proxy.replace("ws", "http"))
            monkeypatch.setenv("no_proxy", "")
            assert client.predict(obs([1, 1]))["action"] == [1, 1, 0]
            if not (child := os.fork()):
                status = 1
                with suppress(Exception), client:
                    status = int(client.predict(obs([2, 2]))["action"] != [2, 2, 0])
                os._exit(status)
            assert os.waitpid(child, 0)[1] == 0
            assert client.predict(obs())["action"] == [1, 1, 1]


def test_the_payload_and_its_pictures(tmp_path):
    flipped = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)[::-1, :, ::-1]
    text = encode_numpy_b64(flipped)
    image = Image.open(io.BytesIO(base64.b64decode(text)))
    assert image.format == "PNG" and np.array_equal(image, flipped)
    (tmp_path / "any.jpg").write_bytes(b"as it is")
    assert base64.b64decode(encode_path_b64(tmp_path / "any.jpg")) == b"as it is"
    images = {"head_camera": "h", "left_wrist_camera": None, "right_wrist_camera": "r"}
    assert build_payload("h", right_wrist="r") == {"images": images, "prompt": ""}
    assert json.dumps(build_payload("h", state=np.float32([1, 2]))["state"]) == "[1.0, 2.0]"


def test_resizing_for_a_slot():
    for slot, size in [("head_camera", (320, 256)), ("right_wrist_camera", (160, 128))]:
        expected = Image.fromarray(picture(77)).resize(size, Image.Resampling.LANCZOS)
        assert np.array_equal(resize_for_lshape_slot(picture(77), slot), expected)
    with pytest.raises(ValueError, match="Valid: head_camera"):
        resize_for_lshape_slot(picture(0), "head")


@pytest.mark.parametrize("image", [picture(0) / 255, picture(0).T, picture(0)[..., 0], None])
def test_an_array_that_is_no_rgb_picture_is_refused(image):
    with pytest.raises(ValueError, match="uint8 RGB"):
        encode_numpy_b64(image)
